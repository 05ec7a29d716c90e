"""What `train retrieval` gains with its defaults: python bench/retrieval_results.py DATA [JOB ...]

DATA holds wikiqa and cranfield. The first table has the splits that settings may be chosen on.
"""

import argparse
import functools
import os
import time
import warnings
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table, processor
from tinyct.data.retrieval import load_retrieval
from tinyct.tasks.embedding import unit_rows
from tinyct.tasks.evaluation.retrieval import score_queries
from tinyct.tasks.search.knn import nearest

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
JOBS = {  # the training data, and any settings
    "wikiqa-start": ("wikiqa", None),
    "wikiqa": ("wikiqa/train.tsv.gz", {}),
    "wikiqa-matryoshka": ("wikiqa/train.tsv.gz", {"matryoshka": (256, 128, 64)}),
    "wikiqa-teacher": ("wikiqa/train.tsv.gz", {"teacher": "cross-encoder/ms-marco-MiniLM-L6-v2"}),
    "cranfield-start": ("cranfield", None),
    "cranfield-documents": ("cranfield/corpus.jsonl.gz", {}),
    "cranfield-queries": ("cranfield", {}),
}


def ndcg(encode, folder: Path, split: str) -> list[str]:
    """At full width, and at 64 dimensions."""
    is_beir = (folder / "qrels").is_dir()
    found = load_retrieval(folder, split) if is_beir else load_retrieval(folder / f"{split}.tsv.gz")
    vectors = encode(tuple(found.queries)), encode(tuple(found.documents))
    self_matches = np.array([query.self_match for query in found.examples])
    cells = []
    for width in None, 64:
        _, rankings = nearest(*(unit_rows(x[:, :width]) for x in vectors), 10, self_matches)
        cells.append(f"{100 * np.mean(score_queries(found, rankings.tolist(), 10)['ndcg@10']):.2f}")
    return cells


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("jobs", nargs="*", default=[*JOBS], help=", ".join(JOBS))
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--out", type=Path, help="a folder for the models")
    options = parser.parse_args()
    warnings.filterwarnings("ignore", "truncated", tinyct.TinyctWarning)
    chosen_on = []
    tested = []
    for job in options.jobs:
        path, settings = JOBS[job]
        start = time.perf_counter()
        encoder = tinyct.Encoder.load(MODEL, threads=options.threads)
        verdict = ""
        if settings is not None:
            out = options.out and options.out / job
            verdict = tinyct.train(
                "retrieval", options.data / path, model=encoder, out=out, **settings
            ).verdict
        seconds = f"{time.perf_counter() - start:.0f}"
        encode = functools.cache(encoder.encode)
        folder = options.data / Path(path).parts[0]
        for split in ("train", "dev") if folder.name == "cranfield" else ("dev",):
            chosen_on.append([job, split, *ndcg(encode, folder, split), seconds, verdict])
        tested.append([job, *ndcg(encode, folder, "test")])
    print(f"{processor()}, {options.threads} threads\n")
    print_table(["Job", "Split", "nDCG@10", "At 64", "Seconds", "The run's own verdict"], chosen_on)
    print_table(["Job", "Test nDCG@10", "At 64"], tested)


if __name__ == "__main__":
    main()
