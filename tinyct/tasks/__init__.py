"""What to do with an encoder. The evaluations take one, with data; the rest take plain vectors (N, D)."""

from tinyct.tasks.clustering import kmeans
from tinyct.tasks.outliers import outlier_scores
from tinyct.tasks.probing import probe
from tinyct.tasks.projection import pca, tsne
from tinyct.tasks.retrieval import evaluate_retrieval
from tinyct.tasks.sts import evaluate_sts

__all__ = ["evaluate_retrieval", "evaluate_sts", "kmeans", "outlier_scores", "pca", "probe", "tsne"]
