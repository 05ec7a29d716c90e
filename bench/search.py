"""Exact search of a saved index against a bare matrix product, and with filters: python bench/search.py"""

import argparse
import os
import tempfile
import time
import tracemalloc
from functools import partial

import numpy as np

from harness import Workers, agreement, print_table, processor
from tinyct import Index, backend, train
from tinyct.io.storage.safetensors import read_safetensors
from tinyct.models.pooling import Dense
from tinyct.nn.layers import Linear
from tinyct.tasks.embedding import SearchConfig, unit_rows
from tinyct.tasks.search.filters import checked_filter
from tinyct.tasks.search.persistence import FILE, SavedIndex, write_index
from tinyct.tasks.search.storage import Segment, StringArray

WIDTH, TOP = 384, 10  # as wide as MiniLM's vectors
FILTERS = {"none": None, "1%": {"percentile": 0}, "50%": {"half": 0}, "all": {"half": [0, 1]}}


def random_vectors(count: int, seed: int) -> np.ndarray:
    return unit_rows(np.random.default_rng(seed).standard_normal((count, WIDTH), np.float32))


def save_index(folder: str, rows: int) -> None:
    """Random vectors and metadata, beside an encoder of their width that is never run."""
    encoder = train("instance", ["a row", "another"], steps=0).model
    encoder.layers.append(Dense(Linear(encoder.transformer.config.width, WIDTH), "Identity"))
    texts = StringArray.pack(f"the text in row {row}" for row in range(rows))
    percentiles = np.random.default_rng(2).integers(100, size=rows).tolist()
    records = [{"percentile": n, "half": n // 50} for n in percentiles]
    entries = Segment.of(random_vectors(rows, 0), texts, records=records)
    write_index(folder, SavedIndex(encoder, entries, rows, SearchConfig.of(encoder)))


def search(folder: str, count: int, threads: int, where: dict | None = None):
    """From the queries' vectors to their hits, with texts and metadata. Memory is all that is allocated."""
    queries = random_vectors(count, 1)

    def run():
        ranker = index._ranker(checked_filter(where))
        with backend.threads(threads):
            rankings = ranker.best_texts([""] * count, queries, TOP)
        hits = [map(ranker.segment.hit, passages, scores) for scores, passages in rankings]
        return np.array([[hit.score for hit in some] for some in hits])

    tracemalloc.start()
    index = Index.load(folder, threads=threads)
    run()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    run.memory = lambda: peak
    return run


def product(folder: str, count: int, threads: int, transposed: bool):
    """Vectors in memory and scores allocated beforehand. Only the untimed first run sorts them."""
    queries, vectors = random_vectors(count, 1), read_safetensors(os.path.join(folder, FILE))[0]["vectors"]
    left, right = (vectors, queries.T) if transposed else (queries, vectors.T)
    scores, best = np.empty((len(left), right.shape[1]), np.float32), []

    def run():
        with backend.threads(threads):
            np.matmul(left, right, out=scores)
        if not best:
            best.extend(np.sort(row)[: -TOP - 1 : -1].copy() for row in (scores.T if transposed else scores))
        return best

    run.memory = lambda: vectors.nbytes + scores.nbytes
    return run


def filtered(workers: Workers, folder: str, count: int, threads: int, rounds: int) -> list:
    jobs = {name: partial(search, folder, count, threads, where) for name, where in FILTERS.items()}
    results = workers.compare(jobs, rounds, warm=0)
    agreement({name: results[name] for name in ("none", "all")}, 0)
    plain = results.pop("none")
    return [count, plain, *(f"{result}, {result.median / plain.median:.2f}" for result in results.values())]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--queries", type=int, nargs="+", default=[1, 16, 256])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    parser.add_argument("--rounds", type=int, default=5)
    options, rows = parser.parse_args(), []
    with tempfile.TemporaryDirectory() as folder:
        save_index(folder, options.rows)
        start = time.perf_counter()
        Index.load(folder)
        loading = time.perf_counter() - start
        with Workers(["tinyct", "queries first", "vectors first"], pause=0.2) as workers:
            for count in options.queries:
                job = folder, count, options.threads
                jobs = {"tinyct": partial(search, *job)}
                jobs |= {
                    "queries first": partial(product, *job, False),
                    "vectors first": partial(product, *job, True),
                }
                results = workers.compare(jobs, options.rounds, warm=0)
                gap, ours = agreement(results, 1e-6), results.pop("tinyct")
                bare = min(results.values(), key=lambda result: result.median)
                memory = f"{ours.memory / 2**20:,.0f} / {bare.memory / 2**20:,.0f}"
                rows.append([count, ours, bare, f"{ours.median / bare.median:.2f}", memory, f"{gap:.0e}"])
        with Workers(list(FILTERS), pause=0.2) as workers:
            ratios = [filtered(workers, folder, n, options.threads, options.rounds) for n in options.queries]
    print(f"{processor()}, {options.threads} threads, numpy {np.__version__}")
    print(f"The top {TOP} of {options.rows:,} x {WIDTH} float32; Index.load takes {loading * 1000:.0f} ms\n")
    print_table(
        ["Queries", "Search", "Bare product", "Ratio", "MiB allocated, search / product", "Scores differ"],
        rows,
    )
    print("By the share of rows that a filter keeps: the time, and its ratio to that with no filter\n")
    print_table(["Queries", "No filter", *list(FILTERS)[1:]], ratios)


if __name__ == "__main__":
    main()
