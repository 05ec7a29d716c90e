"""BERT (Devlin et al. 2018, arXiv:1810.04805).

Hide 15% of the tokens of [CLS] A [SEP] B [SEP], and predict them from both sides. Also say, from [CLS],
whether B follows A or, as half the time, comes from another document.

    loss = CE(head(h_t), token_t) over the chosen t  +  CE(W tanh(W' h_CLS), B is from elsewhere)
"""

from dataclasses import dataclass

import numpy as np

from tinyct.errors import TinyctError
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining import Pretraining, Sample
from tinyct.text.masking import Random
from tinyct.text.windows import Window

HEADS = {"gelu": "mlm", "relu": "mlm-relu", "linear": "mlm-linear"}


@dataclass(eq=False)
class MaskedModel(Pretraining):
    head: str = "gelu"  # see models/heads.py

    def setup(self, context: Context) -> None:
        super().setup(context)
        if self.head not in HEADS:
            raise TinyctError(f"head is one of {', '.join(HEADS)}, not {self.head!r}")
        self.heads["mlm"] = self.init_bias(self.encoder.head(HEADS[self.head], context.init))


@dataclass(eq=False)
class BERT(MaskedModel):
    """Predict masked tokens, and whether one segment follows another; needs a corpus."""

    whole_words: bool = False

    parts = 2

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["next"] = self.encoder.head("nsp", context.init)

    def sample(self, window: Window, rng: Random) -> Sample:
        return self.with_tokens(window, rng)[0]

    def with_tokens(self, window: Window, rng: Random) -> tuple[Sample, np.ndarray]:
        (first, second), elsewhere = window.pair(rng), int(rng.integers(2))
        tokens, segments = self.add_special_tokens(
            first, window.elsewhere(rng).pair(rng)[1] if elsewhere else second
        )
        choose = self.masker.whole_words if self.whole_words else self.masker.single_tokens
        return self.masked(tokens, segments, choose(tokens, rng), rng, next=elsewhere), tokens
