"""Denoising with an encoder and a decoder, as in BART (Lewis et al. 2019, arXiv:1910.13461).

The encoder reads a corrupted text: its sentences shuffled, and spans of it each replaced by one [MASK]. The
decoder writes out the whole original, a token at a time. Given pairs, it writes the second from the first.

    loss = -mean_t log p(target_t | source, target_1 .. target_(t-1))
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.batch import join
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample
from tinyct.objectives.pretraining.decoding import decoder_of, new_t5, teacher_forced, translation
from tinyct.text.augment import TokenViews
from tinyct.text.pretraining.annotations import SENTENCE, Pair
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Window
from tinyct.text.tokenizer import Tokenizer


@dataclass(eq=False)
class Seq2Seq(Pretraining):
    """Restore a corrupted text, or write the second of a pair, with a decoder; needs a corpus or pairs."""

    mask_rate: float = 0.3
    views: tuple[str, ...] = ()  # corrupt tokens as `instance` does, instead
    r_drop: float = 0.0  # as in finetuning/classify.py

    layouts = ("corpus", "pair")

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        return new_t5(texts, size, vocab_size, length, seed)

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Sequence[Any]:
        return corpus.pairs.get("paired") or super().cut(corpus, tokenizer, max_length)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["decoded"] = decoder_of(self.encoder, context.init)
        self.change = TokenViews(self.encoder.tokenizer, self.views, self.mask_rate)

    def sample(self, window: Window | Pair, rng: Random) -> Sample:
        tokenizer = self.encoder.tokenizer
        if isinstance(window, Pair):
            source = self.tokenize.encode_without_special_tokens(window.first)
            target = self.tokenize.encode_without_special_tokens(window.second)
            return translation(tokenizer, source, target)
        ids = window.tokens["id"]
        room = self.tokenize.max_length - tokenizer.num_special_tokens
        if self.views:
            return translation(tokenizer, self.change(ids.tolist(), int(rng.integers(1 << 32)), room), ids)
        sentences = np.split(ids, np.flatnonzero(window.tokens["opens"][1:] >= SENTENCE) + 1)
        shuffled = join([sentences[n] for n in rng.permutation(len(sentences))])
        return translation(tokenizer, self.infill(shuffled, rng)[:room], ids)

    def infill(self, ids: np.ndarray, rng: Random) -> list[int]:
        """Put one [MASK] for each span of Poisson(3) tokens, maybe none, to hide how many are gone."""
        wanted = round(self.mask_rate * len(ids))
        sizes: list[int] = []
        while sum(sizes) < wanted:
            sizes.append(min(rng.poisson(3), wanted - sum(sizes)))
        gaps = np.diff(np.sort(rng.integers(len(ids) - wanted + 1, size=len(sizes))), prepend=0)
        corrupted = []
        done = 0
        for gap, size in zip(gaps, sizes):
            corrupted += [*ids[done : done + gap], self.masker.mask_id]
            done += gap + size
        return [*corrupted, *ids[done:]]

    def predict(self, batch: list[Sample]) -> Predictions:
        return {"decoded": teacher_forced(self.encoder, self.heads["decoded"], batch)}
