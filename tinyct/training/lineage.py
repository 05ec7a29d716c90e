"""Which model a run started from. A resumed run takes its weights from the checkpoint, so another model of
the same shape would be ignored in silence."""

import os
import weakref
from pathlib import Path
from typing import Any

from tinyct.errors import TinyctError
from tinyct.models.encoder import Encoder
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.text_encoder import of_text
from tinyct.nn.module import digest
from tinyct.training import checkpoint

SAMPLES = 32  # values of each weight
# Training works in place, so the weights of a model in memory no longer show which run it has been through.
_last_start: "weakref.WeakKeyDictionary[Encoder, str]" = weakref.WeakKeyDictionary()


def start_of_run(given: Any, encoder: Encoder, saved: Path | None, out: Path | None) -> dict[str, str] | None:
    """The name and digest of the starting model: `given`, or on resuming, the one that `saved` records."""
    if given is None:
        return None
    if saved is None or out is None:
        start = {"name": _name(given), "digest": _digest(encoder)}
    else:
        start = checkpoint.read_start(saved)
        if not start:  # format 1 did not say
            return None
        if not _continues(given, encoder, start, out):
            raise TinyctError(
                f"cannot resume, since the model was {start.get('name')} and is now "
                f"{'another Encoder' if given is encoder else _name(given)}: give the first, or --overwrite"
            )
    _last_start[encoder] = start["digest"]
    return start


def _continues(given: Any, encoder: Encoder, start: dict[str, str], out: Path) -> bool:
    """Whether it is the starting model, wherever that lies now, or what the run has made of it."""
    if given is encoder:
        own = _digest(encoder)
        return start["digest"] in (own, _last_start.get(encoder)) or own == _digest(Encoder.load(out))
    if _name(given) == start["name"]:  # it need not be there any more
        return True
    return _digest(Encoder.load(given)) in (start["digest"], _digest(encoder))


def _digest(encoder: Encoder) -> str:
    """Of the body alone, since setting up a run adds and drops heads."""
    body = encoder.network if isinstance(encoder, ImageEncoder) else of_text(encoder).transformer
    return digest([body], SAMPLES)


def _name(model: Any) -> str:
    return "an Encoder" if isinstance(model, Encoder) else os.fspath(model)
