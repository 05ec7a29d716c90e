"""Denoising with an encoder and a decoder, as in BART (Lewis et al. 2019, arXiv:1910.13461).

The encoder reads a spoiled text: its sentences shuffled, and spans of it each replaced by one [MASK]. The
decoder writes out the whole original, a token at a time. Given pairs, it writes the second from the first.

    loss = -mean_t log p(target_t | source, target_1 .. target_(t-1))
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.io.corpus import SENTENCE, Pair
from tinyct.models import families
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import join
from tinyct.nn.block import Encoded
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining import Predictions, Pretraining, Sample, pack, pack_beside
from tinyct.text.corpus import Corpus
from tinyct.text.masking import Random
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.views import TokenViews
from tinyct.text.windows import Window

SENTINEL = "<extra_id_{}>"


class EncoderDecoder(Pretraining):
    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        sentinels = map(SENTINEL.format, range(min(100, vocab_size // 8)))
        tokenizer = Tokenizer.train(texts, vocab_size, specials=sentinels)
        encoder = new_encoder(tokenizer, size, length, seed, families.T5, tied=False)
        encoder.origin.config.update(
            decoder_start_token_id=tokenizer.pad_id, eos_token_id=tokenizer.encode("")[-1]
        )
        return encoder

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["decoded"] = self.encoder.head("decoder", context.init)

    def translation(self, source: Any, target: Any) -> Sample:
        """The decoder starts from the padding token, and ends with the one that closes any text."""
        tokenizer = self.encoder.tokenizer
        (ids, segments), answers = tokenizer.join(list(source)), join([target, tokenizer.encode("")[-1:]])
        shifted = join([[tokenizer.pad_id or 0], answers[:-1]])
        targets = {"decoded": (range(len(answers)), answers)}
        return Sample(np.array(ids), np.zeros(len(segments)), targets, shifted)

    def predict(self, batch: list[Sample]) -> Predictions:
        packed, decoder, tokens = pack(batch), self.heads["decoded"], self.encoder.transformer.tokens
        shifted = pack_beside(batch, [sample.more for sample in batch])
        source = Encoded(self.run(packed, batch), packed.offsets)
        return self.read(decoder.states(shifted, source, tokens), shifted, batch)


@dataclass(eq=False)
class Seq2Seq(EncoderDecoder):
    """Write out a spoiled text, or the second text of a pair, with a decoder; needs a corpus or pairs."""

    rate: float = 0.3
    views: tuple[str, ...] = ()  # spoil tokens as `instance` does, instead

    layouts = ("corpus", "pair")

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Sequence[Any]:
        return corpus.pairs.get("paired") or super().cut(corpus, tokenizer, max_length)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.change = TokenViews(self.encoder.tokenizer, self.views, self.rate)

    def sample(self, window: Window | Pair, rng: Random) -> Sample:
        room = self.tokenize.max_length - self.encoder.tokenizer.num_special_tokens
        if isinstance(window, Pair):
            return self.translation(*(self.tokenize.bare(text) for text in (window.first, window.second)))
        ids = window.tokens["id"]
        if self.views:
            return self.translation(self.change(ids.tolist(), int(rng.integers(1 << 32)), room), ids)
        sentences = np.split(ids, np.flatnonzero(window.tokens["opens"][1:] >= SENTENCE) + 1)
        shuffled = join([sentences[n] for n in rng.permutation(len(sentences))])
        return self.translation(self.infill(shuffled, rng)[:room], ids)

    def infill(self, ids: np.ndarray, rng: Random) -> list[int]:
        """Spans of Poisson(3) tokens, so that some are empty and the model cannot tell how many are gone."""
        sizes: list[int] = []
        wanted = round(self.rate * len(ids))
        while sum(sizes) < wanted:
            sizes.append(min(rng.poisson(3), wanted - sum(sizes)))
        gaps = np.diff(np.sort(rng.integers(len(ids) - wanted + 1, size=len(sizes))), prepend=0)
        spoiled, at = [], 0
        for gap, size in zip(gaps, sizes):
            spoiled += [*ids[at : at + gap], self.masker.mask_id]
            at += gap + size
        return [*spoiled, *ids[at:]]
