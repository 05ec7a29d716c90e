"""The gradient cache (Gao et al. 2021, arXiv:2101.06983): the exact gradient of a batch too large to hold.

A contrastive loss needs every embedding at once, but not the graphs behind them. So embed the batch in
chunks and keep no graph; differentiate the loss as far as the embeddings; then embed each chunk again,
and send its rows of that gradient back through it. Dropout follows from the examples' keys, so the
second pass meets the masks of the first. Across ranks it is the same, with each taking some of the chunks.
"""

import contextlib
from typing import Any

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.basic import concatenate
from tinyct.errors import TinyctError
from tinyct.objectives.base import Objective
from tinyct.training.ranks import Ranks


class GradCache:
    def __init__(self, objective: Objective, batch: list[Any], chunk_size: int, ranks: Ranks) -> None:
        self.objective, self.ranks, mine = objective, ranks, list(ranks.share(batch))
        self.chunks = [mine[start : start + chunk_size] for start in range(0, len(mine), chunk_size)]
        self.last: tuple[Tensor, ...] = ()
        parts = []
        for chunk in self.chunks:  # the last one's graph is kept, so a batch of one chunk is embedded once
            with contextlib.nullcontext() if chunk is self.chunks[-1] else no_grad():
                self.last = objective.embed(chunk)
            parts.append([x.data for x in self.last])

        everyone = ranks.gather([[*map(backend.to_host, part)] for part in parts] if ranks.world else parts)
        self.parts = [[self._leaf(x) for x in part] for of_rank in everyone for part in of_rank]
        self.first = sum(map(len, everyone[: ranks.rank]))  # where this rank's chunks are among them
        self.embeddings = tuple(concatenate(*each) if each[1:] else each[0] for each in zip(*self.parts))
        self.loss = objective.loss(self.embeddings, batch)
        if not isinstance(self.loss, Tensor) or self.loss.data.size != 1:
            raise TinyctError(f"{type(objective).__name__}.loss must return a Tensor of one number")

    def _leaf(self, x: backend.Array) -> Tensor:
        x = backend.to_device(x, self.objective.encoder.device) if self.ranks.world else x
        return Tensor(x, requires_grad="float" in x.dtype.name)

    def backward(self, parameters: list[Tensor]) -> None:
        # Times 1; or times NaN for a loss that is not finite, and then the optimiser changes nothing.
        self.loss.backward(self.loss.data * 0 + 1)
        if self.ranks.rank:  # every rank has the whole gradient of the weights in the loss: count it once
            for p in parameters:
                p.grad = None
        for chunk, leaves in reversed(list(zip(self.chunks, self.parts[self.first :]))):
            outputs = self.last if chunk is self.chunks[-1] else self.objective.embed(chunk)
            wanted = [(x * leaf.grad).sum() for x, leaf in zip(outputs, leaves) if leaf.grad is not None]
            if wanted and (total := sum(wanted[1:], wanted[0])).requires_grad:
                total.backward()
        self.ranks.add_gradients(parameters)
