"""RoBERTa (Liu et al. 2019, arXiv:1907.11692).

BERT's masked language model alone, done with more care: a new mask every time a text is seen, long
sequences packed full of sentences, and a vocabulary of bytes that can spell anything.

    loss = CE(head(h_t), token_t) over the chosen t
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tinyct.io.corpus import DOCUMENT
from tinyct.models.families import ROBERTA
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.objectives.bert import MaskedModel
from tinyct.objectives.pretraining import Sample
from tinyct.text.corpus import Corpus
from tinyct.text.marks import TOKEN
from tinyct.text.masking import Random
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.windows import Window, Windows


@dataclass(eq=False)
class RoBERTa(MaskedModel):
    """Predict masked tokens in long packed sequences, with byte-level BPE; needs a corpus."""

    whole_words: bool = False
    static: bool = False  # the baseline: each sequence has only ten masks

    defaults = MaskedModel.defaults._replace(batch_size=8, max_length=512)

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        tokenizer = Tokenizer.train(texts, vocab_size, kind="bpe")
        return new_encoder(tokenizer, size, length, seed, ROBERTA, type_vocab_size=1)

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Windows:
        return Windows(corpus, self.room(tokenizer, max_length), across=True)

    def sample(self, window: Window, rng: Random) -> Sample:
        rng = np.random.default_rng([window.n, int(rng.integers(10))]) if self.static else rng
        separator = self.add_special_tokens(np.empty(0, TOKEN))[0][-1:]
        between = np.flatnonzero(window.tokens["opens"][1:] >= DOCUMENT) + 1
        separated = np.insert(window.tokens, between, separator) if len(separator) else window.tokens
        tokens, segments = self.add_special_tokens(separated)
        choose = self.masker.whole_words if self.whole_words else self.masker.single_tokens
        return self.masked(tokens, segments, choose(tokens, rng), rng)
