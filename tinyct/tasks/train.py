"""`tinyct.train`: from a user's arguments to a run."""

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tinyct import backend
from tinyct.errors import TinyctError, check_count
from tinyct.models.encoder import Encoder
from tinyct.models.families import SIZES
from tinyct.nn.layers import normal
from tinyct.objectives.base import Context, Objective
from tinyct.tasks import settings as by_name
from tinyct.tasks.material import load_evaluation, load_material
from tinyct.tasks.plot import check_picture, plot_history
from tinyct.tasks.rollback import restored_on_error
from tinyct.tasks.start import adapt, check_kind, choose_length, configure, describe, drop_unused_heads
from tinyct.training.ranks import joined
from tinyct.training.run import Record, Run, find_state
from tinyct.training.trainer import TrainConfig, Trainer

READING = "column", "header", "delimiter", "encoding", "format"
FilePath = str | os.PathLike[str]


class History(list[Record]):
    """A record for each step, as in metrics.jsonl; and `model`, the encoder that was trained."""

    model: Encoder


def train(
    objective: str | Objective | type[Objective],
    data: Any,
    *,
    model: Encoder | FilePath | None = None,
    size: str | None = None,
    out: FilePath | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    chunk_size: int | None = None,
    lr: float | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    seed: int = 0,
    eval: Any = None,
    plot: FilePath | None = None,
    save_every: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    precision: str | None = None,
    progress: bool = False,
    callback: Callable[[Record], Any] | None = None,
    set: Mapping[str, Any] | None = None,
    **settings: Any,
) -> History:
    """Train `model` in place, or a new encoder of a `size`, on a file or a list of the objective's rows.

    The keywords are the flags of `tinyct train`. Those of `--set` may be given directly, or in `set`.
    """
    with joined() as ranks:
        reading = {key: settings.pop(key, None) for key in READING}
        if not isinstance(set or {}, Mapping):
            raise TinyctError("set takes a dict of settings, such as {'temperature': 0.1}")
        objective, shared = configure(objective, {**(set or {}), **settings})
        usual, scratch = objective.get_defaults(), model is None
        if not scratch and (size is not None or shared.vocab_size is not None):
            raise TinyctError(
                "size and vocab_size describe a new model, so they cannot go with a model to start from"
            )
        if not (scratch or isinstance(model, Encoder) or (isinstance(model, str | os.PathLike) and model)):
            raise TinyctError(f"model should be an Encoder, a folder or a name, not {model!r}")
        if (size := size or "tiny") not in SIZES:
            raise TinyctError(f"size is one of {', '.join(SIZES)}, not {size!r}")
        if steps is not None and epochs is not None:
            raise TinyctError("give steps or epochs, not both")
        if ranks.size > 1 and isinstance(data, str) and data == "-":
            raise TinyctError("standard input reaches only one of the processes: give a file")
        batch_size = _count("batch_size", batch_size, 1 + objective.in_batch_negatives, usual.batch_size)
        steps, epochs = _count("steps", steps, 0), _count("epochs", epochs, 0, usual.epochs)
        chunk_size, max_length = _count("chunk_size", chunk_size, 1), _count("max_length", max_length, 3)
        save_every = _count("save_every", save_every, 1, usual.save_every)
        vocab_size = _count("vocab_size", shared.vocab_size, 1, usual.vocab_size)
        if (seed := check_count("seed", seed, 0)) >= 2**32:
            raise TinyctError(f"seed should be below 2**32, not {seed}")
        if lr is not None and (lr := by_name.convert("lr", lr, float)) < 0:
            raise TinyctError(f"lr should be at least 0, not {lr}")
        backend.device_module(device or "cpu")
        if plot is not None:
            check_picture(plot)
        folder = None if out is None else Path(out).expanduser()
        saved = ranks.gather(find_state(folder, resume, overwrite))[ranks.rank]  # all look before any writes

        material = load_material(objective, data, reading)
        evaluate = None if eval is None else load_evaluation(objective, eval)
        if isinstance(model, Encoder):
            encoder = model
        elif source := folder if saved else model:
            encoder = Encoder.load(source, progress=progress and not ranks.rank)
        else:
            length = max_length or max(usual.max_length, 128)
            encoder = objective.new_model(material.texts(), size, vocab_size, length, seed)
        check_kind(objective, encoder)
        max_length = choose_length(encoder, max_length, max(usual.max_length, 128 * scratch))

        with (
            backend.threads(threads if threads is not None else encoder.threads or ranks.threads()),
            material.read_by(encoder, max_length, folder, ranks) as (tokenize, examples, corpus),
            contextlib.ExitStack() as setting_up,
        ):
            setting_up.enter_context(restored_on_error(encoder))
            adapt(encoder, pooling, shared.dropout, device, precision)
            # No encoder starts from that seed.
            objective.setup(Context(encoder, tokenize, normal(seed + 2**32), examples, corpus))
            drop_unused_heads(objective)
            usual_lr, weight_decay = shared.rates(objective, scratch, batch_size)
            plan = TrainConfig(
                epochs * math.ceil(len(examples) / batch_size) if steps is None else steps,
                batch_size,
                usual_lr if lr is None else lr,
                seed,
                usual.warmup * scratch if shared.warmup is None else shared.warmup,
                weight_decay,
                shared.max_grad_norm,
                usual.decay,
                shared.optimizer,
            )
            identity = {
                "objective": type(objective).__name__,
                "the data": material.fingerprint,
                **describe(encoder),
                "the start": f"size {size} with vocab_size {vocab_size}" if scratch else "a checkpoint",
                "max_length": max_length,
                **{name: value for name, value in dataclasses.asdict(plan).items() if name != "steps"},
                **_plain(by_name.values(objective)),
            }
            trainer = Trainer(objective.to(encoder.device), examples, plan, chunk_size, ranks)
            trainer.watch_geometry = plot is not None and objective.in_batch_negatives
            run = Run(trainer, identity, folder, save_every, evaluate, callback)
            run.start(saved)
            setting_up.close()
            history = History(run.to_the_end(progress))
    if plot is not None and not ranks.rank:
        plot_history(_curves(history) if trainer.watch_geometry else history, plot)
    history.model = encoder
    return history


def _count(name: str, value: int | None, least: int, default: int | None = None) -> Any:
    return default if value is None else check_count(name, value, least)


def _curves(history: History) -> list[Record]:
    """The batches' alignment and uniformity, which every step has, in place of the evaluation's."""
    return [
        record | {key: record.get(f"batch_{key}") for key in ("alignment", "uniformity")}
        for record in history
    ]


def _plain(setting: Any) -> Any:
    """A setting as JSON; of an object that has no such form, only its type."""
    return json.loads(json.dumps(setting, default=lambda value: type(value).__name__))
