"""One function for each command. Its docstring is its help."""

import json
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np
from tqdm import tqdm

import tinyct
from tinyct.errors import TinyctError, check_count
from tinyct.io.npy import write_rows
from tinyct.io.reader import Source, read_texts
from tinyct.models.encoder import Encoder
from tinyct.objectives import OBJECTIVES
from tinyct.tasks.data import load_scored_pairs
from tinyct.tasks.demo import run_demo
from tinyct.tasks.info import describe
from tinyct.tasks.search import Index
from tinyct.tasks.settings import names
from tinyct.tasks.sts import evaluate_sts


def demo(as_json: bool = False, **computing: Any) -> None:
    """Train a small encoder from scratch on Python's own docstrings, and search them."""
    result = run_demo(progress=True, **computing)
    lines = [
        f"Trained from scratch on {result['trained_on']:,} docstrings of Python's standard library.",
        f"From the first sentence of each of {result['held_out']:,} held-out docstrings, find the rest:",
        "",
    ]
    for when in ("before", "after"):
        scores = result[when]
        lines.append(
            f"  {when:<7} first {scores['recall@1']:4.1f}%   in the top ten {scores['recall@10']:4.1f}%"
        )
    for query, hits in result["searches"].items():
        lines += ["", f"Search: {query}", *(f"  {hit['score']:.2f}  {hit['text']:.100}" for hit in hits)]
    _report(as_json, result, lines)


def info(as_json: bool = False) -> None:
    """Show versions, and which devices and kernels work here."""
    _report(as_json, describe())


def objectives(as_json: bool = False) -> None:
    """List the training objectives and their settings."""
    found, lines = [], []
    for name, kind in OBJECTIVES.items():
        settings = {key: getattr(kind, key) for key in names(kind)}
        found.append({"name": name, "description": kind.__doc__, "settings": settings})
        lines.append(f"{name:<10} {kind.__doc__} Settings: {', '.join(settings)}.")
    _report(as_json, found, lines)


def train(set: Iterable[str] = (), as_json: bool = False, **arguments: Any) -> None:
    """Train an encoder on your text, from a checkpoint or from scratch."""
    settings = {}
    for setting in set:
        key, equals, value = setting.partition("=")
        if not equals:
            raise TinyctError(f"--set takes KEY=VALUE, not {setting!r}")
        settings[key.replace("-", "_")] = value
    history = tinyct.train(**arguments, set=settings, progress=True)
    _report(as_json, {"out": arguments["out"], "step": 0, **(history[-1] if history else {})})


def encode(
    model: str,
    file: str,
    out: str,
    overwrite: bool = False,
    batch_size: int | None = None,
    normalize: bool = False,
    prompt: str | None = None,
    as_json: bool = False,
    **flags: Any,
) -> None:
    """Write one vector for each row of a file."""
    if os.path.isfile(path := os.path.expanduser(out)) and os.path.getsize(path) and not overwrite:
        raise TinyctError(f"{out} exists: give --overwrite to replace it")
    encoder, texts = _load(model, flags), read_texts(Source(file, **flags))
    width = encoder.get_sentence_embedding_dimension()
    rows = write_rows(out, _track(encoder.stream(texts, batch_size, normalize, prompt)), width)
    _report(as_json, {"out": out, "rows": rows, "width": width})


def sts(model: str, file: str, as_json: bool = False, **flags: Any) -> None:
    """Spearman's correlation with scored pairs (0 to 100), alignment and uniformity."""
    encoder = _load(model, flags)
    _report(as_json, evaluate_sts(encoder, load_scored_pairs(file, **flags), _track))


def search(model: str, file: str, query: str, top: int = 10, as_json: bool = False, **flags: Any) -> None:
    """Print the rows of a file that are nearest to a query: cosine, row from 0, text."""
    check_count("--top", top, 1)
    index = Index(_load(model, flags))
    index.add_tracked(read_texts(Source(file, **flags)), _track)
    hits = index.search(query, top)
    _report(as_json, [hit._asdict() for hit in hits], [f"{h.score:.4f}  {h.row}  {h.text}" for h in hits])


def _load(model: str, flags: dict[str, Any]) -> Encoder:
    """Takes the flags about computing out of `flags`, which leaves those about reading."""
    computing = {key: flags.pop(key) for key in ("device", "threads", "precision") if key in flags}
    return Encoder.load(model, **computing, progress=sys.stderr.isatty())


def _track(chunks: Iterable[np.ndarray]) -> Iterator[np.ndarray]:
    with tqdm(unit=" texts", disable=None, leave=False) as bar:
        for chunk in chunks:
            bar.update(len(chunk))
            yield chunk


def _report(as_json: bool, result: Any, lines: list[str] | None = None) -> None:
    if as_json:
        lines = [json.dumps(result)]
    elif lines is None:
        lines = [
            f"{key}: {f'{value:.4g}' if isinstance(value, float) else value}" for key, value in result.items()
        ]
    encoding = sys.stdout.encoding or "utf-8"
    for line in lines:  # a user's text stays text: it cannot break the line or steer the terminal
        print(
            re.sub(r"[\x00-\x1f\x7f-\x9f\u2028\u2029]", " ", line)
            .encode(encoding, "backslashreplace")
            .decode(encoding)
        )
