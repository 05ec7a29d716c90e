"""What to do with an encoder. The evaluations take one, with data; the rest take plain vectors (N, D)."""

from typing import TYPE_CHECKING

from tinyct.lazy import lazy_attributes

if TYPE_CHECKING:
    from tinyct.tasks.analysis.kmeans import kmeans
    from tinyct.tasks.analysis.outliers import outlier_scores
    from tinyct.tasks.analysis.projection import pca, tsne
    from tinyct.tasks.evaluation.probe import probe
    from tinyct.tasks.evaluation.prompting import evaluate_prompting
    from tinyct.tasks.evaluation.retrieval import evaluate_retrieval
    from tinyct.tasks.evaluation.sts import evaluate_sts
    from tinyct.tasks.evaluation.word_vectors import evaluate_words, nearest_words
    from tinyct.tasks.inference.classify import evaluate_classifier, predict
    from tinyct.tasks.inference.entities import encode_with_entities
    from tinyct.tasks.inference.fill_mask import fill_mask
    from tinyct.tasks.inference.generate import generate
    from tinyct.tasks.inference.tag import evaluate_tags

__all__ = [
    "encode_with_entities",
    "evaluate_classifier",
    "evaluate_prompting",
    "evaluate_retrieval",
    "evaluate_sts",
    "evaluate_tags",
    "evaluate_words",
    "fill_mask",
    "generate",
    "kmeans",
    "nearest_words",
    "outlier_scores",
    "pca",
    "predict",
    "probe",
    "tsne",
]
_HOMES = {
    "encode_with_entities": "inference.entities",
    "evaluate_classifier": "inference.classify",
    "evaluate_prompting": "evaluation.prompting",
    "evaluate_retrieval": "evaluation.retrieval",
    "evaluate_sts": "evaluation.sts",
    "evaluate_tags": "inference.tag",
    "evaluate_words": "evaluation.word_vectors",
    "fill_mask": "inference.fill_mask",
    "generate": "inference.generate",
    "kmeans": "analysis.kmeans",
    "nearest_words": "evaluation.word_vectors",
    "outlier_scores": "analysis.outliers",
    "pca": "analysis.projection",
    "predict": "inference.classify",
    "probe": "evaluation.probe",
    "tsne": "analysis.projection",
}
__getattr__ = lazy_attributes(__name__, _HOMES)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
