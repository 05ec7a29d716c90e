"""The objective and the model that a run starts with."""

import dataclasses
from collections.abc import Mapping
from typing import Any

from tinyct import backend
from tinyct.errors import TinyctError
from tinyct.models.families import IMAGES
from tinyct.models.heads import HEADS
from tinyct.models.image_encoder import ImageEncoder, check_precision
from tinyct.nn.module import modules
from tinyct.objectives import OBJECTIVES, Objective
from tinyct.tasks import settings as by_name
from tinyct.training.optim import OPTIMIZERS


@dataclasses.dataclass
class Shared:
    """The settings that every objective takes."""

    warmup: float | None = None  # 0 from a checkpoint, and from scratch the objective's own
    weight_decay: float | None = None  # the objective's own
    max_grad_norm: float = 1.0
    dropout: float | None = None  # in place of the model's own rates
    vocab_size: int | None = None  # from scratch only
    optimizer: str = "adamw"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if isinstance(value, int | float) and value < 0:
                raise TinyctError(f"{name} should be at least 0, not {value}")
        if (self.warmup or 0) > 1 or (self.dropout or 0) >= 1:
            raise TinyctError("warmup is a share of the steps, at most 1, and dropout a rate below 1")
        self.optimizer = self.optimizer.lower()
        if self.optimizer not in OPTIMIZERS:
            raise TinyctError(f"optimizer is one of {', '.join(OPTIMIZERS)}, not {self.optimizer!r}")

    def rates(self, objective: Objective, scratch: bool, batch_size: int) -> tuple[float, float]:
        """The usual learning rate; and the weight decay."""
        _, lr, decay = OPTIMIZERS[self.optimizer]
        if self.optimizer == "adamw":
            lr, decay = objective.default_lr(scratch), objective.get_defaults().weight_decay
        else:
            lr *= batch_size / 256
        return lr, decay if self.weight_decay is None else self.weight_decay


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
    lacks = {"weight_decay", "max_grad_norm", "dropout", "optimizer"} if kind.has_own_update else set()
    if unused := sorted(settings.keys() & ({"dropout", "vocab_size"} if IMAGES in kind.kinds else lacks)):
        raise TinyctError(f"{kind.__name__} has no {unused[0]}")
    if not isinstance(objective, Objective):
        return kind(**own), shared
    vars(objective).update(own)
    return objective, shared


def check_kind(objective: Objective, encoder: Any) -> None:
    if (kind := encoder.kind) not in objective.kinds:
        raise TinyctError(f"this model is {kind}, and the objective needs {' or '.join(objective.kinds)}")


def choose_length(encoder: Any, given: int | None, usual: int) -> int:
    """The tokens in a sequence, or the side of an image."""
    if isinstance(encoder, ImageEncoder):
        if given is not None:
            raise TinyctError("max_length counts tokens: for images, set side")
        return encoder.config.image_size
    length, longest = given or min(encoder.max_seq_length, usual), encoder.transformer.config.longest
    if length > longest:
        raise TinyctError(f"max_length {length} is more than the model's {longest} positions")
    return length


def describe(encoder: Any) -> dict[str, Any]:
    """What a resumed run must find unchanged in its model."""
    config = encoder.config if isinstance(encoder, ImageEncoder) else encoder.transformer.config
    facts = {f"the model's {name}": value for name, value in dataclasses.asdict(config).items()}
    return facts if encoder.kind == IMAGES else facts | {"pooling": encoder.pooling.modes}


def adapt(
    encoder: Any, pooling: str | None, dropout: float | None, device: str | None, precision: str | None
) -> None:
    """Change what the caller asked to have changed, once it is known that all of it can be."""
    backend.working_dtype(precision or encoder.precision, device or encoder.device)
    if encoder.kind == IMAGES:
        check_precision(precision or "float32")
        if pooling is not None:
            raise TinyctError("this model reads images, and pooling is for one that reads text")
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
    heads = objective.encoder.heads
    held = set(map(id, modules(objective, outside=objective.encoder)))
    objective.encoder.heads = {
        kind: heads[kind] for kind in ("first", *HEADS) if kind in heads and id(heads[kind]) in held
    }
