"""ERNIE with entities (Zhang et al. 2019, arXiv:1905.07129).

Each mention of an entity brings that entity's vector from a knowledge graph. In the upper half of the
layers the entities attend to each other, and meet their tokens w in the feed-forward layer:

    h = GELU(W_t w + W_e e + b);   w' = LN(w + U_t h);   e' = LN(e + U_e h)

With e = 0 that is BERT's own feed-forward layer, so the saved model is a plain one. Some entities are hidden
or swapped, and the mention must pick the right one out of the batch's.

    loss = BERT's  +  CE(W h_mention . entity vectors, entity)
"""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import cast, widen
from tinyct.autograd.layers import embedding, sum_by
from tinyct.backend import to_device
from tinyct.errors import TinyctError, warn
from tinyct.io.source import Source
from tinyct.io.word_vectors import read_vectors
from tinyct.nn.attention import Attention, AttentionMask
from tinyct.nn.batch import join, offsets_of
from tinyct.nn.block import Block
from tinyct.nn.config import Config
from tinyct.nn.dropouts import Dropouts
from tinyct.nn.layers import ACTIVATIONS, Init, LayerNorm, Linear, drop
from tinyct.nn.module import Module
from tinyct.objectives.base import Context
from tinyct.objectives.bert import BERT
from tinyct.objectives.pretraining import Predictions, Sample, pack, select
from tinyct.text.corpus import Corpus
from tinyct.text.marks import BEGINS, name_hash
from tinyct.text.masking import Random
from tinyct.text.windows import Window

HEADS = 4
WIDTH = 100  # of the vectors of entities that are derived
MOST = 100_000  # of those


class GivenEntities(NamedTuple):
    """Of a sample, on the host."""

    rows: np.ndarray  # of the tokens that are given an entity
    entities: np.ndarray
    candidates: np.ndarray | None = None  # the whole batch's, however it is split


class Mentions(NamedTuple):
    """Of a packed batch: M tokens are given an entity."""

    rows: np.ndarray  # (M,) those tokens
    mask: AttentionMask  # an entity attends to those of its own sequence


class Fusion(Module):
    """The entities' half of a layer. The tokens' half is a plain Block, whose parts it calls."""

    def __init__(self, width: int, intermediate_size: int, init: Init):
        shape = Config(0, width, heads=HEADS, head_size=math.ceil(width / HEADS))
        self.attention = Attention(shape, init)
        self.attention_norm = LayerNorm(width)
        self.up = Linear(width, intermediate_size, bias=False, init=init)  # W_e
        self.down = Linear(intermediate_size, width, init=init)  # U_e
        self.mlp_norm = LayerNorm(width)

    def forward(
        self, block: Block, w: Tensor, mask: AttentionMask, dropouts: Dropouts, e: Tensor, mentions: Mentions
    ) -> tuple[Tensor, Tensor]:
        """Tokens w (T, C) and entities e (M, E) -> w' and e'."""
        x = block.pre(block.attention_norm, w)
        x = block.attention(x, x, mask, dropouts.attention_probs)
        w = block.add(block.attention_norm, w, x, dropouts.attention_output)
        e = self.attention_norm(self.attention(e, e, mentions.mask), residual=e)

        mlp = block.mlp
        activated = mlp.up if mlp.gate is None else mlp.gate  # W_t
        from_entities = cast(sum_by(self.up(e), ids=mentions.rows, count=len(w)), dtype=w.dtype)  # (T, F)
        x = block.pre(block.mlp_norm, w)
        h = ACTIVATIONS[mlp.activation](activated(x, bias=False) + from_entities, activated.bias)
        if mlp.gate is not None:
            h = h * mlp.up(x)
        h = drop(h, dropouts.mlp_hidden)

        w = block.add(block.mlp_norm, w, mlp.down(h), dropouts.mlp_output)
        e = self.mlp_norm(self.down(widen(embedding(h, ids=mentions.rows))), residual=e)
        return w, e


@dataclass(eq=False)
class ERNIEEntities(BERT):
    """BERT, with entities' vectors fused into its upper layers; needs a corpus, takes spans and vectors."""

    vectors: str | None = None  # a file in word2vec's text format

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not self.corpus.has_entities:
            warn("no entity spans were given, so runs of capitalised words stand in")
        if self.vectors:
            self.names, self.table = given_entities(self.vectors, self.corpus)
        else:
            self.names, self.table = derived_entities(self.corpus)
        c = self.config
        E = self.table.shape[1]
        self.fusions = [Fusion(E, c.intermediate_size, context.init) for _ in range(c.layers // 2, c.layers)]
        self.heads["entity"] = Linear(c.width, E, init=context.init)

    def sample(self, window: Window, rng: Random) -> Sample:
        sample = super().sample(window, rng)
        tokens = sample.extra
        rows = np.flatnonzero(tokens["entity"] == BEGINS)
        entities = self.names.searchsorted(tokens["name"][rows]).clip(max=len(self.names) - 1)
        known = self.names[entities] == tokens["name"][rows]
        rows = rows[known]
        entities = entities[known]
        sample.targets["entity"] = rows, entities
        draws = rng.random(len(rows))
        others = rng.integers(len(self.names), size=len(rows))
        given = np.where(draws < 0.05, others, entities)  # 5% are swapped
        shown = draws < 0.85  # and 15% hidden
        return sample._replace(extra=GivenEntities(rows[shown], given[shown]))

    def prepare(self, examples: Sequence[Window], keys: np.ndarray) -> list[Sample]:
        batch = super().prepare(examples, keys)
        candidates = np.unique(join([sample.targets["entity"][1] for sample in batch]))
        return [sample._replace(extra=sample.extra._replace(candidates=candidates)) for sample in batch]

    def predict(self, batch: list[Sample]) -> Predictions:
        h = self.fused_states(batch)  # (T, C)
        h_mentions, entities = select("entity", h, batch)
        candidates = batch[0].extra.candidates
        predicted = widen(self.heads["entity"](h_mentions))  # (mentions, E)
        logits = predicted @ self.look_up(candidates).T  # (mentions, candidates)
        return self.from_states(h, batch) | {"entity": (logits, candidates.searchsorted(entities))}

    def look_up(self, entities: np.ndarray) -> Tensor:
        """The vectors are frozen, and stay on the host until they are needed."""
        vectors = self.table[entities].astype(self.heads["entity"].weight.dtype)
        return Tensor(to_device(vectors, self.encoder.device))

    def fused_states(self, batch: list[Sample]) -> Tensor:
        """The Transformer's own loop, with a Fusion in each layer of the upper half. (T, C)."""
        tokens = pack(batch)
        rows = [offset + sample.extra.rows for sample, offset in zip(batch, tokens.offsets)]
        mentions = Mentions(join(rows), AttentionMask(offsets_of(rows)))
        e = self.look_up(join([sample.extra.entities for sample in batch]))  # (M, E)

        model = self.encoder.transformer
        tokens = model.ranked(tokens)
        w = model.embed(tokens, self.encoder.dtype)  # (T, C)
        lower = self.config.layers // 2
        for n, (block, mask) in enumerate(zip(model.layers(), model.masks(tokens, tokens))):
            dropouts = Dropouts.at(n + 1, self.config, tokens.keys)
            if n < lower or len(e) == 0:
                w = block(w, mask, dropouts)
            else:
                w, e = self.fusions[n - lower](block, w, mask, dropouts, e, mentions)
        return model.finish(w, tokens)


def given_entities(path: str, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """The hashes of their names, sorted, and their vectors."""
    names, vectors = read_vectors(Source(path))
    hashes, first = np.unique(np.array([*map(name_hash, names)], np.uint64), return_index=True)
    known, mentions = np.sum([(np.isin(each, hashes).sum(), len(each)) for each in _mentions(corpus)], axis=0)
    if not known:
        raise TinyctError(f"{path} has a vector for none of the {mentions:,} entities that the text mentions")
    if known < mentions:
        warn(f"{path} has no vector for {mentions - known:,} of {mentions:,} mentions, which are plain text")
    return hashes, vectors[first]


def derived_entities(corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """The commonest names, with random vectors."""
    hashes, counts = np.unique(next(_mentions(corpus)), return_counts=True)
    hashes = np.union1d(hashes[np.argsort(-counts, kind="stable")[:MOST]], np.zeros(1, np.uint64))
    instead = (
        "random ones stand in, which only tell names apart" if len(counts) else "there are no names either"
    )
    warn(f"no entity vectors were given (--set vectors=FILE): {instead}")
    return hashes, np.random.default_rng(0).standard_normal((len(hashes), WIDTH), np.float32)


def _mentions(corpus: Corpus) -> Iterator[np.ndarray]:
    return (part["name"][part["entity"] == BEGINS] for _, part in corpus.parts())
