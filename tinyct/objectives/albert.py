"""ALBERT (Lan et al. 2019, arXiv:1909.11942).

A small model of a large one's shape: tokens are embedded narrowly and projected, and one block serves as
every layer. It predicts masked runs of up to three words, and whether two segments were swapped, which,
unlike BERT's question, the topic does not give away.

    loss = CE(head(h_t), token_t) over the chosen t  +  CE(W tanh(W' h_CLS), swapped)
"""

from collections.abc import Iterable
from dataclasses import dataclass

from tinyct.errors import TinyctError, check_count
from tinyct.models import families
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.objectives.base import Context
from tinyct.objectives.bert import MaskedModel
from tinyct.objectives.pretraining import Sample
from tinyct.text.masking import Random
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.windows import Window

SHARING = "all", "attention", "feed-forward", "none"


@dataclass(eq=False)
class ALBERT(MaskedModel):
    """Predict masked n-grams and the order of two segments, with shared layers; needs a corpus."""

    share: str | None = None  # all of a block, by default
    embedding_width: int | None = None  # 128, or half the width if that is less

    parts = 2

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        (layers, width), share = families.SIZES[size], self.share or "all"
        if share not in SHARING:
            raise TinyctError(f"share is one of {', '.join(SHARING)}, not {share!r}")
        narrow = min(128, width // 2) if self.embedding_width is None else self.embedding_width
        shape = {"groups": 1 if share == "all" else layers, "share": share * (share not in ("all", "none"))}
        shape["embedding_width"] = check_count("embedding_width", narrow, 1)
        return new_encoder(Tokenizer.train(texts, vocab_size), size, length, seed, families.ALBERT, **shape)

    def setup(self, context: Context) -> None:
        super().setup(context)
        c = self.config
        share = c.share or ("all" if c.groups == 1 else "none")
        if self.share not in (None, share) or self.embedding_width not in (None, c.token_width):
            raise TinyctError("share and embedding_width describe a new model, and this one differs")
        self.heads["order"] = self.encoder.head("nsp", context.init)

    def sample(self, window: Window, rng: Random) -> Sample:
        swapped = int(rng.integers(2))
        tokens, segments = self.add_special_tokens(*window.pair(rng)[:: -1 if swapped else 1])
        chosen = self.masker.spans(tokens, rng, [1, 1 / 2, 1 / 3])
        return self.masked(tokens, segments, chosen, rng, order=swapped)
