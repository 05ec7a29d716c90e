"""Contrastive learning and Transformers from scratch, on NumPy and CuPy.

Each name is imported when it is first used, so a program that only encodes never loads the training code.
"""

from typing import TYPE_CHECKING

from tinyct.lazy import lazy_attributes

if TYPE_CHECKING:
    from tinyct import losses as losses
    from tinyct import nn as nn
    from tinyct import tasks as tasks
    from tinyct.autograd import Tensor as Tensor
    from tinyct.autograd import gradcheck as gradcheck
    from tinyct.autograd import no_grad as no_grad
    from tinyct.errors import TinyctError as TinyctError
    from tinyct.errors import TinyctWarning as TinyctWarning
    from tinyct.models.cross_encoder import CrossEncoder as CrossEncoder
    from tinyct.models.encoder import Encoder as Encoder
    from tinyct.objectives import Objective as Objective
    from tinyct.tasks.search.index import Index as Index
    from tinyct.text.tokenizer import Tokenizer as Tokenizer
    from tinyct.training import optim as optim
    from tinyct.training.train import train as train

__version__ = "0.1.0"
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
}
__all__ = list(_HOMES)
_HOMES |= {name: name for name in ("autograd", "backend", "io", "objectives")}
__getattr__, __dir__ = lazy_attributes(__name__, _HOMES)
