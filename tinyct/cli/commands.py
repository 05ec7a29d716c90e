"""The commands that make a model or its vectors, or describe tinyct. Each docstring is its command's help."""

import importlib.metadata
import os
import platform
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import tinyct
from tinyct import __version__, backend
from tinyct.backend import launch
from tinyct.cli.output import check_out, fields, key_values, load, read_options, report
from tinyct.data.images import files_in_image_folder
from tinyct.errors import TinyctError
from tinyct.io.storage.atomic import check_not_an_input
from tinyct.io.storage.npy import write_rows
from tinyct.models.encoder import track
from tinyct.tasks.embedding import load_inputs


def demo(as_json: bool = False, **computing: Any) -> None:
    """Train a small encoder from scratch on Python's own docstrings, and search them."""
    from tinyct.cli.demo import run_demo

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
    report(as_json, result, lines)


def info(as_json: bool = False) -> None:
    """Show versions, and which devices and kernels work here. It compiles the kernels into their cache."""
    report(as_json, describe_machine())


def objectives(as_json: bool = False) -> None:
    """List the training objectives and their settings."""
    from tinyct.objectives import OBJECTIVES, settings

    result = []
    lines = []
    for name, objective in OBJECTIVES.items():
        defaults = settings.by_name(settings.defaults(objective))
        summary = {"name": name, "description": objective.__doc__, "settings": defaults}
        result.append(summary | objective.defaults._asdict())
        lines.append(f"{name:<17} {objective.__doc__} Settings: {', '.join(defaults) or 'none'}.")
    report(as_json, result, lines)


def show(
    objective: str, texts: list[str], set: Iterable[str] = (), as_json: bool = False, **flags: Any
) -> None:
    """Print what an objective feeds the model, and what it asks it to predict. Positions count from 0."""
    from tinyct.training import preview

    lines = preview.show(objective, texts, set=_settings(set), **flags)
    width = max(len(name) for name, _ in lines)
    result = [{"name": name, "text": text} for name, text in lines]
    report(as_json, result, [f"{name:<{width}}  {text}" for name, text in lines])


def _settings(given: Iterable[str]) -> dict[str, str]:
    return {key.replace("-", "_"): value for key, value in key_values("--set", given).items()}


def train(set: Iterable[str] = (), as_json: bool = False, **arguments: Any) -> None:
    """Train an encoder on your text or images, from a checkpoint or from scratch."""
    from tinyct.training.checkpoint import FILE as STATE

    if "plot" in arguments:
        check_out(arguments["plot"], "overwrite" in arguments or "resume" in arguments)
    history = tinyct.train(**arguments, set=_settings(set), progress=True)
    if launch().rank == 0:
        result = {"out": arguments["out"], **(history[-1] if history else {"step": 0})}
        if history.loss is not None:
            result["loss"] = history.loss
        if history.kept_step is not None:
            result["kept_step"] = history.kept_step
        folder = Path(arguments["out"]).expanduser()
        size = sum(file.stat().st_size for file in folder.rglob("*") if file.is_file())
        state_size = (folder / STATE).stat().st_size
        lines = [
            *fields(result),
            f"size: {size / 1e6:,.1f} MB, of which {state_size / 1e6:,.1f} MB is training state; "
            f"only --resume needs that, so you may delete {os.path.join(arguments['out'], STATE)}",
        ]
        result |= {"bytes": size, "state_bytes": state_size}
        if history.verdict:
            result["verdict"] = history.verdict
            lines.append(history.verdict)
        report(as_json, result, lines)


def encode(
    model: str,
    file: str,
    out: str,
    overwrite: bool = False,
    batch_size: int | None = None,
    normalize: bool = False,
    prompt: str | None = None,
    long: str = "head",
    as_json: bool = False,
    **flags: Any,
) -> None:
    """Write one vector for each row of a file, or each image."""
    folder = Path(os.path.expanduser(model))
    model_files = [*folder.glob("*.json"), *folder.glob("*.safetensors"), folder / "vocab.txt"]
    check_not_an_input(out, [file, *model_files, *files_in_image_folder(file)])
    check_out(out, overwrite)
    encoder = load(model, flags)
    texts = load_inputs(encoder, file, **read_options(flags))
    width = encoder.get_sentence_embedding_dimension()
    chunks = encoder.stream(texts, batch_size, normalize, prompt, long)
    rows = write_rows(out, track(chunks, True), width)
    report(as_json, {"out": out, "rows": rows, "width": width})


def describe_machine() -> dict[str, Any]:
    machine: dict[str, Any] = {"tinyct": __version__, "python": platform.python_version()}
    for package in ("numpy", "numba", "huggingface_hub"):
        try:
            machine[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            machine[package] = "not installed"
    machine["threads"] = backend.thread_count()
    machine["kernels"] = backend.kernel_path("cpu")
    machine |= {precision: backend.precision_path(precision) for precision in ("int8", "bfloat16")}
    if not backend.has_fast():
        machine["fast"] = (
            "not installed; pip install numba threadpoolctl brings compiled kernels, "
            "for faster training and encoding, and control of the thread count"
        )
    try:
        return machine | {"cuda": backend.gpu_name(), "cuda_kernels": backend.kernel_path("cuda")}
    except TinyctError as error:
        return machine | {"cuda": f"unavailable ({error})"}
