"""`tinyct.train`: from a user's arguments to a run."""

import dataclasses
import hashlib
import json
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tinyct import backend
from tinyct.errors import TinyctError, check_count
from tinyct.models.encoder import Encoder, new_encoder
from tinyct.models.pooling import Pooling
from tinyct.nn.layers import normal
from tinyct.objectives import OBJECTIVES, Objective
from tinyct.objectives.base import Example
from tinyct.tasks import settings as by_name
from tinyct.tasks import sts
from tinyct.tasks.data import load_examples, load_scored_pairs
from tinyct.text.truncation import Truncation
from tinyct.training.run import Record, Run, find_state
from tinyct.training.trainer import Plan, Trainer

FilePath = str | os.PathLike[str]


class History(list[Record]):
    """A record for each step, as in metrics.jsonl; and `model`, the encoder that was trained."""

    model: Encoder


@dataclasses.dataclass
class Shared:
    """The settings that every objective takes."""

    warmup: float | None = None  # 0 from a checkpoint, 0.1 from scratch
    weight_decay: float = 0.0
    max_grad_norm: float = 1.0
    dropout: float | None = None  # in place of the model's own rates
    vocab_size: int | None = None  # 8,000; from scratch only

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value < 0:
                raise TinyctError(f"{name} should be at least 0, not {value}")
        if (self.warmup or 0) > 1 or (self.dropout or 0) >= 1:
            raise TinyctError("warmup is a share of the steps, at most 1, and dropout a rate below 1")


def train(
    objective: str | Objective | type[Objective],
    data: Any,
    *,
    model: Encoder | FilePath | None = None,
    size: str | None = None,
    out: FilePath | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int = 64,
    lr: float | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    seed: int = 0,
    eval: Any = None,
    save_every: int = 500,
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
    """Train `model` in place, or a new encoder of a `size`, on a file or a list of texts or of pairs.

    The keywords are the flags of `tinyct train`. Those of `--set` may be given directly, or in `set`.
    """
    reading = {
        key: settings.pop(key, None) for key in ("column", "header", "delimiter", "encoding", "format")
    }
    if not isinstance(set or {}, Mapping):
        raise TinyctError("set takes a dict of settings, such as {'temperature': 0.1}")
    objective, shared = _configure(objective, {**(set or {}), **settings})
    scratch = model is None
    if not scratch and (size is not None or shared.vocab_size is not None):
        raise TinyctError(
            "size and vocab_size describe a new model, so they cannot go with a model to start from"
        )
    if steps is not None and epochs is not None:
        raise TinyctError("give steps or epochs, not both")
    batch_size, save_every = (
        check_count("batch_size", batch_size, 2),
        check_count("save_every", save_every, 1),
    )
    if (seed := check_count("seed", seed, 0)) >= 2**32:
        raise TinyctError(f"seed should be below 2**32, not {seed}")
    if lr is not None and (lr := by_name.convert("lr", lr, float)) < 0:
        raise TinyctError(f"lr should be at least 0, not {lr}")
    max_length = None if max_length is None else check_count("max_length", max_length, 3)
    backend.device_module(device or "cpu")
    folder = None if out is None else Path(out).expanduser()
    saved = find_state(folder, resume, overwrite)

    examples = load_examples(data, **reading)
    _check_examples(examples, objective)
    pairs = None if eval is None else load_scored_pairs(eval)
    if steps is None:
        steps = check_count("epochs", 1 if epochs is None else epochs, 0) * math.ceil(
            len(examples) / batch_size
        )

    vocab_size, size = 8000 if shared.vocab_size is None else shared.vocab_size, size or "tiny"
    if isinstance(model, Encoder):
        encoder = model
    elif source := folder if saved else model:
        encoder = Encoder.load(source, progress=progress)
    elif not scratch:
        raise TinyctError(f"model should be an Encoder, a folder or a name, not {model!r}")
    else:
        texts = (text for example in examples for text in example)
        encoder = new_encoder(texts, size, max_length or 128, vocab_size, seed)
    config = encoder.transformer.config
    max_length = max_length or min(encoder.max_seq_length, 128 if scratch else objective.max_length)
    if max_length > config.positions:
        raise TinyctError(f"max_length {max_length} is more than the model's {config.positions} positions")
    plan = Plan(
        check_count("steps", steps, 0),
        batch_size,
        (0.128 / config.width if scratch else 3e-5) if lr is None else lr,
        seed,
        0.1 * scratch if shared.warmup is None else shared.warmup,
        shared.weight_decay,
        shared.max_grad_norm,
    )

    _adapt(encoder, pooling, shared.dropout, device, precision)
    with (
        backend.threads(encoder.threads if threads is None else threads),
        Truncation(encoder.tokenizer, max_length) as tokenize,
    ):
        objective.setup(encoder, tokenize, normal(seed + 2**32))  # no encoder starts from that seed
        identity = {
            "objective": type(objective).__name__,
            "the data": _fingerprint(examples),
            **{f"the model's {name}": value for name, value in dataclasses.asdict(config).items()},
            "the start": f"size {size} with vocab_size {vocab_size}" if scratch else "a checkpoint",
            "pooling": encoder.pooling.modes,
            "max_length": max_length,
            **{name: value for name, value in dataclasses.asdict(plan).items() if name != "steps"},
            **{name: _plain(getattr(objective, name)) for name in by_name.names(objective)},
        }
        trainer = Trainer(objective.to(encoder.device), examples, plan)
        run = Run(
            trainer, identity, folder, save_every, sts.repeated(encoder, pairs) if pairs else None, callback
        )
        history = History(run.to_the_end(saved, progress))
    history.model = encoder
    return history


def _configure(objective: Any, settings: dict[str, Any]) -> tuple[Objective, Shared]:
    kind = OBJECTIVES.get(objective) if isinstance(objective, str) else objective
    kind = type(kind) if isinstance(kind, Objective) else kind
    if not (isinstance(kind, type) and issubclass(kind, Objective)):
        raise TinyctError(f"there is no objective {objective!r}: take one of {', '.join(OBJECTIVES)}")
    known = by_name.names(kind) + by_name.names(Shared)
    for name in settings:
        if name not in known:
            raise TinyctError(f"there is no setting {name!r}: {kind.__name__} takes {', '.join(known)}")
    own, shared = by_name.take(kind, settings), Shared(**by_name.take(Shared, settings))
    if not isinstance(objective, Objective):
        return kind(**own), shared
    vars(objective).update(own)
    return objective, shared


def _check_examples(examples: list[Example], objective: Objective) -> None:
    if not any(example != examples[0] for example in examples):
        raise TinyctError("training needs at least two different examples, to be each other's negatives")
    if not objective.takes_pairs and any(len(example) > 1 for example in examples):
        name = type(objective).__name__
        raise TinyctError(
            f"{name} takes single texts: choose one with --column, or train on pairs with instance"
        )


def _adapt(
    encoder: Encoder, pooling: str | None, dropout: float | None, device: str | None, precision: str | None
) -> None:
    """Change what the caller asked to have changed, once it is known that all of it can be."""
    backend.working_dtype(precision or encoder.precision, device or encoder.device)
    if pooling is not None:
        chosen = Pooling(by_name.convert("pooling", pooling, tuple[str, ...]), encoder.pooling.include_prompt)
        encoder.pooling = dataclasses.replace(encoder, pooling=chosen).pooling  # raises if a Dense won't fit
    if dropout is not None:
        encoder.transformer.config.dropout = encoder.transformer.config.attention_dropout = dropout
    encoder.precision = precision or encoder.precision
    encoder.to(device or encoder.device)


def _fingerprint(examples: list[Example]) -> str:
    digest = hashlib.sha256()
    for example in examples:
        digest.update(json.dumps(example).encode())
    return f"{len(examples)} examples ({digest.hexdigest()[:12]})"


def _plain(setting: Any) -> Any:
    """A setting as JSON; of an object that has no such form, only its type."""
    return json.loads(json.dumps(setting, default=lambda value: type(value).__name__))
