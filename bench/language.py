"""Skip-gram against gensim, and generation against transformers: python bench/language.py DATA"""

import argparse
import gzip
import multiprocessing
import os
import re
import tempfile
import time
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from encoder_jobs import load_tinyct
from harness import Workers, agreement, print_table, processor

DIMENSIONS, TOKENS = 100, 48
METHODS = ["skipgram", "cbow", "glove"]
PROMPTS = {
    "distilbert/distilgpt2": "The history of the printing press begins in the city of Mainz, where",
    "google-t5/t5-small": "translate English to German: The history of the printing press begins in the "
    "city of Mainz, where a goldsmith cast letters from metal, set them in lines, and printed a book that "
    "readers all over Europe soon wanted to own, to copy and to sell to their neighbours.",
}


def tinyct_words(name: str, prose: Path, seed: int, threads: int, out: Path) -> tuple[float, float]:
    """Seconds for the updates, and for everything from the file on. Saving is not timed."""
    import tinyct

    start, clock = time.perf_counter(), []
    settings = {"dimensions": DIMENSIONS, "seed": seed, "threads": threads}
    history = tinyct.train(name, prose, callback=lambda _: clock.append(time.perf_counter()), **settings)
    end = time.perf_counter()
    history.model.save(out)
    return (clock[-1] - clock[0]) * len(clock) / (len(clock) - 1), end - start


def gensim_words(name: str, prose: Path, seed: int, threads: int, out: Path) -> tuple[float, float]:
    """Its defaults are tinyct's. It is given the same words, in memory."""
    from gensim.models import Word2Vec

    start, rate = time.perf_counter(), {"skipgram": 0.025, "cbow": 0.05}[name]
    with gzip.open(prose, "rt", encoding="utf-8") as file:
        lines = [re.findall(r"[^\W_]+", line.lower()) for line in file]
    model = Word2Vec(sg=name == "skipgram", vector_size=DIMENSIONS, alpha=rate, seed=seed, workers=threads)
    model.build_vocab(lines)
    ready = time.perf_counter()
    model.train(lines, total_examples=len(lines), epochs=model.epochs)
    end = time.perf_counter()
    model.wv.save_word2vec_format(out / "vectors.txt")
    return end - ready, end - start


def words(options: argparse.Namespace) -> None:
    from tinyct import tasks

    libraries = {"tinyct": tinyct_words, "gensim": gensim_words}
    runs = [
        (name, library, seed)
        for name in options.methods
        for seed in range(1 if name == "glove" else options.seeds)
        for library in (["tinyct"] if name == "glove" else libraries)
    ]
    found: dict[tuple[str, str], list[list[float]]] = {}
    for name, library, seed in runs:
        with tempfile.TemporaryDirectory() as out, multiprocessing.get_context("spawn").Pool(1) as pool:
            job = name, options.data / "wiki-en/train.txt.gz", seed, options.threads, Path(out)
            seconds = pool.apply(libraries[library], job)
            sets = (
                options.data / f"{x}/test.tsv.gz" for x in ("wordsim353", "simlex999", "google-analogies")
            )
            scores = [[*tasks.evaluate_words(Path(out) / "vectors.txt", file).values()] for file in sets]
        found.setdefault((name, library), []).append([*(score for score, _ in scores), *seconds])
    print("Coverage:", ", ".join(f"{coverage:.0f}%" for _, coverage in scores), end="\n\n")

    def row(name: str, library: str) -> list[str]:
        each = np.array(found[name, library])
        cells = [f"{x.mean():.1f}" + f" ±{np.ptp(x) / 2:.1f}" * (len(x) > 1) for x in each.T]
        peer = np.mean(found.get((name, "gensim"), each), axis=0)[3:] / each.mean(axis=0)[3:]
        is_compared = library == "tinyct" and name != "glove"
        return [f"`{name}`", library, *cells, *(f"{ratio:.2f}" if is_compared else "" for ratio in peer)]

    header = ["Method", "Library", "WordSim", "SimLex", "Analogies", "Updates, s", "In all, s"]
    header += ["Speed-up of updates", "Speed-up in all"]
    print_table(header, (row(*key) for key in found))


def tinyct_generate(name: str, threads: int, prompt: str, tokens: int):
    from tinyct import tasks

    model = load_tinyct(name, threads)
    return lambda: [*tasks.generate(model, prompt, greedy=True, max_tokens=tokens).encode()]


def torch_generate(name: str, threads: int, prompt: str, tokens: int):
    import torch
    import transformers as hf

    hf.logging.set_verbosity_error()
    hf.logging.disable_progress_bar()
    torch.set_num_threads(threads)
    kind = hf.AutoModelForSeq2SeqLM if "t5" in name else hf.AutoModelForCausalLM
    model, tokenizer = kind.from_pretrained(name, dtype=torch.float32), hf.AutoTokenizer.from_pretrained(name)

    @torch.inference_mode()
    def run():
        inputs = tokenizer(prompt, return_tensors="pt")
        ids = model.generate(**inputs, max_new_tokens=tokens, do_sample=False)[0]
        assert len(ids) == tokens + (1 if "t5" in name else inputs.input_ids.shape[1]), "the text ended early"
        return [*tokenizer.decode(ids[-tokens:], skip_special_tokens=True).encode()]

    return run


def generate(options: argparse.Namespace) -> None:
    def row(name: str) -> list[object]:
        jobs = {
            job.__name__: partial(job, name, options.threads, PROMPTS[name], TOKENS)
            for job in (tinyct_generate, torch_generate)
        }
        with Workers(list(jobs), pause=0.3) as workers:
            results = workers.compare(jobs, 7)
        agreement(results, 0)
        ours, theirs = results.values()
        memory = f"{ours.memory / 2**20:,.0f} / {theirs.memory / 2**20:,.0f}"
        return [name.split("/")[1], ours, theirs, f"{theirs.median / ours.median:.2f}", memory]

    print_table(
        ["Model", "tinyct", "transformers", "Speed-up", "Peak MiB, tinyct / baseline"], map(row, PROMPTS)
    )


def main() -> None:
    jobs = {"generate": generate, "words": words}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--jobs", nargs="+", default=[*jobs], choices=jobs)
    parser.add_argument("--methods", nargs="+", default=METHODS, choices=METHODS, help="of word vectors")
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    peers = ", ".join(f"{name} {version(name)}" for name in ("gensim", "torch", "transformers"))
    print(f"{processor()}, {options.threads} threads; {peers}", end="\n\n")
    for job in options.jobs:
        jobs[job](options)


if __name__ == "__main__":
    main()
