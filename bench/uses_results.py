"""Retrieval, clustering and outliers, beside TF-IDF: python bench/uses_results.py DATA

Every method gives vectors of unit length to the same code. Nothing is tuned, and the samples are fixed.
"""

import argparse
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np
from sklearn.feature_extraction.text import TfidfVectorizer

from harness import print_table
from tinyct import Encoder, TinyctWarning
from tinyct.data.examples import load_examples
from tinyct.data.retrieval import from_rows
from tinyct.tasks import kmeans, outlier_scores
from tinyct.tasks.evaluation.metrics import auroc, nmi, percentages
from tinyct.tasks.evaluation.retrieval import score_queries
from tinyct.tasks.search.knn import nearest

MODELS = ["distilbert/distilbert-base-uncased", "sentence-transformers/all-MiniLM-L6-v2"]
TITLES = 4000  # the first of stackoverflow's 20,000, which are shuffled
NORMAL, TESTED = 300, 150  # of each agnews class: its first rows, and the rows after them

Embed = Callable[[list[str]], np.ndarray]
Method = Callable[[list[str]], Embed]  # it may first learn from some texts


def tfidf(texts: list[str]) -> Embed:
    fitted = TfidfVectorizer(stop_words="english", sublinear_tf=True, dtype=np.float32).fit(texts)
    return lambda texts: fitted.transform(texts).toarray()


def frozen(encoder: Encoder) -> Method:
    known: dict[str, np.ndarray] = {}  # the outlier task meets each text several times

    def embed(texts: list[str]) -> np.ndarray:
        new = [text for text in texts if text not in known]
        known.update(zip(new, encoder.encode(new, normalize_embeddings=True)))
        return np.array([known[text] for text in texts])

    return lambda _: embed


def retrieval(data: Path, method: Method) -> list[float]:
    """Each question looks for its answers among all the sentences of the file."""
    rows = load_examples(data / "wikiqa/test.tsv.gz", ["scored pair"])
    embed = method(sorted({sentence for _, sentence, _ in rows}))
    dataset = from_rows(rows)
    _, rankings = nearest(embed(dataset.queries), embed(dataset.documents), 10)
    scores = percentages(score_queries(dataset, rankings.tolist(), 10))
    return [scores[name] for name in ("recall@1", "recall@10", "mrr@10", "ndcg@10")]


def clustering(data: Path, method: Method) -> float:
    texts, tags = map(
        list, zip(*load_examples(data / "stackoverflow/all.tsv.gz", ["labelled text"])[:TITLES])
    )
    return 100 * nmi(kmeans(method(texts)(texts), len(set(tags))), tags)


def outliers(data: Path, method: Method) -> float:
    """Each class in turn is normal and the other three are outliers; the mean of the four AUROCs."""
    classes: dict[str, list[str]] = {}
    for text, label in load_examples(data / "agnews/all.tsv.gz", ["labelled text"]):
        classes.setdefault(label, []).append(text)
    tested = [text for texts in classes.values() for text in texts[NORMAL : NORMAL + TESTED]]
    labels, areas = np.repeat([*classes], TESTED), []
    for label, texts in classes.items():
        embed = method(texts[:NORMAL] + tested)  # or TF-IDF would drop the very words that make an outlier
        areas.append(auroc(outlier_scores(embed(tested), embed(texts[:NORMAL])), labels != label))
    return 100 * float(np.mean(areas))


def tables(data: Path, encoders: dict[str, Encoder]) -> None:
    """Print a row for TF-IDF and one for each encoder."""
    data, rows = Path(data), []
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "truncated", TinyctWarning)
        for name, method in {"TF-IDF": tfidf, **{name: frozen(x) for name, x in encoders.items()}}.items():
            scores = *retrieval(data, method), clustering(data, method), outliers(data, method)
            rows.append([name, *(f"{score:.1f}" for score in scores)])
    header = [
        "Vectors",
        "wikiqa recall@1",
        "recall@10",
        "MRR@10",
        "nDCG@10",
        "stackoverflow NMI",
        "agnews AUROC",
    ]
    print_table(header, rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder that holds wikiqa, stackoverflow and agnews")
    parser.add_argument("--models", nargs="+", default=MODELS)
    parser.add_argument("--device", default="cpu")
    options = parser.parse_args()
    tables(options.data, {name: Encoder.load(name, device=options.device) for name in options.models})


if __name__ == "__main__":
    main()
