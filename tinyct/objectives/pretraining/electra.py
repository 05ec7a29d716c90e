"""ELECTRA (Clark et al. 2020, arXiv:2003.10555).

A small masked language model, the generator, fills in 15% of the tokens with guesses. The model that is kept
says of every token whether it was replaced, and so learns from all of them, not from 15%.

    loss = CE(generator's masked tokens)  +  50 * mean_t BCE(D_t, token t is not the original)
"""

from dataclasses import dataclass, replace

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, widen
from tinyct.autograd.layers import embedding
from tinyct.autograd.noise import fold
from tinyct.backend import array_module, to_host
from tinyct.errors import TinyctError
from tinyct.models.checkpoints import families
from tinyct.models.heads import MaskedHead
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.local_attention_init import start_local
from tinyct.nn.transformer import Transformer
from tinyct.objectives.base import Context, Description
from tinyct.objectives.pretraining.base import BESIDE, Predictions, Pretraining, Sample, at, pack, targets_of
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window


@dataclass(eq=False)
class ELECTRA(Pretraining):
    """Spot the tokens that a small generator has replaced; needs a corpus."""

    generator_size: float = 0.25  # its width, as a share of the model's

    family = families.ELECTRA

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not 0 < self.generator_size <= 1:
            raise TinyctError(f"generator_size is above 0 and at most 1, not {self.generator_size}")
        model = self.encoder.transformer
        self.generator = Transformer(narrower(self.config, self.generator_size), context.init)
        start_local(self.generator)
        self.generator.tokens = model.tokens  # the two share their embeddings
        self.generator.positions = model.positions
        self.generator.segments = model.segments
        self.heads["mlm"] = self.init_bias(MaskedHead(self.generator.config, context.init, "gelu"))
        self.heads["replaced"] = self.encoder.head("discriminator", context.init)
        self.weights["replaced"] = 50

    def sample(self, window: Window, rng: Random) -> Sample:
        tokens, segments = self.add_special_tokens(window.tokens)
        chosen = self.masker.single_tokens(tokens, rng)
        masked = chosen & (rng.random(len(tokens)) < 0.85)
        ids = np.where(masked, self.masker.mask_id, tokens["id"])
        uniform = rng.random(chosen.sum())  # for drawing the generator's guesses
        return Sample(ids, segments, {"mlm": at(chosen, tokens["id"])}, extra=uniform)

    def predict(self, batch: list[Sample]) -> Predictions:
        predictions, corrupted, replaced = self.corrupt(batch)
        d = self.heads["replaced"](self.states(corrupted))  # (T, 1)
        logits = concatenate(d * 0, d, axis=1)  # the softmax of [0, d] is the sigmoid of d
        return predictions | {"replaced": (logits, replaced)}

    def corrupt(self, batch: list[Sample]) -> tuple[Predictions, Batch, np.ndarray]:
        """Return the generator's predictions, the batch with its guesses in, and (T,), 1 at each change."""
        tokens = pack(batch)
        rows, originals = targets_of("mlm", batch)
        keys = None if tokens.keys is None else fold(tokens.keys, BESIDE)  # the generator's own dropout
        h = self.generator(tokens._replace(keys=keys), self.encoder.dtype)
        logits = self.heads["mlm"](embedding(h, ids=rows), self.token_embeddings)  # (M, V)

        ids = tokens.ids.copy()
        ids[rows] = draw(logits, np.concatenate([sample.extra for sample in batch]))
        replaced = np.zeros_like(ids)
        replaced[rows] = ids[rows] != originals  # a right guess counts as the original
        return {"mlm": (logits, originals)}, tokens._replace(ids=ids), replaced

    def describe(self, item: Sample) -> Description:
        yield from super().describe(item)
        _, packed, replaced = self.corrupt([item])
        yield "after the generator", self.spell(packed.ids)
        yield "predict replaced", " ".join(map(str, replaced))


def narrower(c: Config, share: float) -> Config:
    """Return the generator's config: as deep, with the same embeddings, and with an even head size."""
    heads = max(round(c.heads * share), 1)
    head_size = 2 * max(round(c.width * share / heads / 2), 1)
    return replace(
        c,
        width=heads * head_size,
        heads=heads,
        head_size=0,
        intermediate_size=max(round(c.intermediate_size * share), 1),
        embedding_width=c.token_width,
        tied=True,
    )


def draw(logits: Tensor, uniform: np.ndarray) -> np.ndarray:
    """Draw a token from each row's softmax. No gradient goes through it: the generator is no adversary."""
    xp = array_module(logits.data)
    x = widen(logits).data
    running = xp.exp(x - x.max(axis=1, keepdims=True)).cumsum(axis=1)
    marks = running[:, -1:] * xp.asarray(uniform[:, None], dtype=x.dtype)
    return to_host((running[:, :-1] < marks).sum(axis=1))
