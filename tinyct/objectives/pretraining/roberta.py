"""RoBERTa (Liu et al. 2019, arXiv:1907.11692).

BERT's masked language model alone, done with more care: a new mask every time a text is seen, long
sequences packed full of sentences, and a vocabulary of bytes that can spell anything.

    loss = CE(head(h_t), token_t) over the chosen t
"""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tinyct.models.checkpoints.families import ROBERTA
from tinyct.models.text_encoder import TextEncoder
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, at, new_local_encoder, pack
from tinyct.text.pretraining.annotations import DOCUMENT, TOKEN
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Window, Windows
from tinyct.text.tokenizer import Tokenizer


@dataclass(eq=False)
class RoBERTa(Pretraining):
    """Predict masked tokens in long packed sequences, with byte-level BPE; needs a corpus."""

    head: str = "gelu"
    whole_words: bool = False
    static: bool = False  # the baseline: each sequence has only ten masks

    defaults = Pretraining.defaults._replace(batch_size=8, max_length=512)

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        tokenizer = Tokenizer.train(texts, vocab_size, kind="bpe")
        return new_local_encoder(tokenizer, size, length, seed, ROBERTA, type_vocab_size=1)

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Windows:
        return Windows(corpus, self.room(tokenizer, max_length), across=True)  # on into the next document

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["mlm"] = self.mlm_head(context, self.head)

    def sample(self, window: Window, rng: Random) -> Sample:
        if self.static:
            rng = np.random.default_rng([window.n, int(rng.integers(10))])
        tokens, segments = self.add_special_tokens(self.separate_documents(window.tokens))
        choose = self.masker.whole_words if self.whole_words else self.masker.single_tokens
        chosen = choose(tokens, rng)
        ids = self.masker.mask_tokens(tokens["id"], chosen, rng)
        return Sample(ids, segments, {"mlm": at(chosen, tokens["id"])})

    def separate_documents(self, tokens: np.ndarray) -> np.ndarray:
        """Put </s> wherever a new document opens."""
        specials, _ = self.add_special_tokens(np.empty(0, TOKEN))
        openings = np.flatnonzero(tokens["opens"][1:] >= DOCUMENT) + 1
        return np.insert(tokens, openings, specials[-1:]) if len(specials) else tokens

    def predict(self, batch: list[Sample]) -> Predictions:
        h = self.states(pack(batch))  # (T, C)
        return {"mlm": self.predict_task("mlm", h, batch)}
