"""BERT (Devlin et al. 2018, arXiv:1810.04805).

Hide 15% of the tokens of [CLS] A [SEP] B [SEP], and predict them from both sides. Also say, from [CLS],
whether B follows A or, as half the time, comes from another document.

    loss = CE(head(h_t), token_t) over the chosen t  +  CE(W tanh(W' h_CLS), B is from elsewhere)
"""

from dataclasses import dataclass

from tinyct.autograd import Tensor
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, at, pack, select
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window


@dataclass(eq=False)
class BERT(Pretraining):
    """Predict masked tokens, and whether one segment follows another; needs a corpus."""

    head: str = "gelu"
    whole_words: bool = False

    parts = 2

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.heads["mlm"] = self.mlm_head(context, self.head)
        self.heads["next"] = self.encoder.head("nsp", context.init)

    def sample(self, window: Window, rng: Random) -> Sample:
        a, b = window.pair(rng)
        is_elsewhere = int(rng.integers(2))
        if is_elsewhere:
            _, b = window.elsewhere(rng).pair(rng)
        tokens, segments = self.add_special_tokens(a, b)  # [CLS] A [SEP] B [SEP]

        choose = self.masker.whole_words if self.whole_words else self.masker.single_tokens
        chosen = choose(tokens, rng)  # (L,), true for 15%
        ids = self.masker.mask_tokens(tokens["id"], chosen, rng)  # 80% [MASK], 10% any token, 10% unchanged
        targets = {"mlm": at(chosen, tokens["id"]), "next": self.at_cls(tokens, is_elsewhere)}
        return Sample(ids, segments, targets, extra=tokens)

    def predict(self, batch: list[Sample]) -> Predictions:
        h = self.states(pack(batch))  # (T, C)
        return self.from_states(h, batch)

    def from_states(self, h: Tensor, batch: list[Sample]) -> Predictions:
        """Return each task's logits and answers. The loss is the sum of the two cross-entropies."""
        h_masked, originals = select("mlm", h, batch)  # (M, C) and (M,)
        h_cls, is_elsewhere = select("next", h, batch)  # (N, C) and (N,)
        return {
            "mlm": (self.heads["mlm"](h_masked, self.token_embeddings), originals),  # logits (M, V)
            "next": (self.heads["next"](h_cls), is_elsewhere),  # logits (N, 2)
        }
