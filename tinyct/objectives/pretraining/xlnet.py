"""XLNet (Yang et al. 2019, arXiv:1906.08237).

Predict a sixth of the tokens one after another in a random order, each from the rest of the text and from
the targets before it. Nothing is masked. Instead each target has a second row, in the query stream, that
knows its position but not its token, and attends to all that the target's own row does except that row.

    loss = -mean_t log p(token at z_t | non-targets, tokens at z_1 .. z_(t-1)),   z the order

The paper carries the memory from step to step, and so reaches further. Here only `long="memory"` does.
The paper joins two segments. Here there is one, so the vector for "other segment" is not pretrained.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinyct.autograd import no_grad
from tinyct.errors import TinyctError, check_count
from tinyct.models.checkpoints import families
from tinyct.nn.batch import join
from tinyct.nn.kv_cache import Mems
from tinyct.objectives.base import Context, Description
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, pack, pack_beside
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window

ODDS = [1 / n for n in range(1, 6)]  # of a run of 1 to 5 words as targets
UNSEEN = 1 << 30  # the rank, as a key, of a row of the query stream


class Streams(NamedTuple):
    """The content stream's rows and then the query stream's; `memory` is the text before them."""

    positions: np.ndarray
    query_ranks: np.ndarray
    key_ranks: np.ndarray
    memory: np.ndarray


def two_streams(ids: np.ndarray, order: np.ndarray, memory: np.ndarray, blank: int) -> Sample:
    """Make L rows of content, then K queries with the token `blank`. `order` is the targets' positions."""
    L, K = len(ids), len(order)
    rank = np.zeros(L, np.int64)  # a token that is no target is seen by all
    rank[order] = np.arange(1, K + 1)
    streams = Streams(
        positions=join([range(L), order]),
        query_ranks=join([rank, rank[order] - 1]),  # one less, so that a query does not see its own token
        key_ranks=join([rank, [UNSEEN] * K]),
        memory=memory,
    )
    targets = {"permuted": (L + np.arange(K), ids[order])}
    return Sample(join([ids, [blank] * K]), np.zeros(L + K), targets, streams)


@dataclass(eq=False)
class XLNet(Pretraining):
    """Predict tokens in a random order, with two streams of attention and a memory; needs a corpus."""

    mask_rate: float = 1 / 6
    memory: int | None = None  # tokens of the text before; three quarters of max_length by default

    family = families.XLNET

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["permuted"] = self.init_bias(self.encoder.head("lm", context.init))
        default = 0 if self.config.positions else 3 * self.tokenize.max_length // 4
        self.reach = check_count("memory", default if self.memory is None else self.memory, 0)
        if self.reach and self.config.positions:
            kind = "rotary" if self.config.rope_base else "learned"
            raise TinyctError(f"a memory needs relative positions, and this model has {kind} ones")
        if self.config.local_layers:  # the query stream stands after the text, out of a window's reach
            raise TinyctError("xlnet cannot train a model with a sliding window")

    def sample(self, window: Window, rng: Random) -> Sample:
        tokens, _ = self.add_special_tokens(window.tokens)
        chosen = self.masker.spans(tokens, rng, ODDS)
        order = rng.permutation(np.flatnonzero(chosen))
        memory = window.around(self.reach, 0)["id"][: -len(window.tokens)]
        return two_streams(tokens["id"], order, memory, self.masker.mask_id)

    def predict(self, batch: list[Sample]) -> Predictions:
        positions, query_ranks, key_ranks, _ = map(join, zip(*(sample.extra for sample in batch)))
        tokens = pack(batch)._replace(positions=positions, ranks=(query_ranks, key_ranks))
        inputs = self.token_embeddings(tokens.ids)  # (T, C)
        start = self.encoder.transformer.query
        if start is not None:  # a model of another family starts its queries from [MASK]
            is_query = (key_ranks == UNSEEN)[:, None]
            inputs = inputs * ~is_query + start * is_query
        h = self.states(tokens, inputs=inputs, mems=self.remember(batch))
        return {"permuted": self.predict_task("permuted", h, batch)}  # from the query stream

    def remember(self, batch: list[Sample]) -> Mems | None:
        """Compute the memory anew, so a batch can be any windows. The paper keeps it from the step before."""
        earlier = pack_beside(batch, [sample.extra.memory for sample in batch])
        if len(earlier.ids) == 0:
            return None
        with no_grad():
            states = self.encoder.transformer.states(earlier, self.encoder.dtype)
            return Mems(earlier, [next(states) for _ in range(self.config.layers)])

    def describe(self, item: Sample) -> Description:
        _, answers = item.targets["permuted"]
        content, queries = np.split(item.extra.positions, [len(item.ids) - len(answers)])
        yield "input", self.spell(item.ids[content])
        yield self.describe_task("in this order", queries, answers)
