"""How fast a static student encodes text that it has not seen: python bench/distill.py DATA STUDENT

STUDENT is a folder from `tinyct train distill`, whose teacher is MiniLM. Every timed call gets sentences of
Wikipedia that its process has never encoded. The untimed calls before it have met other sentences, so most
common words are in tinyct's cache of words, as they are in any program that has run for a second.
"""

import argparse
import gzip
import os
from functools import partial
from pathlib import Path

import numpy as np

from encoder_jobs import load_tinyct
from harness import Workers, agreement, print_table, processor

TEACHER = "sentence-transformers/all-MiniLM-L6-v2"
ROUNDS = 5
CALLS = ROUNDS + 2  # one checks the vectors, and one more is not timed


def on_new_texts(encode, texts: list[str], count: int):
    """Each call takes the first `count` of the next part of the texts."""
    starts = iter(range(0, len(texts), len(texts) // CALLS))
    return lambda: encode(texts[(start := next(starts)) : start + count])[:100]


def tinyct_job(model: str, kernels: str, threads: int, texts: list[str], count: int):
    os.environ["TINYCT_KERNELS"] = kernels
    return on_new_texts(load_tinyct(model, threads).encode, texts, count)


def model2vec_job(model: str, threads: int, texts: list[str], count: int):
    os.environ["RAYON_NUM_THREADS"] = str(threads)
    from model2vec import StaticModel

    return on_new_texts(StaticModel.from_pretrained(model).encode, texts, count)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("student")
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with gzip.open(options.data / "wiki-sentences/train.txt.gz", "rt", encoding="utf-8") as file:
        texts = list(dict.fromkeys(filter(None, map(str.strip, file))))
    texts = [texts[n] for n in np.random.default_rng(0).permutation(len(texts))]
    many = len(texts) // CALLS
    rows = {  # the job, and how many sentences it encodes in a call
        "The teacher, with `fast`": (partial(tinyct_job, TEACHER, "on"), 500),
        "The teacher, with NumPy alone": (partial(tinyct_job, TEACHER, "off"), 500),
        "The student, with NumPy alone": (partial(tinyct_job, options.student, "off"), many),
        "The student, with `fast`": (partial(tinyct_job, options.student, "on"), many),
        "The student in model2vec": (partial(model2vec_job, options.student), many),
    }
    jobs = {name: partial(job, options.threads, texts, count) for name, (job, count) in rows.items()}
    with Workers(list(jobs), pause=0.2) as workers:
        results = workers.compare(jobs, ROUNDS)
    agreement({name: result for name, result in results.items() if "student" in name}, 1e-5)

    rates = {name: count / results[name].median for name, (_, count) in rows.items()}
    teacher, *_, peer = rates.values()
    print(f"{processor()}, {options.threads} threads", end="\n\n")
    print_table(
        ["", "Time of a call", "Sentences a second", "Of the teacher with `fast`", "Of model2vec"],
        (
            [name, results[name], f"{rate:,.0f}", f"{rate / teacher:.1f}", f"{rate / peer:.2f}"]
            for name, rate in rates.items()
        ),
    )


if __name__ == "__main__":
    main()
