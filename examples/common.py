"""What the examples share: their flags, text that needs no download, and a place to draw."""

import argparse
import contextlib
import itertools
import sys
import sysconfig
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest.mock import MagicMock

import numpy as np

import tinyct
from tinyct.cli.demo import docstrings
from tinyct.data.examples import load_examples

TEXTS = "a file with a text in each row (default: Python's own docstrings)"


def start(description: str | None, data: str | None = TEXTS, model: bool = False) -> argparse.Namespace:
    """With `data` None, the example brings its own, and is too small to need a device."""
    parser = new_parser(description)
    if data is not None:
        parser.add_argument("data", nargs="?", help=data)
        parser.add_argument("--device", default="cpu", help="cpu (the default) or cuda")
    if model:
        parser.add_argument("--model", help="a checkpoint's folder or name (default: train a tiny one)")
    return parser.parse_args()


def new_parser(description: str | None) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--quick", action="store_true", help="a few steps, only to see that it runs")
    parser.add_argument(
        "--out", type=Path, default="example-output", help="the folder for pictures and models"
    )
    warnings.filterwarnings("ignore", "truncated", tinyct.TinyctWarning)
    sys.excepthook = _one_line_for_a_mistake
    return parser


def _one_line_for_a_mistake(kind: Any, error: Any, traceback: Any) -> None:
    if not isinstance(error, tinyct.TinyctError):
        return sys.__excepthook__(kind, error, traceback)
    print(f"error: {error}", file=sys.stderr)
    sys.exit(2)


def read_texts(options: argparse.Namespace) -> list[str]:
    """Different texts, in a random order."""
    if options.data:
        texts = [text for (text,) in load_examples(options.data, ["text"])]
    else:
        docs = itertools.islice(
            docstrings(Path(sysconfig.get_path("stdlib"))), 200 if options.quick else None
        )
        texts = [f"{doc.summary} {doc.rest}".strip() for doc in docs]
    if len(texts := list(dict.fromkeys(texts))) < 10:
        raise tinyct.TinyctError(f"the examples need at least 10 different texts, not {len(texts)}")
    return [texts[n] for n in np.random.default_rng(0).permutation(len(texts))]


def split(rows: list[Any]) -> tuple[list[Any], list[Any]]:
    """To train on; and a tenth, or at most 300, held out."""
    held = min(max(len(rows) // 10, 2), 300)
    return rows[held:], rows[:held]


def as_corpus(texts: list[str]) -> list[str]:
    """A blank line ends a document."""
    return [line for text in texts for line in (text, "")]


def train(options: argparse.Namespace, objective: Any, data: Any, steps: int, **settings: Any) -> Any:
    """`tinyct.train`, with the flags that every example has."""
    steps = min(steps, 3) if options.quick else steps
    return tinyct.train(objective, data, steps=steps, device=options.device, progress=True, **settings)


def print_losses(history: list[dict], task: str) -> None:
    """From a run with `eval`, whose first record is of the untrained model."""
    first, last = history[0], history[-1]
    print(
        f"Held-out loss: {first[f'{task}_loss']:.2f} untrained, {last[f'{task}_loss']:.2f} trained, "
        f"and {last[f'{task}_baseline_loss']:.2f} by a rule that ignores the context"
    )


@contextlib.contextmanager
def picture(options: argparse.Namespace, name: str, size: tuple[float, float], *grid: int) -> Iterator[Any]:
    """Axes to draw on, saved when the block ends. Without matplotlib they ignore what is drawn."""
    try:
        import matplotlib.figure
    except ImportError:
        print(f'{name}.png is left out: pip install ".[plot]" in the tinyct folder', file=sys.stderr)
        yield np.fromiter((MagicMock() for _ in np.ndindex(grid)), object).reshape(grid).squeeze()[()]
        return
    style = {"text.parse_math": False, "font.size": 9, "figure.constrained_layout.h_pad": 0.08}
    with matplotlib.rc_context(style):
        figure = matplotlib.figure.Figure(size, dpi=100, layout="constrained")
        yield figure.subplots(*grid)
        options.out.mkdir(parents=True, exist_ok=True)
        figure.savefig(options.out / f"{name}.png")
    print(f"Drew {options.out / name}.png")


def draw_curves(options: argparse.Namespace, name: str, history: list[dict], *keys: str) -> None:
    with picture(options, name, (6, 3.5)) as axes:
        for key in keys:
            axes.plot(*zip(*((each["step"], each[key]) for each in history if key in each)), label=key)
        axes.set(xlabel="Step", title=name)
        axes.legend()
