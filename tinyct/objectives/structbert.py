"""StructBERT (Wang et al. 2019, arXiv:1908.04577).

BERT, with two tasks about order. Some runs of three unmasked tokens are shuffled, and each place must name
the token that stood there. And B may follow A, precede it, or come from another document.

    loss = CE(masked tokens)  +  CE(shuffled tokens)  +  CE(next, previous or elsewhere)
"""

from dataclasses import dataclass

import numpy as np

from tinyct.errors import TinyctError
from tinyct.objectives.base import Context
from tinyct.objectives.bert import MaskedModel
from tinyct.objectives.pretraining import Sample, at
from tinyct.text.masking import Random
from tinyct.text.windows import Window


@dataclass(eq=False)
class StructBERT(MaskedModel):
    """Predict masked tokens, shuffled trigrams, and which of two segments came first; needs a corpus."""

    shuffle_rate: float = 0.05  # of the unmasked trigrams

    parts = 2

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not 0 <= self.shuffle_rate <= 1:
            raise TinyctError(f"shuffle_rate is from 0 to 1, not {self.shuffle_rate}")
        self.heads |= {"word_order": self.heads["mlm"], "sentence": self.classifier(context, 3)}

    def sample(self, window: Window, rng: Random) -> Sample:
        (a, b), relation = window.pair(rng), int(rng.integers(3))
        tokens, segments = self.add_special_tokens(
            *[(a, b), (b, a), (a, window.elsewhere(rng).pair(rng)[1])][relation]
        )
        chosen = self.masker.single_tokens(tokens, rng)
        sample = self.masked(tokens, segments, chosen, rng, sentence=relation)

        free, shuffled = self.masker.is_ordinary[tokens["id"]] & ~chosen, np.zeros(len(tokens), bool)
        starts = rng.permutation(np.flatnonzero(free[:-2] & free[1:-1] & free[2:]))
        wanted = int(self.shuffle_rate * len(starts) + rng.random())  # rounded so that the mean is right
        for start in starts:
            trigram = slice(start, start + 3)
            if shuffled.sum() < 3 * wanted and not shuffled[trigram].any():
                shuffled[trigram] = True
                rng.shuffle(sample.ids[trigram])  # the positions stay put
        sample.targets["word_order"] = at(shuffled, tokens["id"])
        return sample
