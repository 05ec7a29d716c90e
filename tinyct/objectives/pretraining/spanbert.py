"""SpanBERT (Joshi et al. 2019, arXiv:1907.10529).

Mask whole runs of words. Each token of a span a..b is predicted from its own state, and also from just the
two states that border the span and its place within it, so that those two learn to stand for the span.

    loss = CE(head(h_i), token_i)  +  CE(f([h_(a-1); h_(b+1); p_(i-a)]), token_i),   f two GELU layers

The paper's gains are on answer spans. Here only `cogltx` trains those, and `tag` trains spans of entities.
"""

from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast, concatenate
from tinyct.autograd.layers import embedding
from tinyct.models.heads import LinearActivation, MaskedHead
from tinyct.nn.batch import sequence_ids, token_positions
from tinyct.nn.layers import Embedding, LayerNorm
from tinyct.objectives.base import Context, Description
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, at, pack, targets_of
from tinyct.text.pretraining.masking import Random, runs
from tinyct.text.pretraining.windows import Window

ODDS = 0.8 ** np.arange(10)  # of a span of 1 to 10 words; the mean is 3.8
PLACES = 64  # within a span, that have a vector p of their own
PLACE_WIDTH = 200


@dataclass(eq=False)
class SpanBERT(Pretraining):
    """Predict masked spans of words, also from their two borders alone; needs a corpus."""

    head: str = "gelu"
    always_mask: bool = False  # no span is replaced or kept

    def setup(self, context: Context) -> None:
        super().setup(context)
        c = self.config
        self.heads["mlm"] = self.mlm_head(context, self.head)
        self.places = Embedding(PLACES, PLACE_WIDTH, context.init)
        self.dense = LinearActivation(2 * c.width + PLACE_WIDTH, c.width, "gelu", context.init)
        self.norm = LayerNorm(c.width, c.eps)
        self.heads["boundary"] = self.init_bias(MaskedHead(c, context.init, "gelu"))

    def sample(self, window: Window, rng: Random) -> Sample:
        tokens, segments = self.add_special_tokens(window.tokens)
        bordered = tokens.copy()
        bordered["id"][[0, -1]] = self.masker.mask_id  # never chosen, even where the tokenizer adds no [CLS]
        chosen = self.masker.spans(bordered, rng, ODDS.tolist())
        spans = runs(chosen)  # spans that touch are one, so a border is never itself hidden
        draws = rng.random(len(spans) + 1)  # a whole span is masked, replaced or kept
        if self.always_mask:
            draws[:] = 0
        span_of = spans[:, 0].searchsorted(range(len(tokens)), "right")
        ids = self.masker.mask_tokens(tokens["id"], chosen, rng, draws[span_of])
        return Sample(ids, segments, {"mlm": at(chosen, tokens["id"])})

    def predict(self, batch: list[Sample]) -> Predictions:
        rows, originals = targets_of("mlm", batch)
        if len(rows) == 0:
            return {}
        h = self.states(pack(batch))  # (T, C)
        logits = self.heads["mlm"](embedding(h, ids=rows), self.token_embeddings)
        boundary_logits = self.heads["boundary"](self.from_borders(h, rows), self.token_embeddings)
        return {"mlm": (logits, originals), "boundary": (boundary_logits, originals)}

    def from_borders(self, h: Tensor, rows: np.ndarray) -> Tensor:
        """Return f's first layer (M, C) for each masked token. The boundary head is its second."""
        spans = runs(np.bincount(rows) > 0)  # (spans, 2): a, and b + 1
        offsets = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0]))
        border_rows = spans[sequence_ids(offsets)] - [1, 0]  # (M, 2): a - 1 and b + 1
        borders = embedding(h, ids=border_rows).reshape(len(rows), -1)  # (M, 2C)
        p = cast(self.places(np.minimum(token_positions(offsets), PLACES - 1)), dtype=h.dtype)
        return self.norm(self.dense(concatenate(borders, p, axis=1)))

    def describe(self, item: Sample) -> Description:
        yield from super().describe(item)
        yield "predict boundary", "the same tokens, from the two beside each span alone"
