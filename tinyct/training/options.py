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
from tinyct.errors import WHOLE_BITS, TinyctError, check_count
from tinyct.models.checkpoints.families import IMAGES, SIZES
from tinyct.models.encoder import Encoder
from tinyct.objectives import OBJECTIVES, Objective, settings
from tinyct.training.optim import OPTIMIZERS

TRUTH = dict.fromkeys(("true", "yes", "on", "1"), True) | dict.fromkeys(("false", "no", "off", "0"), False)
KEEP = "best", "last"
LATER = "freeze", "matryoshka"  # a user's objective may be older than these, with a setting of the same name
IN_WORDS = {
    str: "a text",
    bool: "true or false",
    int: f"a whole number below 2**{WHOLE_BITS}",
    float: "a finite number",
    tuple: "a list",
}


@dataclass
class Shared:
    """The settings that every objective takes."""

    warmup: float | None = None  # 0 from a checkpoint, and from scratch the objective's own
    weight_decay: float | None = None  # the objective's own
    max_grad_norm: float = 1.0
    dropout: float | None = None  # in place of the model's own rates
    vocab_size: int | None = None  # from scratch only
    optimizer: str = "adamw"
    freeze: int | None = None  # the embeddings, and so many of the lowest layers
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


class Options:
    """The flags, with the objective's defaults filled in. What is still None depends on the model or data."""

    def __init__(
        self,
        objective: Objective,
        shared: Shared,
        *,
        model: Any,
        size: str | None,
        steps: int | None,
        epochs: int | None,
        batch_size: int | None,
        chunk_size: int | None,
        lr: float | None,
        max_length: int | None,
        pooling: str | None,
        seed: int,
        save_every: int | None,
        device: str | None,
        precision: str | None,
        prompts: Mapping[str, str | None],
        keep: str | None,
    ) -> None:
        usual = objective.get_defaults()
        self.shared = shared
        self.model = model
        self.scratch = model is None
        if not self.scratch and (size is not None or shared.vocab_size is not None):
            raise TinyctError(
                "size and vocab_size describe a new model, so they cannot go with a model to start from"
            )
        if not (
            self.scratch or isinstance(model, Encoder) or (isinstance(model, str | os.PathLike) and model)
        ):
            raise TinyctError(f"model should be an Encoder, a folder or a name, not {model!r}")
        self.size = size or "tiny"
        if self.size not in SIZES:
            raise TinyctError(f"size is one of {', '.join(SIZES)}, not {size!r}")
        self.vocab_size = _count("vocab_size", shared.vocab_size, 1, usual.vocab_size)
        self.max_length = _count("max_length", max_length, 3)
        self.pooling = None if pooling is None else convert("pooling", pooling, tuple[str, ...])
        self.prompts = {
            role: convert(f"{role}_prompt", text, str) for role, text in prompts.items() if text is not None
        }

        if steps is not None and epochs is not None:
            raise TinyctError("give steps or epochs, not both")
        self.steps = _count("steps", steps, 0)
        self.epochs = _count("epochs", epochs, 0)
        least = 2 if objective.in_batch_negatives else 1
        self.batch_size = _count("batch_size", batch_size, least, usual.batch_size)
        self.chunk_size = _count("chunk_size", chunk_size, 1)
        self.save_every = _count("save_every", save_every, 1, usual.save_every)
        self.seed = check_count("seed", seed, 0)
        if self.seed >= 2**32:
            raise TinyctError(f"seed should be below 2**32, not {seed}")
        self.lr = None if lr is None else convert("lr", lr, float)
        if self.lr is not None and self.lr < 0:
            raise TinyctError(f"lr should be at least 0, not {self.lr}")

        if keep not in (None, *KEEP):
            raise TinyctError(f"keep is one of {', '.join(KEEP)}, not {keep!r}")
        self.keep = keep

        backend.device_module(device or "cpu")
        self.device = device
        self.precision = precision


def configure(objective: Any, given: Mapping[str, Any]) -> tuple[Objective, Shared]:
    """The objective, which may come as a name, a class or an instance, with the settings that are its own."""
    kind = _class_of(objective)
    given = {settings.current_name(kind, name): value for name, value in given.items()}
    own_fields = {field.rstrip("_"): field for field in settings.defaults(kind)}
    shared_types = typing.get_type_hints(Shared)
    for name in own_fields.keys() & LATER:
        del shared_types[name]
    known = [*own_fields, *shared_types]
    for name in given:
        if name not in known:
            hint = "; its class needs @dataclass(eq=False)" if name in kind.__annotations__ else ""
            raise TinyctError(f"there is no setting {name!r}: {kind.__name__} takes {', '.join(known)}{hint}")
    if unused := sorted(given.keys() & _unused_by(kind) & shared_types.keys()):
        raise TinyctError(f"{kind.__name__} has no {unused[0]}")

    own = {
        field: convert(name, given[name], settings.types(kind)[field])
        for name, field in own_fields.items()
        if name in given
    }
    shared = Shared(
        **{name: convert(name, given[name], hint) for name, hint in shared_types.items() if name in given}
    )
    if not isinstance(objective, Objective):
        return kind(**own), shared
    settings.update(objective, own)
    return objective, shared


def own_settings(objective: Any) -> set[str]:
    return set(settings.defaults(_class_of(objective)))


def _class_of(objective: Any) -> type[Objective]:
    kind = OBJECTIVES.get(objective) if isinstance(objective, str) else objective
    if isinstance(kind, Objective):
        kind = type(kind)
    if not (isinstance(kind, type) and issubclass(kind, Objective)):
        raise TinyctError(f"there is no objective {objective!r}: take one of {', '.join(OBJECTIVES)}")
    return kind


def by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    """An objective's fields, as `--set` names them."""
    return {field.rstrip("_"): value for field, value in values.items()}


def convert(name: str, value: Any, hint: Any) -> Any:
    """A setting in the type of its field. On the command line each is a text, and `none` is None."""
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
    if hint in (int, float) and isinstance(value, str | (numbers.Integral if hint is int else numbers.Real)):
        with contextlib.suppress(ValueError):
            if abs(hint(value)) < (2**WHOLE_BITS if hint is int else math.inf):
                return hint(value)
    if hint is str and isinstance(value, str | os.PathLike):
        return os.fspath(value)
    if expected := IN_WORDS.get(typing.get_origin(hint) or hint):
        raise TinyctError(f"{name} should be {expected}, not {value!r}")
    return value


def _unused_by(kind: type[Objective]) -> set[str]:
    """Of the shared settings."""
    if IMAGES in kind.kinds:
        return {"dropout", "vocab_size", "matryoshka"}
    return {"weight_decay", "max_grad_norm", "dropout", "optimizer", *LATER} if kind.has_own_update else set()


def _count(name: str, value: int | None, least: int, default: int | None = None) -> Any:
    return default if value is None else check_count(name, value, least)
