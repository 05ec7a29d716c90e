"""The arguments of `train`, checked before any data is read: its flags, and the settings of `--set`."""

import contextlib
import math
import numbers
import os
import typing
from collections.abc import Mapping
from dataclasses import dataclass, fields
from typing import Any

from tinyct import backend
from tinyct.errors import TinyctError, check_count
from tinyct.models.checkpoints.families import IMAGES, SIZES
from tinyct.models.encoder import Encoder
from tinyct.objectives import OBJECTIVES, Objective, settings
from tinyct.training.optim import OPTIMIZERS

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
KEEP = "best", "last"
IN_WORDS = {
    str: "a text",
    bool: "true or false",
    int: "a whole number",
    float: "a finite number",
    tuple: "a list",
}


@dataclass
class CommonSettings:
    """The settings that every objective takes."""

    warmup: float | None = None  # 0 from a checkpoint, and from scratch the objective's default
    weight_decay: float | None = None  # by default the objective's
    max_grad_norm: float = 1.0
    dropout: float | None = None  # in place of the model's own rates
    vocab_size: int | None = None  # from scratch only
    optimizer: str = "adamw"
    freeze: int | None = None  # the embeddings and this many of the lowest layers are not trained
    matryoshka: tuple[int, ...] = ()  # further widths at which the vectors must serve

    def __post_init__(self) -> None:
        for field in fields(self):
            value = getattr(self, field.name)
            if isinstance(value, int | float) and value < 0:
                raise TinyctError(f"{field.name} should be at least 0, not {value}")
        if (self.warmup or 0) > 1 or (self.dropout or 0) >= 1:
            raise TinyctError("warmup is a share of the steps, at most 1, and dropout a rate below 1")
        self.optimizer = self.optimizer.lower()
        if self.optimizer not in OPTIMIZERS:
            raise TinyctError(f"optimizer is one of {', '.join(OPTIMIZERS)}, not {self.optimizer!r}")


@dataclass
class Options:
    """The flags of `train`. One that is still None after these checks depends on the model or the data."""

    objective: Objective
    common: CommonSettings
    model: Any
    size: Any
    steps: int | None
    epochs: int | None
    batch_size: Any
    chunk_size: int | None
    lr: float | None
    max_length: int | None
    pooling: Any
    prompts: dict[str, Any]
    seed: int
    keep: str | None
    save_every: Any
    device: str | None
    precision: str | None

    def __post_init__(self) -> None:
        self._check_model()
        self._check_schedule()
        if self.keep not in (None, *KEEP):
            raise TinyctError(f"keep is one of {', '.join(KEEP)}, not {self.keep!r}")
        backend.device_module(self.device or "cpu")

    @property
    def scratch(self) -> bool:
        return self.model is None

    def _check_model(self) -> None:
        if not self.scratch and (self.size is not None or self.common.vocab_size is not None):
            raise TinyctError(
                "size and vocab_size describe a new model, so they cannot go with a model to start from"
            )
        if self.model == "" or not isinstance(self.model, Encoder | str | os.PathLike | None):
            raise TinyctError(f"model should be an Encoder, a folder or a name, not {self.model!r}")
        self.size = self.size or "tiny"
        if self.size not in SIZES:
            raise TinyctError(f"size is one of {', '.join(SIZES)}, not {self.size!r}")
        self.vocab_size = _count(
            "vocab_size", self.common.vocab_size, 1, self.objective.get_defaults().vocab_size
        )
        self.max_length = _count("max_length", self.max_length, 3)
        if self.pooling is not None:
            self.pooling = convert("pooling", self.pooling, tuple[str, ...])
        given = {role: text for role, text in self.prompts.items() if text is not None}
        self.prompts = {role: convert(f"{role}_prompt", text, str) for role, text in given.items()}

    def _check_schedule(self) -> None:
        defaults = self.objective.get_defaults()
        if self.steps is not None and self.epochs is not None:
            raise TinyctError("give steps or epochs, not both")
        self.steps = _count("steps", self.steps, 0)
        self.epochs = _count("epochs", self.epochs, 0)
        least = 2 if self.objective.in_batch_negatives else 1
        self.batch_size = _count("batch_size", self.batch_size, least, defaults.batch_size)
        self.chunk_size = _count("chunk_size", self.chunk_size, 1)
        self.save_every = _count("save_every", self.save_every, 1, defaults.save_every)
        self.seed = check_count("seed", self.seed, 0)
        if self.seed >= 2**32:
            raise TinyctError(f"seed should be below 2**32, not {self.seed}")
        self.lr = convert("lr", self.lr, float | None)
        if self.lr is not None and self.lr < 0:
            raise TinyctError(f"lr should be at least 0, not {self.lr}")


def configure(objective: Any, given: Mapping[str, Any]) -> tuple[Objective, CommonSettings]:
    """Return the objective (a name, class or instance) with its settings, and the common settings."""
    kind = class_of(objective)
    field_names = {field.rstrip("_"): field for field in settings.defaults(kind)}
    common_types = typing.get_type_hints(CommonSettings)
    specific = {}
    common = {}
    for name, value in given.items():
        if name in field_names:
            specific[field_names[name]] = convert(name, value, settings.types(kind)[field_names[name]])
        elif name in _unused_by(kind):
            raise TinyctError(f"{kind.__name__} has no {name}")
        elif name in common_types:
            common[name] = convert(name, value, common_types[name])
        else:
            known = ", ".join(field_names | common_types)
            hint = "; its class needs @dataclass(eq=False)" if name in kind.__annotations__ else ""
            raise TinyctError(f"there is no setting {name!r}: {kind.__name__} takes {known}{hint}")
    target = objective if isinstance(objective, Objective) else kind
    return settings.build(target, specific), CommonSettings(**common)


def class_of(objective: Any) -> type[Objective]:
    kind = OBJECTIVES.get(objective) if isinstance(objective, str) else objective
    if isinstance(kind, Objective):
        kind = type(kind)
    if not (isinstance(kind, type) and issubclass(kind, Objective)):
        raise TinyctError(f"there is no objective {objective!r}: take one of {', '.join(OBJECTIVES)}")
    return kind


def convert(name: str, value: Any, hint: Any) -> Any:
    """Convert a setting to its field's type. On the command line each is a text, and `none` is None."""
    options = typing.get_args(hint)
    if type(None) in options:
        is_a_choice = "none" in typing.get_args(options[0])  # of a Literal
        if value is None or (isinstance(value, str) and value == "none" and not is_a_choice):
            return None
        return convert(name, value, options[0])
    if typing.get_origin(hint) is tuple and isinstance(value, str | list | tuple):
        if isinstance(value, str):
            value = [part.strip() for part in value.split(",") if part.strip()]
        return tuple(convert(name, part, options[0]) for part in value)
    if hint is bool and str(value).lower() in TRUTH:
        return TRUTH[str(value).lower()]
    number = numbers.Integral if hint is int else numbers.Real
    if hint in (int, float) and isinstance(value, str | number):
        with contextlib.suppress(ValueError):
            if hint is int or math.isfinite(float(value)):
                return hint(value)
    if hint is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if expected := IN_WORDS.get(typing.get_origin(hint) or hint):
        raise TinyctError(f"{name} should be {expected}, not {value!r}")
    return value


def _unused_by(kind: type[Objective]) -> set[str]:
    """Return the common settings that mean nothing to this objective."""
    if IMAGES in kind.kinds:
        return {"dropout", "vocab_size", "matryoshka"}
    if kind.has_custom_update:
        return {"weight_decay", "max_grad_norm", "dropout", "optimizer", "freeze", "matryoshka"}
    return set()


def _count(name: str, value: int | None, least: int, default: int | None = None) -> Any:
    return default if value is None else check_count(name, value, least)
