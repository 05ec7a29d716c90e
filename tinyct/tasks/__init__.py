"""What to do with an encoder. The evaluations take one, with data; the rest take plain vectors (N, D)."""

from typing import TYPE_CHECKING

from tinyct.lazy import lazy_attributes

if TYPE_CHECKING:
    from tinyct.tasks.analysis.kmeans import kmeans as kmeans
    from tinyct.tasks.analysis.outliers import outlier_scores as outlier_scores
    from tinyct.tasks.analysis.projection import pca as pca
    from tinyct.tasks.analysis.projection import tsne as tsne
    from tinyct.tasks.evaluation.probe import probe as probe
    from tinyct.tasks.evaluation.prompting import evaluate_prompting as evaluate_prompting
    from tinyct.tasks.evaluation.retrieval import evaluate_retrieval as evaluate_retrieval
    from tinyct.tasks.evaluation.sts import evaluate_sts as evaluate_sts
    from tinyct.tasks.evaluation.word_vectors import evaluate_words as evaluate_words
    from tinyct.tasks.evaluation.word_vectors import nearest_words as nearest_words
    from tinyct.tasks.inference.classify import evaluate_classifier as evaluate_classifier
    from tinyct.tasks.inference.classify import predict as predict
    from tinyct.tasks.inference.entities import encode_with_entities as encode_with_entities
    from tinyct.tasks.inference.fill_mask import fill_mask as fill_mask
    from tinyct.tasks.inference.generate import generate as generate
    from tinyct.tasks.inference.tag import evaluate_tags as evaluate_tags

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
__all__ = list(_HOMES)
__getattr__, __dir__ = lazy_attributes(__name__, _HOMES)
