"""How fast students encode text that they have not seen: python bench/distill.py DATA STUDENTS

STUDENTS is the `--out` of distill_results.py. Every timed call gets sentences that its process has never
encoded. The untimed calls before it have met other sentences, so the common words are in tinyct's cache of
words, as they are in any program that has run for a second.
"""

import argparse
import gzip
import os
from functools import partial
from pathlib import Path

import numpy as np

from encoder_jobs import load_tinyct, read_sentences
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


def race(texts: list[str], students: Path, threads: int) -> dict[str, float]:
    """Return each side's sentences a second."""
    texts = list(dict.fromkeys(filter(None, map(str.strip, texts))))
    texts = [texts[n] for n in np.random.default_rng(0).permutation(len(texts))]
    many = len(texts) // CALLS
    static, layers = str(students / "cranfield"), str(students / "layers-half")
    rows = {  # the job, and how many sentences it encodes in a call
        "The teacher, with `fast`": (partial(tinyct_job, TEACHER, "on"), 300),
        "Three of its blocks, with `fast`": (partial(tinyct_job, layers, "on"), 300),
        "The static student, with NumPy alone": (partial(tinyct_job, static, "off"), many),
        "The static student, with `fast`": (partial(tinyct_job, static, "on"), many),
        "The static student, in model2vec": (partial(model2vec_job, static), many),
    }
    jobs = {name: partial(job, threads, texts, count) for name, (job, count) in rows.items()}
    with Workers(list(jobs), pause=0.2) as workers:
        results = workers.compare(jobs, ROUNDS)
    agreement({name: result for name, result in results.items() if "static" in name}, 1e-5)
    return {name: count / results[name].median for name, (_, count) in rows.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("students", type=Path)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    with gzip.open(options.data / "wiki-sentences/train.txt.gz", "rt", encoding="utf-8") as file:
        wikipedia = list(file)
    sts = [text for path in sorted(options.data.glob("sts1?/*.tsv.gz")) for text in read_sentences(path)]
    sts += read_sentences(options.data / "stsb-en/train.tsv.gz")
    print(f"{processor()}, {options.threads} threads", end="\n\n")
    for corpus, texts in ("STS", sts), ("Wikipedia", wikipedia):
        rates = race(texts, options.students, options.threads)
        teacher, *_, peer = rates.values()
        print_table(
            [corpus, "Sentences a second", "Of the teacher", "Of model2vec"],
            ([name, f"{x:,.0f}", f"{x / teacher:.1f}", f"{x / peer:.2f}"] for name, x in rates.items()),
        )


if __name__ == "__main__":
    main()
