"""Contrastive learning and Transformers from scratch, on NumPy and CuPy.

Each name is imported when it is first used, so a program that only encodes never loads the training code.
"""

from typing import TYPE_CHECKING

from tinyct.lazy import lazy_attributes

if TYPE_CHECKING:
    from tinyct import losses, nn, tasks
    from tinyct.autograd import Tensor, no_grad
    from tinyct.autograd import gradcheck
    from tinyct.errors import TinyctError, TinyctWarning
    from tinyct.models.cross_encoder import CrossEncoder
    from tinyct.models.encoder import Encoder
    from tinyct.objectives import Objective
    from tinyct.tasks.search.index import Index
    from tinyct.text.tokenizer import Tokenizer
    from tinyct.training import optim
    from tinyct.training.train import train

__version__ = "0.1.0"
__all__ = [
    "CrossEncoder",
    "Encoder",
    "Index",
    "Objective",
    "Tensor",
    "TinyctError",
    "TinyctWarning",
    "Tokenizer",
    "gradcheck",
    "losses",
    "nn",
    "no_grad",
    "optim",
    "tasks",
    "train",
]
_HOMES = {
    "CrossEncoder": "models.cross_encoder",
    "Encoder": "models.encoder",
    "Index": "tasks.search.index",
    "Objective": "objectives",
    "Tensor": "autograd",
    "TinyctError": "errors",
    "TinyctWarning": "errors",
    "Tokenizer": "text.tokenizer",
    "gradcheck": "autograd",
    "losses": "losses",
    "nn": "nn",
    "no_grad": "autograd",
    "optim": "training.optim",
    "tasks": "tasks",
    "train": "training.train",
    "autograd": "autograd",
    "backend": "backend",
    "io": "io",
    "objectives": "objectives",
}
__getattr__ = lazy_attributes(__name__, _HOMES)


def __dir__() -> list[str]:
    return sorted({*globals(), *_HOMES})
