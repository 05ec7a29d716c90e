"""A whole SimCSE step of BERT-base on a GPU, tokenising included: tinyct against eager PyTorch.

It needs no download. The weights are random, and the sentences are from Python's own docstrings.
"""

import dataclasses
import itertools
import sysconfig
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np

import encoder_jobs as jobs
from harness import Workers, agreement, print_table

BATCH, LENGTH, STEPS, ROUNDS = 64, 32, 10, 5
TOLERANCE = {"float32": 1e-4, "bfloat16": 2**-5}  # on a loss near log(BATCH)


def prepare(folder: str) -> dict[str, list[str]]:
    """Save the model, and return texts of both kinds."""
    from tinyct import Tokenizer
    from tinyct.cli.demo import docstrings
    from tinyct.models.text_encoder import new_encoder
    from tinyct.nn.transformer import Transformer

    docs = list({doc.summary: doc for doc in docstrings(Path(sysconfig.get_path("stdlib")))}.values())
    docs = [docs[n] for n in np.random.default_rng(0).permutation(len(docs))]
    encoder = new_encoder(
        Tokenizer.train((f"{d.summary} {d.rest}" for d in docs), 30522), "base", 128, seed=0
    )
    encoder.transformer = Transformer(dataclasses.replace(encoder.transformer.config, vocab_size=30522))
    encoder.save(folder)
    full = [" ".join(words[:LENGTH]) for doc in docs if len(words := doc.rest.split()) >= LENGTH]
    return {"Sentences": [doc.summary for doc in docs], f"All of {LENGTH} tokens": full}


def measure(model: str, batches: list[list[str]], precision: str, ragged: bool) -> Iterator[list[object]]:
    """A row for each of PyTorch's settings."""
    step = model, batches, LENGTH, 4, "cuda", precision
    named = {"tinyct": partial(jobs.tinyct_steps, *step)}
    for setting, groups in jobs.torch_settings(ragged).items():
        named[setting] = partial(jobs.torch_steps, *step, groups)
    with Workers(list(named)) as workers:  # new processes, so that each peak is this job's
        results = workers.compare(named, ROUNDS)
    gap = agreement(results, TOLERANCE[precision])
    for result in results.values():
        result.seconds = [seconds / STEPS for seconds in result.seconds]
    ours = results.pop("tinyct")
    for setting, theirs in results.items():
        memory = f"{ours.memory / 2**20:,.0f} / {theirs.memory / 2**20:,.0f}"
        yield [ours, f"{theirs} ({setting})", f"{theirs.median / ours.median:.2f}x", memory, f"{gap:.0e}"]


def main() -> None:
    rows = []
    with tempfile.TemporaryDirectory() as model:
        for (kind, texts), precision in itertools.product(prepare(model).items(), TOLERANCE):
            batches = [texts[n * BATCH : (n + 1) * BATCH] for n in range(STEPS)]
            for row in measure(model, batches, precision, ragged=kind == "Sentences"):
                rows.append([f"{kind}, {precision}", *row])
    header = ["tinyct", "Eager PyTorch", "Speed-up", "MiB, tinyct / PyTorch", "Losses differ"]
    print_table([f"BERT-base SimCSE step, batch {BATCH}", *header], rows)


if __name__ == "__main__":
    main()
