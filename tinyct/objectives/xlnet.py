"""XLNet (Yang et al. 2019, arXiv:1906.08237).

Predict a sixth of the tokens one after another in a random order, each from the rest of the text and from
the targets before it. Nothing is masked. Instead each target has a second row, in the query stream, that
knows its position but not its token, and attends to all that the target's own row does except that row.

    loss = -mean_t log p(token at z_t | non-targets, tokens at z_1 .. z_(t-1)),   z the order
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor, no_grad
from tinyct.errors import TinyctError, check_count
from tinyct.models import families
from tinyct.nn.batch import Batch, join
from tinyct.nn.past import Mems
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining import Pretraining, Sample, pack_beside
from tinyct.text.masking import Random
from tinyct.text.windows import Window

UNSEEN = 1 << 30  # the rank, as a key, of a row of the query stream


class Streams(NamedTuple):
    """For the rows of the content stream and then those of the query stream; and the text before them."""

    positions: np.ndarray
    query_ranks: np.ndarray
    key_ranks: np.ndarray
    memory: np.ndarray


def two_streams(ids: np.ndarray, order: np.ndarray, memory: np.ndarray, blank: int) -> Sample:
    """`order` is the targets' positions, first to last. The query stream's rows have the token `blank`."""
    L, K = len(ids), len(order)
    rank = np.zeros(L, np.int64)
    rank[order] = np.arange(1, K + 1)
    query_ranks, key_ranks = join([rank, rank[order] - 1]), join([rank, [UNSEEN] * K])
    streams = Streams(join([range(L), order]), query_ranks, key_ranks, memory)
    targets = {"permuted": (L + np.arange(K), ids[order])}
    return Sample(join([ids, [blank] * K]), np.zeros(L + K), targets, streams)


@dataclass(eq=False)
class XLNet(Pretraining):
    """Predict tokens in a random order, with two streams of attention and a memory; needs a corpus."""

    rate: float = 1 / 6
    memory: int | None = None  # tokens of the text before; three quarters of max_length by default

    family = families.XLNET

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["permuted"] = self.init_bias(self.encoder.head("lm", context.init))
        usual = 0 if self.config.positions else 3 * self.tokenize.max_length // 4
        self.reach = check_count("memory", usual if self.memory is None else self.memory, 0)
        if self.reach and self.config.positions:
            raise TinyctError("a memory needs relative positions, and this model has learned ones")

    def sample(self, window: Window, rng: Random) -> Sample:
        tokens, _ = self.add_special_tokens(window.tokens)
        order = rng.permutation(np.flatnonzero(self.masker.spans(tokens, rng, [1 / n for n in range(1, 6)])))
        memory = window.around(self.reach, 0)["id"][: -len(window.tokens)]
        return two_streams(tokens["id"], order, memory, self.masker.mask_id)

    def run(self, packed: Batch, batch: list[Sample]) -> Tensor:
        positions, query_ranks, key_ranks, _ = map(join, zip(*(sample.more for sample in batch)))
        model, asks = self.encoder.transformer, (key_ranks == UNSEEN)[:, None]
        inputs = model.tokens(packed.ids)
        inputs = inputs * ~asks + model.query * asks if model.query else inputs
        packed = packed._replace(positions=positions, ranks=(query_ranks, key_ranks))
        return model(packed, self.encoder.dtype, inputs=inputs, mems=self.remember(batch))

    def remember(self, batch: list[Sample]) -> Mems | None:
        """The paper keeps these from the step before. Computing them anew lets a batch be any windows."""
        earlier = pack_beside(batch, [sample.more.memory for sample in batch])
        if not len(earlier.ids):
            return None
        with no_grad():
            states = self.encoder.transformer.states(earlier, self.encoder.dtype)
            return Mems(earlier, [next(states) for _ in range(self.config.layers)])
