"""ALBERT (Lan et al. 2019, arXiv:1909.11942).

A small model of a large one's shape: tokens are embedded narrowly and projected, and one block serves as
every layer. It predicts masked runs of up to three words, and whether two segments were swapped, which,
unlike BERT's question, the topic does not give away.

    loss = CE(head(h_t), token_t) over the chosen t  +  CE(W tanh(W' h_CLS), swapped)
"""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Literal, get_args

from tinyct.errors import TinyctError, check_count
from tinyct.models.checkpoints import families
from tinyct.models.text_encoder import TextEncoder
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, at, new_local_encoder, pack
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window
from tinyct.text.tokenizer import Tokenizer

Sharing = Literal["all", "attention", "feed-forward", "none"]
ODDS = [1, 1 / 2, 1 / 3]  # of a run of 1, 2 and 3 words


@dataclass(eq=False)
class ALBERT(Pretraining):
    """Predict masked n-grams and the order of two segments, with shared layers; needs a corpus."""

    head: str = "gelu"
    share: Sharing | None = None  # all of a block, by default
    embedding_width: int | None = None  # 128, or half the width if that is less

    parts = 2

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        layers, width = families.SIZES[size]
        share = self.share or "all"
        if share not in get_args(Sharing):
            raise TinyctError(f"share is one of {', '.join(get_args(Sharing))}, not {share!r}")
        narrow = min(128, width // 2) if self.embedding_width is None else self.embedding_width
        shape = {
            "groups": 1 if share == "all" else layers,  # how many blocks there are
            "share": "" if share in ("all", "none") else share,  # the sublayer that those have in common
            "embedding_width": check_count("embedding_width", narrow, 1),
        }
        tokenizer = Tokenizer.train(texts, vocab_size)
        return new_local_encoder(tokenizer, size, length, seed, families.ALBERT, **shape)

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["mlm"] = self.mlm_head(context, self.head)
        c = self.config
        share = c.share or ("all" if c.groups == 1 else "none")
        if self.share not in (None, share) or self.embedding_width not in (None, c.token_width):
            raise TinyctError("share and embedding_width describe a new model, and this one differs")
        self.heads["order"] = self.encoder.head("nsp", context.init)

    def sample(self, window: Window, rng: Random) -> Sample:
        is_swapped = int(rng.integers(2))
        a, b = window.pair(rng)
        if is_swapped:
            a, b = b, a
        tokens, segments = self.add_special_tokens(a, b)
        chosen = self.masker.spans(tokens, rng, ODDS)
        ids = self.masker.mask_tokens(tokens["id"], chosen, rng)
        targets = {"mlm": at(chosen, tokens["id"]), "order": self.at_cls(tokens, is_swapped)}
        return Sample(ids, segments, targets)

    def predict(self, batch: list[Sample]) -> Predictions:
        h = self.states(pack(batch))  # (T, C)
        return {"mlm": self.predict_task("mlm", h, batch), "order": self.predict_task("order", h, batch)}
