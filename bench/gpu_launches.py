"""Count what a step asks of a GPU, with no GPU: python bench/gpu_launches.py

It runs on the tests' emulator, so it needs g++ and the extras test and emulator. The models have 12 layers
and are narrow, since the counts do not depend on the width.
"""

import sys
import warnings
from collections.abc import Callable
from pathlib import Path

import numpy as np

from harness import print_table

TESTS = Path(__file__).parents[1] / "tests"
sys.path += [str(TESTS), str(TESTS / "cuda")]

import emulator  # noqa: E402
import standin  # noqa: E402

REPLAYED: list[int] = []  # the launches of each replay
MODELS = {
    "BERT": {},
    "MODERNBERT": {"local_layers": (1, 2, 4, 5, 7, 8, 10, 11), "window": 2},
    "QWEN3": {"head_size": 32, "kv_heads": 1},
}


def counts() -> np.ndarray:
    return np.array([emulator.launches + standin.launches, sum(REPLAYED), standin.uploads, standin.waits])


def count_replays() -> None:
    from tinyct_kernels.cuda.tape import Tape

    replay = Tape.replay

    def counted(tape: Tape, part: slice) -> None:
        REPLAYED.append(len(tape.launches[part]))
        replay(tape, part)

    Tape.replay = counted


def count(run: Callable[[], object]) -> list[int]:
    before = counts()
    run()
    return (counts() - before).tolist()


def rows(name: str) -> list[list[object]]:
    import tinyct
    from helpers import TEXTS, tiny_encoder
    from tinyct.models.checkpoints import families

    model = tiny_encoder(family=getattr(families, name), layers=12, **MODELS[name])
    after_each_step = []
    options = {"device": "cuda", "precision": "bfloat16", "batch_size": 4, "steps": 4}
    run = tinyct.train(
        "simcse", TEXTS, model=model, callback=lambda _: after_each_step.append(counts()), **options
    )
    step = np.diff(after_each_step, axis=0).min(axis=0)  # some steps also record
    run.model.encode(TEXTS[0])
    query = count(lambda: run.model.encode(TEXTS[1]))
    return [[f"{name}, a SimCSE step", *step], [f"{name}, one query", *query]]


def main() -> None:
    if not standin.install():
        raise SystemExit("this counts on the emulator: hide the GPU with CUDA_VISIBLE_DEVICES=")
    count_replays()
    warnings.simplefilter("ignore")
    header = [
        "12 layers, bfloat16",
        "Launches",
        "Of which replayed",
        "Copies to the GPU",
        "Copies to the host",
    ]
    print_table(header, (row for name in MODELS for row in rows(name)))


if __name__ == "__main__":
    main()
