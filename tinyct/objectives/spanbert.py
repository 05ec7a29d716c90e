"""SpanBERT (Joshi et al. 2019, arXiv:1907.10529).

Mask whole runs of words. Each token of a span a..b is predicted from its own state, and also from just the
two states that border the span and its place within it, so that those two learn to stand for the span.

    loss = CE(head(h_i), token_i)  +  CE(f([h_(a-1); h_(b+1); p_(i-a)]), token_i),   f two GELU layers
"""

from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast, concatenate
from tinyct.autograd.layers import embedding
from tinyct.models.heads import Activated, MaskedHead
from tinyct.nn.batch import Batch, places, sequence_ids
from tinyct.nn.layers import Embedding, LayerNorm
from tinyct.objectives.base import Context
from tinyct.objectives.bert import MaskedModel
from tinyct.objectives.pretraining import Predictions, Sample, at, gather
from tinyct.text.masking import Random, runs
from tinyct.text.windows import Window

ODDS = 0.8 ** np.arange(10)  # of a span of 1 to 10 words; the mean is 3.8
PLACES, PLACE_WIDTH = 64, 200


@dataclass(eq=False)
class SpanBERT(MaskedModel):
    """Predict masked spans of words, also from their two borders alone; needs a corpus."""

    always_mask: bool = False  # no span is replaced or kept

    def setup(self, context: Context) -> None:
        super().setup(context)
        c, self.places = self.config, Embedding(PLACES, PLACE_WIDTH, context.init)
        self.dense = Activated(2 * c.width + PLACE_WIDTH, c.width, "gelu", context.init)
        self.norm = LayerNorm(c.width, c.eps)
        self.heads["boundary"] = self.init_bias(MaskedHead(c, context.init, "gelu"))

    def sample(self, window: Window, rng: Random) -> Sample:
        tokens, segments = self.add_special_tokens(window.tokens)
        bordered = tokens.copy()
        bordered["id"][[0, -1]] = self.masker.mask_id  # never chosen, even where the tokenizer adds no [CLS]
        chosen = self.masker.spans(bordered, rng, ODDS.tolist())
        spans = runs(chosen)  # spans that touch are one, so a border is never itself hidden
        draws = rng.random(len(spans) + 1) * (not self.always_mask)  # one for a whole span
        span_of = spans[:, 0].searchsorted(range(len(tokens)), "right")
        ids = self.masker.mask_tokens(tokens["id"], chosen, rng, draws[span_of])
        return Sample(ids, segments, {"mlm": at(chosen, tokens["id"])})

    def read(self, states: Tensor, packed: Batch, batch: list[Sample]) -> Predictions:
        if not (predictions := super().read(states, packed, batch)):
            return predictions
        rows, answers = gather(batch, packed.offsets)["mlm"]
        spans = runs(np.bincount(rows) > 0)
        offsets = np.append(0, np.cumsum(spans[:, 1] - spans[:, 0]))
        borders = embedding(states, ids=spans[sequence_ids(offsets)] - [1, 0]).reshape(len(rows), -1)
        place = cast(self.places(np.minimum(places(offsets), PLACES - 1)), dtype=states.dtype)
        x = self.norm(self.dense(concatenate(borders, place, axis=1)))
        logits = self.heads["boundary"](x, self.encoder.transformer.tokens)
        return predictions | {"boundary": (logits, answers)}
