"""Contrastive learning and Transformers from scratch, on NumPy and CuPy."""

from tinyct import losses, nn, tasks
from tinyct.autograd import Tensor, gradcheck, no_grad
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
