"""How much of MiniLM's quality its students keep: python bench/distill_results.py DATA [JOB ...]

A student is fitted to a corpus's documents, and never to its queries. The jobs that end in -half fit it to
the documents with even numbers, and search those with odd numbers. The control is the student's start.
"""

import argparse
import time
import warnings
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table, processor
from tinyct.data.retrieval import load_retrieval
from tinyct.tasks.evaluation.metrics import ndcg

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
JOBS = {  # the corpus, whether half of it is unseen, and the student's blocks
    "cranfield": ("cranfield", False, 0),
    "cranfield-half": ("cranfield", True, 0),
    "wikiqa-half": ("wikiqa", True, 0),
    "wikiqa": ("wikiqa", False, 0),  # fitted to the training file's sentences, and searches the dev file's
    "layers-half": ("cranfield", True, 3),
}


def load(data: Path, corpus: str) -> tuple[list[str], list]:
    """Return the documents and the queries. No test split is read."""
    if corpus == "wikiqa":
        found = load_retrieval(data / "wikiqa/dev.tsv.gz")
        return found.documents, found.examples
    train, dev = (load_retrieval(data / corpus, split) for split in ("train", "dev"))
    return train.documents, train.examples + dev.examples


def mean_ndcg(query_vectors: np.ndarray, document_vectors: np.ndarray, queries: list, rows: range) -> float:
    """Score the queries that have a relevant document among `rows`."""
    scores = []
    for similarities, query in zip(query_vectors @ document_vectors.T, queries):
        grades = {row: grade for row, grade in query.qrels.items() if row in rows and grade > 0}
        if grades:
            found = [grades.get(rows[n], 0) for n in np.argsort(-similarities)[:10]]
            scores.append(ndcg(found, grades.values(), 10))
    return 100 * float(np.mean(scores))


def measure(data: Path, job: str, out: Path | None) -> list[str]:
    corpus, is_halved, layers = JOBS[job]
    documents, queries = load(data, corpus)
    rows = range(1, len(documents), 2) if is_halved else range(len(documents))
    fitted = documents[::2] if is_halved else documents
    if job == "wikiqa":
        fitted = sorted(set(load_retrieval(data / "wikiqa/train.tsv.gz").documents) - set(documents))
    began = time.perf_counter()
    run = tinyct.train("distill", fitted, model=TEACHER, layers=layers, out=out and out / job)
    seconds = time.perf_counter() - began
    print(f"{job}: {run.verdict}", flush=True)

    teacher = tinyct.Encoder.load(TEACHER)
    start = tinyct.train("distill", fitted, model=teacher, layers=layers, steps=0).model
    models = teacher, start, run.model
    query_vectors = [model.encode([query.text for query in queries]) for model in models]
    document_vectors = [model.encode([documents[row] for row in rows]) for model in models]
    scores = [mean_ndcg(q, d, queries, rows) for q, d in zip(query_vectors, document_vectors)]
    mixed = mean_ndcg(query_vectors[2], document_vectors[0], queries, rows)
    sts = [tinyct.tasks.evaluate_sts(model, data / "stsb-en/dev.tsv.gz")["spearman"] for model in models]
    return [
        job,
        " / ".join(f"{score:.1f}" for score in scores),
        f"{scores[2] / scores[0]:.0%}",
        f"{mixed:.1f}",
        " / ".join(f"{score:.1f}" for score in sts),
        f"{seconds:.0f}",
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=[*JOBS], help=", ".join(JOBS))
    parser.add_argument("--out", type=Path, help="a folder for the students")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "truncated", tinyct.TinyctWarning)
    rows = [measure(options.data, job, options.out) for job in options.jobs]
    print(f"\n{processor()}\n")
    three = "teacher / start / student"
    header = ["Job", f"nDCG@10: {three}", "Kept", "In the teacher's index", f"STS-B dev: {three}", "Seconds"]
    print_table(header, rows)


if __name__ == "__main__":
    main()
