"""T5's span corruption (Raffel et al. 2019, arXiv:1910.10683).

Cut spans out of a text, and leave a sentinel in the place of each. The decoder writes only what is missing:

    a b c d e f   ->   input  a X d Y     target  X b c Y e f Z

    loss = -mean_t log p(target_t | input, target_1 .. target_(t-1))
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tinyct.errors import TinyctError, warn
from tinyct.models.text_encoder import TextEncoder
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample
from tinyct.objectives.pretraining.decoding import SENTINEL, decoder_of, new_t5, teacher_forced, translation
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window


@dataclass(eq=False)
class T5(Pretraining):
    """Write out the spans that were cut from a text, with a decoder; needs a corpus."""

    span: float = 3.0  # their mean length, in tokens

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        return new_t5(texts, size, vocab_size, length, seed)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["decoded"] = decoder_of(self.encoder, context.init)
        if self.span < 1:
            raise TinyctError(f"span should be at least 1, not {self.span}")
        names = (form.format(n) for form in (SENTINEL, "[unused{}]") for n in range(100))
        self.sentinels = [token for token in map(self.encoder.tokenizer.id_of, names) if token is not None]
        if len(self.sentinels) < 2:
            rarest = self.masker.ordinary[np.argsort(self.corpus.counts[self.masker.ordinary], kind="stable")]
            self.sentinels = rarest[: min(100, len(rarest) // 4)].tolist()
            warn(f"the vocabulary has no sentinels, so its {len(self.sentinels)} rarest tokens stand in")

    def sample(self, window: Window, rng: Random) -> Sample:
        ids = window.tokens["id"]
        L = len(ids)
        gone = min(max(round(self.mask_rate * L), 1), L - 1)  # tokens
        room = self.tokenize.max_length - 2 - gone  # for the target's sentinels
        most = min(gone, L - gone, len(self.sentinels) - 1, max(room, 1))
        count = min(max(round(gone / self.span), 1), most)  # spans
        if count == 0:  # a lone token
            return translation(self.encoder.tokenizer, ids, self.sentinels[:1])

        sizes = np.stack([partition(L - gone, count, rng), partition(gone, count, rng)], axis=1)
        pieces = np.split(ids, sizes.cumsum()[:-1])  # kept, cut, kept, cut, ...
        source: list[int] = []
        target: list[int] = []
        for kept, cut, sentinel in zip(pieces[::2], pieces[1::2], self.sentinels):
            source += [*kept, sentinel]
            target += [sentinel, *cut]
        return translation(self.encoder.tokenizer, source, [*target, self.sentinels[count]])

    def predict(self, batch: list[Sample]) -> Predictions:
        return {"decoded": teacher_forced(self.encoder, self.heads["decoded"], batch)}


def partition(total: int, count: int, rng: Random) -> np.ndarray:
    """Draw `count` numbers, each at least 1, that add up to `total`. Every such list is as likely."""
    return np.diff([0, *np.sort(1 + rng.choice(total - 1, count - 1, replace=False)), total])
