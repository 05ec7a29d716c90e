"""What to do with an encoder. The evaluations take one, with data; the rest take plain vectors (N, D)."""

from tinyct.tasks.blanks import fill_mask
from tinyct.tasks.classifying import evaluate_classifier, predict
from tinyct.tasks.clustering import kmeans
from tinyct.tasks.entities import encode_with_entities
from tinyct.tasks.generation import generate
from tinyct.tasks.outliers import outlier_scores
from tinyct.tasks.probing import probe
from tinyct.tasks.projection import pca, tsne
from tinyct.tasks.prompting import evaluate_prompting
from tinyct.tasks.retrieval import evaluate_retrieval
from tinyct.tasks.sts import evaluate_sts
from tinyct.tasks.tagging import evaluate_tags
from tinyct.tasks.words import evaluate_words, nearest_words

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
