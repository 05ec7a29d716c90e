"""Better search on one's own data, after Dense Passage Retrieval (Karpukhin et al. 2020, arXiv:2004.04906).

Each query must pick its document from all of the batch's: the other queries' positives, and hard negatives.

    loss = mean_i -log softmax_j(cos(q_i, d_j) / t)[i]

Negatives that the data lacks are mined (mining.py). Queries that it lacks are made up (data/made_up.py), and
then the corpus's topics shape a last layer (topics.py). A reranker may say how good each document is.
"""

import math
import warnings
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.layers import cross_entropy, normalize
from tinyct.autograd.noise import fold
from tinyct.data.queries import Query
from tinyct.errors import TinyctError, TinyctWarning, check_count
from tinyct.losses.distillation import distillation
from tinyct.losses.pairs import above_zero
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.pooling import Dense, Normalize
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.batch import Batch, offsets_of
from tinyct.nn.layers import Linear
from tinyct.objectives.base import Context, Defaults, View
from tinyct.objectives.mining import HardNegatives
from tinyct.objectives.recipe import Recipe
from tinyct.objectives.topics import topic_layer

MINED_FROM = 20_000  # documents, besides the queries' own
TOPIC_DOCUMENTS = 500, 2000  # the least that topics are worth fitting to, and the most that are used
CHUNK_TOKENS = 8000
TEACHER_TEMPERATURE = 2  # a reranker is very sure of itself, and its doubts are what teach
NEVER = -1e4  # a score whose probability is 0


class Search(NamedTuple):
    """A query, prepared."""

    views: tuple[View, ...]  # its text, a positive, and its negatives; a document's source is its number
    relevant: tuple[int, ...]  # all its positives
    teacher: np.ndarray | None = None  # the reranker's logit for each of those documents


@dataclass(eq=False)
class Retrieval(Recipe):
    """Better search on your data; needs queries with their documents, or documents alone."""

    temperature: float = 0.05
    negatives: int = 3  # for each given query, in a step
    made_up: bool | None = None  # whether documents supply queries; by default, if few are given
    topics: float | None = None  # their weight: 2 if most queries are made up, and otherwise 0
    teacher: str | None = None  # a cross-encoder's name or folder
    encoder_dropout: bool = False

    layouts = ("pair", "triplet", "scored pair", "text")
    defaults = Defaults(batch_size=32, max_length=512, lr=1e-4)

    def setup(self, context: Context) -> None:
        check_count("negatives", self.negatives, 0)
        if (self.topics or 0) < 0:
            raise TinyctError(f"topics is a weight of at least 0, not {self.topics}")
        self.documents: list[str] = context.corpus
        super().setup(context)
        self.reranker = None
        if self.teacher is not None:
            self.reranker = CrossEncoder.load(self.teacher, device=self.encoder.device)
            self.reranker.check_ranks()

        self.topic_weight = self.topics
        if self.topics is None:
            is_made_up = 2 * sum(bool(query.passage) for query in context.examples) > len(context.examples)
            self.topic_weight = 2.0 * (is_made_up and len(self.documents) >= TOPIC_DOCUMENTS[0])
        self.is_nested = bool(context.widths)
        self.layer = last_layer(self.encoder) if self.topic_weight or self.is_nested else None

        # What the starting model finds in the corpus. Tensors, so that a resumed run has them too.
        self.hard = HardNegatives(context.examples, self.negatives)
        self.stretch = Tensor(np.eye(self.encoder.full_width(), dtype=np.float32))
        self.is_surveyed = Tensor(np.zeros(1, np.int64))

    def defaults_for(self, context: Context) -> Defaults:
        """A few queries are seen up to four times. The longer a run, the lower its learning rate."""
        count = len(context.examples)
        epochs = min(math.ceil(1500 / count), 4)
        lr = self.defaults.lr * float(np.clip(math.sqrt(1600 / (count * epochs)), 0.2, 1))
        sizes = [self.token_count(query) for query in context.examples[:: math.ceil(count / 200)]]
        return self.defaults._replace(
            epochs=epochs, lr=lr, chunk_size=math.ceil(CHUNK_TOKENS / np.mean(sizes))
        )

    def token_count(self, query: Query) -> int:
        """Roughly, with its documents."""
        texts = [query.text, query.passage or self.documents[query.positives[0]]]
        own, document = (len(self.encoder.tokenizer.encode(text, self.tokenize.max_length)) for text in texts)
        return 1 + own + document * (1 if query.passage else 1 + self.negatives)

    # Before the first step, the starting model reads the corpus.

    def before_epoch(self, examples: Iterable[Query]) -> None:
        if not self.is_surveyed.item():
            self.survey([query for query in examples if query in self.hard.row])
        self.is_surveyed.data[0] = 1

    def survey(self, lacking: list[Query]) -> None:
        """`lacking` are the queries that negatives are mined for."""
        if not lacking and self.layer is None:
            return
        shuffled = np.random.default_rng(0).permutation(len(self.documents)).tolist()
        sample = [n for n in shuffled if self.documents[n]][: MINED_FROM if lacking else TOPIC_DOCUMENTS[1]]
        rows = list(dict.fromkeys([*sample, *(n for query in lacking for n in query.positives)]))
        encoder = self.encoder.truncated(self.encoder.full_width())
        x = self.vectors(encoder, [self.documents[n] for n in rows], self.role_prompts[1])  # (N, D)
        if lacking:
            queries = self.vectors(encoder, [query.text for query in lacking], self.role_prompts[0])
            self.hard.mine(lacking, queries, rows, x)

        x = x[: TOPIC_DOCUMENTS[1]]
        if self.is_nested:
            # Turn the space so that its first axes are the principal ones. That changes no cosine.
            axes = np.linalg.eigh(x.T @ x)[1][:, ::-1]
            self.follow_with(backend.to_device(np.ascontiguousarray(axes.T), self.encoder.device))
            x = x @ axes
        if self.topic_weight:
            tokens = [self.encoder.tokenizer.encode(self.documents[n], 512) for n in rows[: len(x)]]
            stretch = topic_layer(x, tokens, self.topic_weight).astype(np.float32)
            self.stretch.data = backend.to_device(stretch, self.encoder.device)

    # A step.

    def prepare(self, examples: Sequence[Query], keys: np.ndarray) -> list[Search]:
        batch = []
        pairs = []
        for query, key in zip(examples, keys):
            rng = np.random.default_rng(key)
            negatives = rng.permutation(self.hard.of(query))[: self.negatives].tolist()
            numbers = [int(rng.choice(query.positives)), *negatives]
            texts = [query.passage] if query.passage else [self.documents[n] for n in numbers]
            view_keys = fold(key, np.arange(1 + len(texts))).tolist()
            views = [self.view(query.text, 0, view_keys[0], query.text)]
            views += [
                self.view(text, 1, own_key, n) for text, own_key, n in zip(texts, view_keys[1:], numbers)
            ]
            batch.append(Search(tuple(views), query.positives))
            pairs += [(query.text, text) for text in texts]
        if self.reranker is None:
            return batch
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TinyctWarning)  # or it would report its cut texts at every step
            logits = self.reranker.logits(pairs)
        ends = np.cumsum([len(search.views) - 1 for search in batch])
        return [search._replace(teacher=own) for search, own in zip(batch, np.split(logits, ends))]

    def view(self, text: str, role: int, key: int, source: int | str) -> View:
        prompt, prompt_length = self.role_prompts[role]
        return View(self.tokenize(prompt + text), key, source, prompt_length)

    def embed(self, batch: list[Search]) -> tuple[Tensor, ...]:
        """The queries (N, D), and their documents (M, D), each query's together."""
        views = [search.views[0] for search in batch] + documents_of(batch)
        keys = [view.key for view in views] if self.encoder_dropout else None
        tokens = Batch.pack([view.ids for view in views], keys)
        h = self.encoder.embed(tokens, np.array([view.prompt_length for view in views]))
        return h[: len(batch)], h[len(batch) :]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Search]) -> Tensor:
        queries, documents = map(normalize, embeddings)
        scores = queries @ documents.T / above_zero("temperature", self.temperature)  # (N, M)
        starts = offsets_of([search.views[1:] for search in batch])  # of each query's documents
        targets = starts[:-1]

        # A query's other positives, and copies of this one, are no negatives for it.
        numbers = np.array([view.source for view in documents_of(batch)])
        left_out = np.stack([np.isin(numbers, search.relevant) for search in batch])
        left_out[np.arange(len(batch)), targets] = False
        scores = scores + NEVER * left_out
        loss = cross_entropy(scores, targets=targets)
        if self.reranker is None:
            return loss

        taught = np.full(scores.shape, NEVER)
        for n, search in enumerate(batch):
            taught[n, starts[n] : starts[n + 1]] = search.teacher
        softened = backend.to_device(taught.astype(scores.dtype) / TEACHER_TEMPERATURE, self.encoder.device)
        return (loss + distillation(scores, Tensor(softened))) / 2

    def finish(self) -> None:
        super().finish()
        if self.layer is not None:
            self.follow_with(self.stretch.data)
            self.layer.weight.requires_grad = True

    def follow_with(self, matrix: backend.Array) -> None:
        """Make the last layer apply this matrix too."""
        assert self.layer is not None
        self.layer.weight.data = matrix @ self.layer.weight.data

    def evaluator_name(self) -> str:
        return "retrieval"


def documents_of(batch: list[Search]) -> list[View]:
    return [view for search in batch for view in search.views[1:]]


def last_layer(encoder: TextEncoder) -> Linear:
    """A plain matrix that the vector passes last, but for its scaling to unit length. It is not trained.

    Unless the model ends with one, it gets the identity.
    """
    layers = encoder.layers
    end = len(layers) - (bool(layers) and isinstance(layers[-1], Normalize))
    last = layers[end - 1] if end else None
    if not (isinstance(last, Dense) and last.activation == "Identity" and last.linear.bias is None):
        width = encoder.full_width()
        last = Dense(Linear(width, width, False, lambda *_: np.eye(width, dtype=np.float32)), "Identity")
        layers.insert(end, last.to(encoder.device))
    last.linear.weight.requires_grad = False
    return last.linear
