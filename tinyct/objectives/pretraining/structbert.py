"""StructBERT (Wang et al. 2019, arXiv:1908.04577).

BERT, with two tasks about order. Some runs of three unmasked tokens are shuffled, and each place must name
the token that stood there. And B may follow A, precede it, or come from another document.

    loss = CE(masked tokens)  +  CE(shuffled tokens)  +  4 CE(next, previous or elsewhere)

The paper weighs the three alike. But in a short run, the gradients of the two losses on tokens then drown the
one label of a sequence, and the order of the sentences is never learned.
"""

from dataclasses import dataclass

import numpy as np

from tinyct.errors import TinyctError
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, at, pack
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window


@dataclass(eq=False)
class StructBERT(Pretraining):
    """Predict masked tokens, shuffled trigrams, and which of two segments came first; needs a corpus."""

    head: str = "gelu"
    shuffle_rate: float = 0.05  # of the unmasked trigrams

    parts = 2

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not 0 <= self.shuffle_rate <= 1:
            raise TinyctError(f"shuffle_rate is from 0 to 1, not {self.shuffle_rate}")
        self.heads["mlm"] = self.heads["word_order"] = self.mlm_head(context, self.head)
        self.heads["sentence"] = self.new_classifier(context, 3)
        # The pooler starts as the identity, as BERT's does, so that [CLS] gets its full gradient.
        self.heads["sentence"].dense.weight.data = np.eye(self.config.width, dtype=np.float32)
        self.weights["sentence"] = 4

    def sample(self, window: Window, rng: Random) -> Sample:
        a, b = window.pair(rng)
        relation = int(rng.integers(3))  # 0 for next, 1 for previous, 2 for elsewhere
        _, elsewhere = window.elsewhere(rng).pair(rng)
        tokens, segments = self.add_special_tokens(*[(a, b), (b, a), (a, elsewhere)][relation])
        chosen = self.masker.single_tokens(tokens, rng)
        ids = self.masker.mask_tokens(tokens["id"], chosen, rng)
        shuffled = self.shuffle_trigrams(ids, self.masker.is_ordinary[tokens["id"]] & ~chosen, rng)
        targets = {
            "mlm": at(chosen, tokens["id"]),
            "sentence": self.at_cls(tokens, relation),
            "word_order": at(shuffled, tokens["id"]),
        }
        return Sample(ids, segments, targets)

    def shuffle_trigrams(self, ids: np.ndarray, free: np.ndarray, rng: Random) -> np.ndarray:
        """Shuffle some trigrams of `free` tokens in place. Return (L,), true within a shuffled trigram."""
        starts = rng.permutation(np.flatnonzero(free[:-2] & free[1:-1] & free[2:]))
        wanted = int(self.shuffle_rate * len(starts) + rng.random())  # rounded so that the mean is right
        shuffled = np.zeros(len(ids), bool)
        for start in starts:
            trigram = slice(start, start + 3)
            if shuffled.sum() < 3 * wanted and not shuffled[trigram].any():
                shuffled[trigram] = True
                rng.shuffle(ids[trigram])  # the positions stay put
        return shuffled

    def predict(self, batch: list[Sample]) -> Predictions:
        h = self.states(pack(batch))  # (T, C)
        return {task: self.predict_task(task, h, batch) for task in ("mlm", "sentence", "word_order")}
