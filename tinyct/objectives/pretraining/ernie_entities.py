"""ERNIE with entities (Zhang et al. 2019, arXiv:1905.07129).

Each mention of an entity brings that entity's vector from a knowledge graph, and the upper layers fuse it
into the tokens: see models/architectures/ernie_entities.py.
Some entities are hidden or swapped, and the mention must pick the right one out of the batch's.

    loss = BERT's  +  CE(W h_mention . entity vectors, entity)
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd.basic import widen
from tinyct.errors import TinyctError, warn
from tinyct.io.storage.word2vec import read_vectors
from tinyct.io.tables.source import Source
from tinyct.models.architectures.ernie_entities import Entities, GivenEntities
from tinyct.nn.batch import join
from tinyct.nn.layers import Linear
from tinyct.objectives.base import Context
from tinyct.objectives.pretraining.base import Predictions, Sample, pack, select
from tinyct.objectives.pretraining.bert import BERT
from tinyct.text.pretraining.annotations import BEGINS, name_hash
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Window

WIDTH = 100  # of the vectors of entities that are derived
MOST = 100_000  # of those
REACH = 8  # tokens to each side of a mention


@dataclass(eq=False)
class ERNIEEntities(BERT):
    """BERT, with entities' vectors fused into its upper layers; needs a corpus, takes spans and vectors."""

    vectors: str | None = None  # a file in word2vec's text format

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not self.corpus.has_entities:
            warn("no entity spans were given, so runs of capitalised words stand in")
        names, vectors = self.table()
        E = vectors.shape[1]
        new = Entities(self.config, context.init, E, plain_last_layer=True)
        stored = self.encoder.heads.get("entities")
        if stored is not None and stored.options["width"] == E:
            new.fusions = stored.fusions
        self.entities = self.encoder.heads["entities"] = new
        self.entities.names = names
        self.entities.vectors = vectors
        self.heads["entity"] = Linear(self.config.width, E, init=context.init)

    def table(self) -> tuple[np.ndarray, np.ndarray]:
        """Return the entities' names and vectors: the user's, or else the model's, or else from the text."""
        if self.vectors:
            return given_entities(self.vectors, self.corpus)
        if stored := self.encoder.heads.get("entities"):
            return stored.names, stored.vectors
        names = commonest_names(self.corpus)
        return names, from_contexts(names, self.corpus)

    def sample(self, window: Window, rng: Random) -> Sample:
        sample = super().sample(window, rng)
        rows, entities, _ = self.entities.find(sample.extra)
        sample.targets["entity"] = rows, entities
        draws = rng.random(len(rows))
        others = rng.integers(len(self.entities.names), size=len(rows))
        given = np.where(draws < 0.05, others, entities)  # 5% are swapped
        shown = draws < 0.85  # and 15% hidden
        return sample._replace(extra=GivenEntities(rows[shown], given[shown]))

    def prepare(self, examples: Sequence[Window], keys: np.ndarray) -> list[Sample]:
        batch = super().prepare(examples, keys)
        candidates = np.unique(join([sample.targets["entity"][1] for sample in batch]))
        return [sample._replace(extra=sample.extra._replace(candidates=candidates)) for sample in batch]

    def predict(self, batch: list[Sample]) -> Predictions:
        given = [sample.extra for sample in batch]
        *_, h = self.entities.states(self.encoder.transformer, pack(batch), given, self.encoder.dtype)
        h_mentions, entities = select("entity", h, batch)
        candidates = given[0].candidates
        predicted = widen(self.heads["entity"](h_mentions))  # (mentions, E)
        logits = predicted @ self.entities.look_up(candidates).T  # (mentions, candidates)
        return self.from_states(h, batch) | {"entity": (logits, candidates.searchsorted(entities))}

    def describe_task(self, task: str, rows: Any, answers: Any) -> tuple[str, str]:
        if task != "entity":
            return super().describe_task(task, rows, answers)
        return "predict entity", ", ".join(f"which one is named at {row}" for row in rows) or "none is named"


def given_entities(path: str, corpus: Corpus) -> tuple[np.ndarray, np.ndarray]:
    """Read the user's entities, and return the sorted hashes of their names, and their vectors."""
    names, vectors = read_vectors(Source(path))
    hashes, first = np.unique(np.array([name_hash(name) for name in names], np.uint64), return_index=True)
    known, mentions = np.sum([(np.isin(each, hashes).sum(), len(each)) for each in _mentions(corpus)], axis=0)
    if not known:
        raise TinyctError(f"{path} has a vector for none of the {mentions:,} entities that the text mentions")
    if known < mentions:
        warn(f"{path} has no vector for {mentions - known:,} of {mentions:,} mentions, which are plain text")
    return hashes, vectors[first]


def commonest_names(corpus: Corpus) -> np.ndarray:
    """Return the commonest names' hashes, sorted. A dummy is among them, so the table is never empty."""
    hashes, counts = np.unique(np.concatenate([*_mentions(corpus)]), return_counts=True)
    instead = (
        "each is made from the words around its mentions" if len(counts) else "there are no names either"
    )
    warn(f"no entity vectors were given (--set vectors=FILE): {instead}")
    return np.union1d(hashes[np.argsort(-counts, kind="stable")[:MOST]], np.zeros(1, np.uint64))


def from_contexts(names: np.ndarray, corpus: Corpus) -> np.ndarray:
    """Random indexing (Kanerva et al. 2000): a name's vector sums a random one for each token near it.

    So names that keep the same company get similar vectors. A rare token counts for more.
    """
    rarity = np.log(corpus.counts.sum() / corpus.counts.clip(1))  # (V,)
    of_tokens = np.random.default_rng(0).standard_normal((len(rarity), WIDTH)) * rarity[:, None]
    sums = np.zeros((len(names), WIDTH))
    for _, tokens in corpus.parts():
        rows = np.flatnonzero((tokens["entity"] == BEGINS) & np.isin(tokens["name"], names))
        entities = names.searchsorted(tokens["name"][rows])
        for distance in range(-REACH, REACH + 1):
            near = tokens["id"].take(rows + distance, mode="clip")
            np.add.at(sums, entities, of_tokens[near])
    return (sums / sums.std(axis=1, keepdims=True).clip(1e-6)).astype(np.float32)


def _mentions(corpus: Corpus) -> Iterator[np.ndarray]:
    return (part["name"][part["entity"] == BEGINS] for _, part in corpus.parts())
