"""The binary index beside FAISS, and BM25 beside bm25s: python bench/search_scale.py DATA

A million vectors would take an hour to encode. So each is a random mix of MiniLM's vectors of three sentences
of Wikipedia, which keeps their mean and their covariance. The queries are real vectors of other sentences.
A passage for BM25 is a random run of 30 words of Wikipedia. Queries are answered one at a time.
"""

import argparse
import gzip
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

import tinyct
from harness import Workers, agreement, print_table, processor
from tinyct import backend
from tinyct.tasks.embedding import SearchConfig, unit_rows
from tinyct.tasks.search.bm25 import BM25, terms_of
from tinyct.tasks.search.knn import largest
from tinyct.tasks.search.persistence import SavedIndex, read_file, write_index
from tinyct.tasks.search.ranking import Ranker
from tinyct.tasks.search.storage import Segment, StringArray

TOP, QUERIES, THREADS = 10, 50, 2
RESCORED = 2000  # of FAISS's candidates, so that it finds about as many of the top ten
SIZES = 100_000, 1_000_000


def mixed_vectors(real: np.ndarray, count: int) -> np.ndarray:
    rng = np.random.default_rng(0)
    mean = real.mean(axis=0)
    vectors = np.empty((count, real.shape[1]), np.float32)
    for block in np.split(vectors, count // 10_000):
        weights = unit_rows(rng.random((len(block), 3), np.float32))
        parts = real[rng.integers(len(real), size=weights.shape)] - mean
        block[:] = unit_rows(mean + np.einsum("nk,nkd->nd", weights, parts))
    return vectors


def tinyct_job(folder: str, is_binary: bool, queries: np.ndarray):
    ranker = Ranker(read_file(Path(folder, "index.safetensors"))[0], "cosine", is_binary=is_binary)

    def run():
        with backend.threads(THREADS):
            return [ranker.best_texts([""], query[None], TOP)[0].passages for query in queries]

    return run


def faiss_job(folder: str, queries: np.ndarray):
    """It searches the same bits, and its candidates are rescored from the same file."""
    import faiss

    faiss.omp_set_num_threads(THREADS)
    segment = read_file(Path(folder, "index.safetensors"))[0]
    index = faiss.IndexBinaryFlat(queries.shape[1])
    index.use_heap = False  # counting is faster than a heap, for so many candidates
    index.add(np.ascontiguousarray(segment.bits.words.T).view(np.uint8))

    def search(query: np.ndarray) -> np.ndarray:
        rows = index.search(np.packbits(query > segment.bits.mean)[None], RESCORED)[1][0]
        return rows[np.argsort(-segment.vector_file[rows] @ query)[:TOP]]

    return lambda: [search(query) for query in queries]


def passages(words: list[str], count: int):
    starts = np.random.default_rng(0).integers(len(words) - 30, size=count)
    return (terms_of(" ".join(words[start : start + 30])) for start in starts.tolist())


def bm25_job(words: list[str], count: int, queries: list[list[str]]):
    index = BM25.of(passages(words, count))

    def search(query: list[str]) -> np.ndarray:
        scores = index.scores(query, count)
        return -np.sort(-scores[largest(scores, TOP)])

    return lambda: [search(query) for query in queries]


def bm25s_job(words: list[str], count: int, queries: list[list[str]]):
    import bm25s

    index = bm25s.BM25(backend="numpy")
    index.index(list(passages(words, count)), show_progress=False)
    return lambda: index.retrieve(queries, k=TOP, show_progress=False).scores


def row(name: str, count: int, result, note: str = "") -> list[str]:
    return [
        name,
        f"{count:,}",
        f"{1000 * result.median / QUERIES:.2f}",
        f"{result.memory / 2**20:,.0f}",
        note,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    with gzip.open(parser.parse_args().data / "wiki-sentences/train.txt.gz", "rt", encoding="utf-8") as file:
        sentences = file.read().splitlines()
    encoder = tinyct.Encoder.load("sentence-transformers/all-MiniLM-L6-v2")
    real = encoder.encode(sentences[::20])
    queries = encoder.encode(sentences[10::1000][:QUERIES])
    words = " ".join(sentences).split()
    keywords = [terms_of(" ".join(text.split()[:8])) for text in sentences[10::1000][:QUERIES]]
    rows = []
    for count in SIZES:
        with tempfile.TemporaryDirectory() as folder:
            segment = Segment.of(mixed_vectors(real, count), StringArray.pack([""] * count))
            write_index(
                folder, SavedIndex(encoder, segment, count, SearchConfig.of(encoder), vectors="binary")
            )
            jobs = {
                "float32": partial(tinyct_job, folder, False, queries),
                "binary": partial(tinyct_job, folder, True, queries),
                "FAISS's IndexBinaryFlat": partial(faiss_job, folder, queries),
            }
            with Workers(list(jobs), pause=0.2) as workers:
                results = workers.compare(jobs, 3, warm=0)
        for name, result in results.items():
            found = np.mean([np.isin(a, b) for a, b in zip(results["float32"].output, result.output)])
            rows.append(row(name, count, result, f"finds {found:.1%} of the exact top ten"))

        jobs = {"BM25": partial(bm25_job, words, count, keywords)}
        if count == SIZES[0]:
            jobs["bm25s"] = partial(bm25s_job, words, count, keywords)
        for name, job in jobs.items():
            with Workers([name]) as workers:
                start = time.perf_counter()
                results[name] = workers.compare({name: job}, 5)[name]
                building = time.perf_counter() - start - 7 * results[name].median
            rows.append(row(name, count, results[name], f"built in {building:.0f} s"))
        if "bm25s" in jobs:
            agreement({name: results[name] for name in jobs}, 1e-4)
    print(f"{processor()}, {THREADS} threads, numpy {np.__version__}\n")
    print_table(["Search", "Passages", "ms a query", "Peak MiB", ""], rows)


if __name__ == "__main__":
    main()
