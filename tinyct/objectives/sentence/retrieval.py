"""Better search on one's own data, after Dense Passage Retrieval (Karpukhin et al. 2020, arXiv:2004.04906).

Each query must pick its document from all of the batch's: the other queries' positives, and hard negatives.

    loss = mean_i -log softmax_j(cos(q_i, d_j) / t)[i]

If documents have grades, a query's worse documents are negatives for its better ones.
Negatives that the data lacks are mined (hard_negatives.py).
Queries that it lacks are made up (data/pseudo_queries.py), and then its topics shape a layer (topics.py).
A reranker may say how good each document is.
"""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.layers import normalize
from tinyct.autograd.noise import fold
from tinyct.data.retrieval import Query, RetrievalDataset, shuffled
from tinyct.data.retrieval_files import load_for_training
from tinyct.errors import TinyctError, check_count, muted
from tinyct.losses.distillation import distillation
from tinyct.losses.pairs import above_zero
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.pooling import Dense, Normalize
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn import logsumexp
from tinyct.nn.batch import Batch, offsets_of
from tinyct.nn.layers import Linear
from tinyct.objectives.base import Context, Defaults, Description, View
from tinyct.objectives.sentence.hard_negatives import HardNegatives
from tinyct.objectives.sentence.recipe import Recipe
from tinyct.objectives.sentence.topics import topic_layer

MINED_FROM = 20_000  # documents, besides the queries' own
TOPIC_DOCUMENTS = 500, 2000  # the least that topics are worth fitting to, and the most that are used
CHUNK_TOKENS = 8000
TEACHER_TEMPERATURE = 2  # a reranker is very sure of itself, and its doubts are what teach
NEVER = -1e4  # a score whose probability is 0


class QueryItem(NamedTuple):
    """A query, prepared."""

    views: tuple[View, ...]  # its text, a positive, and its negatives; a document's source is its number
    relevant: tuple[int, ...]  # its positives whose grade is at least that of the one in `views`
    weight: float  # its best grade, as a share of the best in the data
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
    takes_corpus = True

    def load_data(self, data: Any, corpus: Any, read_options: dict[str, Any]) -> RetrievalDataset:
        return load_for_training(data, corpus, self.made_up, **read_options)

    def make_examples(self, dataset: Any, encoder: Any, length: int, cache: Any) -> tuple[Sequence[Any], Any]:
        return dataset.examples, dataset.documents

    def setup(self, context: Context) -> None:
        check_count("negatives", self.negatives, 0)
        if (self.topics or 0) < 0:
            raise TinyctError(f"topics is a weight of at least 0, not {self.topics}")
        self.documents: list[str] = context.corpus
        super().setup(context)
        grades = (grade for query in context.examples if not query.passage for grade in query.qrels.values())
        self.top_grade = max(grades, default=1.0)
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
        lacking = self.hard.unmined(examples)
        fits_layer = self.layer is not None and not self.is_surveyed.item()
        if lacking or fits_layer:
            rows, x = self.read_corpus(lacking)
            if fits_layer and self.layer is not None:
                self.fit_layer(self.layer, rows, x)
        self.is_surveyed.data[0] = 1

    def after_resume(self, examples: Iterable[Query]) -> None:
        """With more steps than were planned, more queries need their negatives."""
        self.before_epoch(examples)

    def read_corpus(self, lacking: list[Query]) -> tuple[list[int], np.ndarray]:
        """Mine negatives for these queries. Give the numbers of the documents read, and their vectors."""
        sample = shuffled(range(len(self.documents)))[: MINED_FROM if lacking else TOPIC_DOCUMENTS[1]]
        rows = list(dict.fromkeys([*sample, *(n for query in lacking for n in query.positives)]))
        encoder = self.starting_model().truncated(self.encoder.full_width())
        x = self.vectors(encoder, [self.documents[n] for n in rows], self.role_prompts[1])  # (N, D)
        if lacking:
            queries = self.vectors(encoder, [query.text for query in lacking], self.role_prompts[0])
            self.hard.mine(lacking, queries, rows, x)
        return rows, x

    def fit_layer(self, projection: Linear, rows: list[int], x: np.ndarray) -> None:
        x = x[: TOPIC_DOCUMENTS[1]]
        if self.is_nested:
            # Turn the space so that its first axes are the principal ones. That changes no cosine.
            axes = np.linalg.eigh(x.T @ x)[1][:, ::-1]
            rotation = backend.to_device(np.ascontiguousarray(axes.T), self.encoder.device)
            projection.weight.data = rotation @ projection.weight.data
            x = x @ axes
        if self.topic_weight:
            tokens = [self.encoder.tokenizer.encode(self.documents[n], 512) for n in rows[: len(x)]]
            stretch = topic_layer(x, tokens, self.topic_weight).astype(np.float32)
            self.stretch.data = backend.to_device(stretch, self.encoder.device)

    # A step.

    def prepare(self, examples: Sequence[Query], keys: np.ndarray) -> list[QueryItem]:
        batch = []
        pairs = []
        for query, key in zip(examples, keys):
            rng = np.random.default_rng(key)
            numbers = self.draw_documents(query, rng)
            texts = [query.passage] if query.passage else [self.documents[n] for n in numbers]
            view_keys = fold(key, np.arange(1 + len(texts))).tolist()
            views = [self.view(query.text, 0, view_keys[0], query.text)]
            views += [
                self.view(text, 1, own_key, n) for text, own_key, n in zip(texts, view_keys[1:], numbers)
            ]
            as_good = tuple(n for n, grade in query.qrels.items() if grade >= query.qrels[numbers[0]])
            weight = 1.0 if query.passage else max(query.qrels.values()) / self.top_grade
            batch.append(QueryItem(tuple(views), as_good, weight))
            pairs += [(query.text, text) for text in texts]
        if self.reranker is None:
            return batch
        with muted():  # or it would report its cut texts at every step
            logits = self.reranker.logits(pairs)
        ends = np.cumsum([len(search.views) - 1 for search in batch])
        return [search._replace(teacher=own) for search, own in zip(batch, np.split(logits, ends))]

    def draw_documents(self, query: Query, rng: np.random.Generator) -> list[int]:
        """Draw a positive, in proportion to its grade; and negatives, among which are the worse positives."""
        negatives = rng.permutation(self.hard.of(query)).tolist()
        shares = np.array(query.grades) / sum(query.grades) if query.grades else None
        positive = int(rng.choice(query.positives, p=shares))
        if worse := [n for n, grade in query.qrels.items() if grade < query.qrels[positive]]:
            judged = rng.permutation([*worse, *query.negatives]).tolist()
            negatives = list(dict.fromkeys(judged + negatives))
        return [positive, *negatives[: self.negatives]]

    def view(self, text: str, role: int, key: int, source: int | str) -> View:
        prompt, prompt_length = self.role_prompts[role]
        return View(self.tokenize(prompt + text), key, source, prompt_length)

    def embed(self, batch: list[QueryItem]) -> tuple[Tensor, ...]:
        """The queries (N, D), and their documents (M, D), each query's together."""
        views = [search.views[0] for search in batch] + documents_of(batch)
        keys = [view.key for view in views] if self.encoder_dropout else None
        tokens = Batch.pack([view.ids for view in views], keys)
        h = self.encoder.embed(tokens, np.array([view.prompt_length for view in views]))
        return h[: len(batch)], h[len(batch) :]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[QueryItem]) -> Tensor:
        queries, documents = map(normalize, embeddings)
        scores = queries @ documents.T / above_zero("temperature", self.temperature)  # (N, M)
        starts = offsets_of([search.views[1:] for search in batch])  # of each query's documents
        targets = starts[:-1]

        # A query's other positives, unless they are worse, and copies of this one, are no negatives for it.
        numbers = np.array([view.source for view in documents_of(batch)])
        left_out = np.stack([np.isin(numbers, search.relevant) for search in batch])
        is_target = np.arange(len(numbers)) == targets[:, None]  # (N, M)
        scores = scores + NEVER * (left_out & ~is_target)
        cross_entropies = logsumexp(scores) - (scores * is_target).sum(axis=1)  # (N,)
        loss = (cross_entropies * [search.weight for search in batch]).mean()
        if self.reranker is None:
            return loss

        taught = np.full(scores.shape, NEVER)
        for n, search in enumerate(batch):
            taught[n, starts[n] : starts[n + 1]] = search.teacher
        softened = backend.to_device(taught.astype(scores.dtype) / TEACHER_TEMPERATURE, self.encoder.device)
        return (loss + distillation(scores, Tensor(softened))) / 2

    def finalize(self, encoder: TextEncoder) -> TextEncoder:
        model = super().finalize(encoder)
        if self.layer is not None:
            weight = last_layer(model).weight
            weight.data = self.stretch.data @ weight.data
            weight.requires_grad = True
        return model

    def evaluator_name(self) -> str:
        return "retrieval"

    def describe(self, item: QueryItem) -> Description:
        for name, view in zip(("query", "positive", "negative"), item.views):
            yield name, self.spell(view.ids)
        yield "predict", "its positive, among its hard negatives and the batch's other documents"


def documents_of(batch: list[QueryItem]) -> list[View]:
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
