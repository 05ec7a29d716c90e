"""ELMo (Peters et al. 2018, arXiv:1802.05365).

Two LSTM language models, one reading forwards and one backwards, share the words' vectors and the softmax.
A later task, such as `classify`, learns its own mix of their layers: see models/architectures/elmo.py.

    loss = -mean_t log p(word_t | the words before) - mean_t log p(word_t | the words after)
"""

from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinyct.autograd.layers import embedding
from tinyct.autograd.noise import Noise
from tinyct.models.checkpoints.families import BILM, ELMO
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import Batch
from tinyct.nn.dropouts import HEAD_SITE
from tinyct.nn.layers import drop
from tinyct.objectives.base import Context, Description
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, pack
from tinyct.objectives.words.base import word_tokenizer
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.windows import Window


@dataclass(eq=False)
class ELMo(Pretraining):
    """Predict each word from those before it and from those after it, with LSTMs; needs a corpus."""

    mask_rate: float = field(default=0.5, init=False)  # nothing is masked
    characters: bool = True  # or else a word's vector is looked up

    kinds = (BILM,)

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        tokenizer = word_tokenizer(texts, vocab_size, least=1, lowercase=False, spelled=True)
        char_dim = 16 if self.characters else 0
        encoder = new_encoder(tokenizer, size, max(length, 2048), seed, ELMO, char_dim=char_dim)
        for name, p in encoder.transformer.named_parameters():
            if p.data.ndim == 2:  # the LSTMs have no norms, so a layer starts out keeping its input's scale
                p.data *= 50 if name == "tokens.weight" else 50 / p.shape[1] ** 0.5
            elif name.endswith("input.bias"):
                np.split(p.data, 4)[1][:] = 1  # the forget gate starts open
        return encoder

    def default_lr(self, scratch: bool) -> float:
        return (0.64 if scratch else 0.128) / self.config.width

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.model: Any = self.encoder.transformer
        softmax = self.init_bias(self.encoder.head("words", context.init))
        self.heads["forward"] = self.heads["backward"] = softmax

    def counts(self) -> np.ndarray:
        words = (self.model.words(Batch.pack([part["id"]]))[0].ids for _, part in self.corpus.parts())
        return np.sum([np.bincount(ids, minlength=len(self.corpus.counts)) for ids in words], axis=0)

    def sample(self, window: Window, rng: Random) -> Sample:
        tokens, segments = self.add_special_tokens(window.tokens)
        return Sample(tokens["id"], segments, {})

    def predict(self, batch: list[Sample]) -> Predictions:
        tokens = pack(batch)
        words, _ = self.model.words(tokens)
        forward, backward = (layers[-1] for layers in self.model.directions(tokens))  # the top LSTMs, (W, P)
        forward = drop(forward, Noise.at(words.keys, HEAD_SITE, self.config.dropout))
        backward = drop(backward, Noise.at(words.keys, HEAD_SITE + 1, self.config.dropout))
        later = np.flatnonzero(words.positions)  # each word that has one before it
        earlier = later - 1
        softmax = self.heads["forward"]
        return {
            "forward": (softmax(embedding(forward, ids=earlier), None), words.ids[later]),
            "backward": (softmax(embedding(backward, ids=later), None), words.ids[earlier]),
        }

    def describe(self, item: Sample) -> Description:
        yield from super().describe(item)
        words, _ = self.model.words(pack([item]))
        yield "predict forward", self.spell(words.ids[1:])
        yield "predict backward", self.spell(words.ids[-2::-1])
