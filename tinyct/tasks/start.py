"""The objective and the model that a run starts with."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tinyct import backend
from tinyct.errors import TinyctError
from tinyct.models.encoder import Encoder
from tinyct.models.heads import HEADS
from tinyct.objectives import OBJECTIVES, Objective
from tinyct.tasks import settings as by_name


@dataclasses.dataclass
class Shared:
    """The settings that every objective takes."""

    warmup: float | None = None  # 0 from a checkpoint, and from scratch the objective's own
    weight_decay: float | None = None  # the objective's own
    max_grad_norm: float = 1.0
    dropout: float | None = None  # in place of the model's own rates
    vocab_size: int | None = None  # from scratch only

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None and value < 0:
                raise TinyctError(f"{name} should be at least 0, not {value}")
        if (self.warmup or 0) > 1 or (self.dropout or 0) >= 1:
            raise TinyctError("warmup is a share of the steps, at most 1, and dropout a rate below 1")


def configure(objective: Any, settings: Mapping[str, Any]) -> tuple[Objective, Shared]:
    kind = OBJECTIVES.get(objective) if isinstance(objective, str) else objective
    kind = type(kind) if isinstance(kind, Objective) else kind
    if not (isinstance(kind, type) and issubclass(kind, Objective)):
        raise TinyctError(f"there is no objective {objective!r}: take one of {', '.join(OBJECTIVES)}")
    known = by_name.names(kind) + by_name.names(Shared)
    for name in settings:
        if name not in known:
            raise TinyctError(f"there is no setting {name!r}: {kind.__name__} takes {', '.join(known)}")
    own, shared = by_name.take(kind, settings), Shared(**by_name.take(Shared, settings))
    if kind.descends and (unused := sorted(settings.keys() & {"weight_decay", "max_grad_norm", "dropout"})):
        raise TinyctError(f"{kind.__name__} has no {unused[0]}")
    if not isinstance(objective, Objective):
        return kind(**own), shared
    vars(objective).update(own)
    return objective, shared


def check_kind(objective: Objective, encoder: Encoder) -> None:
    if (kind := encoder.origin.family.kind) not in objective.kinds:
        raise TinyctError(f"this model is {kind}, and the objective needs {' or '.join(objective.kinds)}")


def adapt(
    encoder: Encoder, pooling: str | None, dropout: float | None, device: str | None, precision: str | None
) -> None:
    """Change what the caller asked to have changed, once it is known that all of it can be."""
    backend.working_dtype(precision or encoder.precision, device or encoder.device)
    if pooling is not None:
        chosen = dataclasses.replace(
            encoder.pooling, modes=by_name.convert("pooling", pooling, tuple[str, ...])
        )
        encoder.pooling = dataclasses.replace(encoder, pooling=chosen).pooling  # raises if a Dense won't fit
    if dropout is not None:
        encoder.transformer.config.dropout = encoder.transformer.config.attention_dropout = dropout
    encoder.precision = precision or encoder.precision
    encoder.to(device or encoder.device)


def drop_unused_heads(objective: Objective) -> None:
    """A head that is not trained along with the Transformer would no longer fit it."""
    heads, own = objective.encoder.heads, [x for x in vars(objective).values() if x is not objective.encoder]
    held = {id(x) for each in own for x in (each.values() if isinstance(each, dict) else [each])}
    objective.encoder.heads = {
        kind: heads[kind] for kind in HEADS if kind in heads and id(heads[kind]) in held
    }
