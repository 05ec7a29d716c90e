"""ELMo's body (Peters et al. 2018): a vector for each word from its letters, and LSTMs each way over those.

It stands where a Transformer would. Its tokens are common words whole, and any other word letter by letter;
its states are one for each word. Shapes: W words; each direction is P wide, and a state is C = 2P.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.basic import concatenate, logsumexp, relu
from tinyct.autograd.layers import embedding, normalize
from tinyct.autograd.lstm import lstm
from tinyct.autograd.noise import Noise
from tinyct.errors import TinyctError
from tinyct.models.pooling import Pooling
from tinyct.nn.batch import Batch, sequence_ids, token_positions
from tinyct.nn.config import Config
from tinyct.nn.dropouts import SITES_PER_LAYER
from tinyct.nn.layers import Embedding, Init, LayerNorm, Linear, drop
from tinyct.nn.module import Module
from tinyct.text.tokenizer import Tokenizer

OPEN, CLOSE, BLANK = 256, 257, 258  # letters are the bytes of UTF-8, and these
LONGEST = 48  # bytes that are read of a word
FILTERS = {1: 1, 2: 1, 3: 2, 4: 4, 5: 8, 6: 8, 7: 8}  # for each width, its share in 32 of the filters


class CharCNN(Embedding):
    """The character CNN (Kim et al. 2016): filters, each one's maximum over the word, and two highway layers.

    Maxima are nearly all positive, so they are normalised, or every word would start out much the same.
    """

    def __init__(self, c: Config, init: Init):
        super().__init__(BLANK + 1, c.char_dim, init)
        unit = max(c.width // 16, 1)
        self.filters = [
            Linear(width * c.char_dim, share * unit, init=init) for width, share in FILTERS.items()
        ]
        self.norm = LayerNorm(32 * unit)
        self.highways = [
            [Linear(32 * unit, 32 * unit, init=init) for _ in ("change", "gate")] for _ in range(2)
        ]
        self.project = Linear(32 * unit, c.width // 2, init=init)

    def forward(self, words: Any) -> Tensor:
        letters = Batch.pack([[OPEN, *word[:LONGEST], CLOSE] for word in words])
        rows = np.arange(len(letters.ids))[:, None] + np.arange(max(FILTERS))  # from each letter on
        inside = rows < letters.offsets[1:][sequence_ids(letters.offsets), None]
        windows = np.where(inside, letters.ids[np.where(inside, rows, 0)], BLANK)
        features = [
            layer(embedding(self.weight, ids=windows[:, :width]).reshape(len(rows), -1))
            for width, layer in zip(FILTERS, self.filters)
        ]
        x = self.norm(Pooling(("max",))([concatenate(*features, axis=1)], letters.offsets))
        for change, gate in self.highways:
            step = relu(change(x)) - x
            share = (gate(x) * 0.5 - 1).tanh() * 0.5 + 0.5  # sigmoid(gate - 2)
            x = x + step * share
        return self.project(x)


class LSTM(Module):
    def __init__(self, width: int, cells: int, init: Init):
        self.input = Linear(width, 4 * cells, init=init)
        self.weight = Tensor(init(4 * cells, width), True)
        self.projection = Tensor(init(width, cells), True)

    def forward(self, x: Tensor, offsets: np.ndarray, reverse: bool) -> Tensor:
        return lstm(self.input(x), self.weight, self.projection, offsets=offsets, reverse=reverse)


class Mix(Module):
    """ELMo's scalar mix computes scale * sum_j softmax(weights)_j * layer_j."""

    def __init__(self, count: int):
        self.weights = Tensor(np.zeros(count, np.float32), requires_grad=True)
        self.scale = Tensor(np.ones(1, np.float32), requires_grad=True)

    def forward(self, layers: list[Tensor]) -> Tensor:
        shares = (self.weights - logsumexp(self.weights)).exp() * self.scale
        total = layers[0] * shares[:1]
        for n in range(1, len(layers)):
            total = total + layers[n] * shares[n : n + 1]
        return total


class BiLM(Module):
    def __init__(self, c: Config, init: Init):
        if c.width % 2:
            raise TinyctError(f"ELMo's width is two directions, so it cannot be {c.width}")
        self.config = c
        P = c.width // 2
        self.tokens = CharCNN(c, init) if c.char_dim else Embedding(c.vocab_size, P, init)
        self.stacks = [
            [LSTM(P, c.intermediate_size, init) for _ in range(c.layers)] for _ in ("forward", "backward")
        ]
        self.mix = Mix(c.layers + 1)
        self.task = Linear(c.width, c.width, init=init)

    def spell(self, tokenizer: Tokenizer) -> None:
        pieces = tokenizer.tokens(range(tokenizer.vocab_size))
        self.unknown = tokenizer.unk_id or 0
        self.opens = np.array([not piece.startswith("##") for piece in pieces])
        self.spellings = np.array([p.removeprefix("##").encode(errors="replace") for p in pieces], object)

    def words(self, batch: Batch) -> tuple[Batch, np.ndarray]:
        """Return the batch by words, and each word's first token. A word of several tokens is unknown."""
        starts = np.flatnonzero(self.opens[batch.ids] | (token_positions(batch.offsets) == 0))
        ids = np.where(np.diff(starts, append=len(batch.ids)) > 1, self.unknown, batch.ids[starts])
        offsets = starts.searchsorted(batch.offsets)
        keys = None if batch.keys is None else batch.keys[starts]
        return Batch(ids, offsets, token_positions(offsets), np.zeros_like(ids), keys), starts

    def directions(self, batch: Batch) -> list[list[Tensor]]:
        """Return for each direction the word vectors and each layer's output, (W, P). The two never meet."""
        words, starts = self.words(batch)
        if self.config.char_dim:  # a word is read once, however often it occurs
            spelled = np.add.reduceat(self.spellings[batch.ids], starts)  # each word's bytes
            distinct: dict[bytes, int] = {}
            rows = [distinct.setdefault(word, len(distinct)) for word in spelled]
            x = embedding(self.tokens(distinct), ids=np.array(rows))
        else:
            x = self.tokens(words.ids)
        outputs = [[x], [x]]
        for direction, (stack, states) in enumerate(zip(self.stacks, outputs)):
            for depth, layer in enumerate(stack):
                noise = Noise.at(words.keys, SITES_PER_LAYER * depth + direction, self.config.dropout)
                y = layer(drop(states[-1], noise), words.offsets, reverse=direction == 1)
                states.append(y + states[-1] if depth else y)
        return outputs

    def layers(self, batch: Batch) -> list[Tensor]:
        """Return each layer's two directions side by side, normalised, as the layers' scales grow apart."""
        forward, backward = self.directions(batch)
        joined = (concatenate(f, b, axis=1) for f, b in zip(forward, backward))
        return [normalize(x) * self.config.width**0.5 for x in joined]

    def states(self, batch: Batch, dtype: Any = None) -> Iterator[Tensor]:
        """Yield each layer (W, C), and then their mix, in float32 whatever the `dtype`."""
        layers = self.layers(batch)
        yield from layers
        yield self.mix(layers)

    def forward(self, batch: Batch, dtype: Any = None) -> Tensor:
        """Return the states that a classifier pools. It trains the mix and one layer, and not the LSTMs."""
        with no_grad():
            layers = self.layers(batch)
        return relu(self.task(self.mix(layers)))
