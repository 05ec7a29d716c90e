"""How a classifier reads a long text, and how it makes one state of the states of its chunks."""

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import logsumexp, widen
from tinyct.autograd.layers import embedding, rows_by_sequence
from tinyct.errors import TinyctError, check_count
from tinyct.models.pooling import Pooling
from tinyct.nn.config import Config
from tinyct.nn.layers import Init, Linear
from tinyct.nn.module import Module
from tinyct.text.long_text import KEEPING, check_method


class LongText(Module):
    def __init__(self, c: Config, init: Init, method: str, chunks: int | None = None):
        """`chunks` is the most that are read of a text. "concat" needs a number, and pads with zeros."""
        self.method = check_method(method)
        self.chunks = chunks or (4 if method == "concat" else None)
        if chunks is not None and (check_count("chunks", chunks, 1) > 1024 or method in KEEPING):
            raise TinyctError(
                "chunks is at most 1024, and is for a method that pools them, such as long=mean"
            )
        self.options = {"method": method, "chunks": chunks}
        sizes = {"attention": (c.width, 1), "concat": (c.width * (self.chunks or 0), c.width)}
        self.linear = Linear(*sizes[method], bias=False, init=init) if method in sizes else None

    def forward(self, x: Tensor, texts: np.ndarray) -> Tensor:
        """Pool states (chunks, C) into (N, C), where text n has the chunks texts[n]:texts[n + 1]."""
        if self.linear is None:
            return Pooling(("max" if self.method == "max" else "mean",))([x], texts)
        rows, real = rows_by_sequence(texts)  # (N, L)
        if self.method == "concat":  # always as many chunks
            gaps = (0, 0), (0, self.chunks - rows.shape[1])
            rows = np.pad(rows, gaps)
            real = np.pad(real, gaps)
        x = embedding(widen(x), ids=rows) * real[..., None]  # (N, L, C)
        if self.method == "concat":
            return self.linear(x.reshape(len(x), -1))
        scores = self.linear(x).reshape(real.shape) - np.where(real, 0, 1e9)
        weights = (scores - logsumexp(scores).reshape(-1, 1)).exp()
        return (x * weights.reshape(*real.shape, 1)).sum(axis=1)
