"""ELECTRA (Clark et al. 2020, arXiv:2003.10555).

A small masked language model, the generator, fills in 15% of the tokens with guesses. The model that is kept
says of every token whether it was replaced, and so learns from all of them, not from 15%.

    loss = CE(generator's masked tokens)  +  50 * mean_t BCE(D_t, token t is not the original)
"""

from dataclasses import dataclass, replace

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, widen
from tinyct.autograd.noise import fold
from tinyct.backend import array_module, to_host
from tinyct.errors import TinyctError
from tinyct.models import families
from tinyct.models.heads import MaskedHead
from tinyct.nn.batch import Batch
from tinyct.nn.transformer import Transformer
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining import BESIDE, Predictions, Pretraining, Sample, at, gather, pack
from tinyct.text.masking import Random
from tinyct.text.windows import Window


@dataclass(eq=False)
class ELECTRA(Pretraining):
    """Spot the tokens that a small generator has replaced; needs a corpus."""

    generator_size: float = 0.25  # its width, as a share of the model's

    family = families.ELECTRA
    weights = {"replaced": 50}

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not 0 < self.generator_size <= 1:
            raise TinyctError(f"generator_size is above 0 and at most 1, not {self.generator_size}")
        c, model = self.config, self.encoder.transformer
        heads, hidden = (max(round(n * self.generator_size), 1) for n in (c.heads, c.intermediate_size))
        width = 2 * heads * max(round(c.width * self.generator_size / heads / 2), 1)
        small = replace(
            c,
            width=width,
            heads=heads,
            intermediate_size=hidden,
            head_size=0,
            embedding_width=c.token_width,
            tied=True,
        )
        self.generator = Transformer(small, context.init)
        vars(self.generator).update(tokens=model.tokens, positions=model.positions, segments=model.segments)
        self.heads |= {
            "mlm": self.init_bias(MaskedHead(small, context.init, "gelu")),
            "replaced": self.encoder.head("discriminator", context.init),
        }

    def sample(self, window: Window, rng: Random) -> Sample:
        tokens, segments = self.add_special_tokens(window.tokens)
        chosen = self.masker.single_tokens(tokens, rng)
        ids = np.where(chosen & (rng.random(len(tokens)) < 0.85), self.masker.mask_id, tokens["id"])
        return Sample(ids, segments, {"mlm": at(chosen, tokens["id"])}, more=rng.random(chosen.sum()))

    def corrupt(self, batch: list[Sample]) -> tuple[Predictions, Batch, np.ndarray]:
        """The generator's predictions; the batch with its guesses in; and (T,), 1 where a token differs."""
        packed = pack(batch)
        keys = None if packed.keys is None else fold(packed.keys, BESIDE)  # the generator's own dropout
        predictions = self.read(self.generator(packed._replace(keys=keys), self.encoder.dtype), packed, batch)
        ids, replaced = packed.ids.copy(), np.zeros_like(packed.ids)
        if predictions:
            rows, originals = gather(batch, packed.offsets)["mlm"]
            ids[rows] = draw(predictions["mlm"][0], np.concatenate([sample.more for sample in batch]))
            replaced[rows] = ids[rows] != originals  # a right guess counts as the original
        return predictions, packed._replace(ids=ids), replaced

    def predict(self, batch: list[Sample]) -> Predictions:
        predictions, corrupted, replaced = self.corrupt(batch)
        d = self.heads["replaced"](self.run(corrupted, batch))
        logits = concatenate(d * 0, d, axis=1)  # the softmax of [0, d] is the sigmoid of d
        return predictions | {"replaced": (logits, replaced)}


def draw(logits: Tensor, uniform: np.ndarray) -> np.ndarray:
    """A token from each row's softmax. No gradient goes through it: the generator is no adversary."""
    x, xp = widen(logits).data, array_module(logits.data)
    running = xp.exp(x - x.max(axis=1, keepdims=True)).cumsum(axis=1)
    marks = running[:, -1:] * xp.asarray(uniform[:, None], dtype=x.dtype)
    return to_host((running[:, :-1] < marks).sum(axis=1))
