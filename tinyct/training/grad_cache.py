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
from tinyct.backend import Array
from tinyct.errors import TinyctError
from tinyct.losses import matryoshka
from tinyct.objectives.base import Objective
from tinyct.training.distributed import Ranks


class GradCache:
    """The constructor runs a batch's forward pass and sets `loss`; `backward` gives the gradients."""

    def __init__(
        self,
        objective: Objective,
        batch: list[Any],
        chunk_size: int,
        ranks: Ranks,
        widths: tuple[int, ...] = (),
    ) -> None:
        self.objective = objective
        self.ranks = ranks
        shard = list(ranks.shard(batch))
        self.chunks = [shard[start : start + chunk_size] for start in range(0, len(shard), chunk_size)]

        # 1. Embed each chunk. Only the last one's graph is kept, so a batch of one chunk is embedded once.
        self.last: tuple[Tensor, ...] = ()
        values = []
        for chunk in self.chunks:
            with contextlib.nullcontext() if chunk is self.chunks[-1] else no_grad():
                self.last = objective.embed(chunk)
            values.append([x.data for x in self.last])

        # 2. The loss, from new tensors with the same values, at which its backward pass will stop.
        by_rank = self._gather(values)
        leaves = [[[_leaf(x) for x in of_chunk] for of_chunk in of_rank] for of_rank in by_rank]
        self.leaves = leaves[ranks.rank]  # for each of this rank's chunks
        every_chunk = [of_chunk for of_rank in leaves for of_chunk in of_rank]
        self.embeddings = tuple(concatenate(*xs) if len(xs) > 1 else xs[0] for xs in zip(*every_chunk))
        if widths:
            self.loss = matryoshka(lambda *cut: objective.loss(cut, batch), self.embeddings, widths)
        else:
            self.loss = objective.loss(self.embeddings, batch)
        if not isinstance(self.loss, Tensor) or self.loss.data.size != 1:
            raise TinyctError(f"{type(objective).__name__}.loss must return a Tensor of one number")

    def backward(self, parameters: list[Tensor]) -> None:
        # It starts from 1; or from NaN if the loss is not finite, and then no weight changes.
        self.loss.backward(self.loss.data * 0 + 1)
        if self.ranks.rank > 0:  # every rank has the whole gradient of the weights in the loss: count it once
            for p in parameters:
                p.grad = None

        # 3. Embed each chunk again. The gradient of sum(x * g) is g, so that sends a leaf's g on.
        for chunk, leaves in zip(reversed(self.chunks), reversed(self.leaves)):
            outputs = self.last if chunk is self.chunks[-1] else self.objective.embed(chunk)
            terms = [(x * leaf.grad).sum() for x, leaf in zip(outputs, leaves) if leaf.grad is not None]
            if any(term.requires_grad for term in terms):  # none does if the encoder is frozen
                sum(terms[1:], terms[0]).backward()
        self.ranks.all_reduce(parameters)

    def _gather(self, values: list[list[Array]]) -> list[list[list[Array]]]:
        """Return every rank's embeddings, chunk by chunk (all-gather). They travel through the host."""
        if self.ranks.size == 1:
            return [values]
        device = self.objective.encoder.device
        by_rank = self.ranks.gather([[backend.to_host(x) for x in of_chunk] for of_chunk in values])
        return [
            [[backend.to_device(x, device) for x in of_chunk] for of_chunk in of_rank] for of_rank in by_rank
        ]


def _leaf(x: Array) -> Tensor:
    return Tensor(x, requires_grad="float" in x.dtype.name)
