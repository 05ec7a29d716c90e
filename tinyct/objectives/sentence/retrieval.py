"""Better search on one's own data, after Dense Passage Retrieval (Karpukhin et al. 2020, arXiv:2004.04906).

Each query must pick its positive from all the batch's documents: in-batch negatives, and hard negatives.

    loss = mean_i -log softmax_j(cos(q_i, d_j) / t)[i]

If documents have grades, a query's worse documents are negatives for its better ones.
If the data gives too few hard negatives, the starting model mines them before the steps (hard_negatives.py).
If it gives few queries, documents supply pseudo-queries (data/pseudo_queries.py), and the corpus's topics
shape a last linear layer (topics.py). A cross-encoder may be the teacher, whose scores are distilled.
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
from tinyct.data.retrieval import Query, RetrievalDataset, load_for_training, shuffled
from tinyct.errors import TinyctError, check_count, muted
from tinyct.losses.distillation import distillation
from tinyct.losses.pairs import above_zero
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.pooling import Dense, Normalize
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn import logsumexp
from tinyct.nn.batch import offsets_of
from tinyct.nn.layers import Linear
from tinyct.objectives.base import Context, Defaults, Description, View, embed_views
from tinyct.objectives.sentence.hard_negatives import HardNegatives
from tinyct.objectives.sentence.recipe import Recipe
from tinyct.objectives.sentence.topics import topic_layer

MINED_FROM = 20_000  # random documents that are searched for negatives, besides the positives
TOPIC_DOCUMENTS = 500, 2000  # the least that topics are worth fitting to, and the most that are used
CHUNK_TOKENS = 8000
TEACHER_TEMPERATURE = 2  # a reranker's softmax is very peaked, and soft targets teach more
MASKED = -1e4  # a score whose probability is 0


class QueryItem(NamedTuple):
    """A query with the documents that were drawn for it in this step."""

    views: tuple[View, ...]  # its text, a positive, and its negatives; a document's source is its id
    relevant: tuple[int, ...]  # its positives whose grade is at least that of the one in `views`
    weight: float  # its best grade, as a share of the best in the data
    teacher: np.ndarray | None = None  # the reranker's logit for each of those documents


@dataclass(eq=False)
class Retrieval(Recipe):
    """Better search on your data; needs queries with their documents, or documents alone."""

    temperature: float = 0.05
    negatives: int = 3  # for each given query, in a step
    made_up: bool | None = None  # whether documents supply pseudo-queries; by default, if few are given
    topics: float | None = None  # their weight: 2 if most queries are pseudo-queries, and otherwise 0
    teacher: str | None = None  # a cross-encoder's name or folder
    encoder_dropout: bool = False

    layouts = ("pair", "triplet", "scored pair", "text")
    defaults = Defaults(batch_size=32, max_length=512, lr=1e-4)
    takes_corpus = True
    evaluator = "retrieval"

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
            pseudo_queries = [query for query in context.examples if query.is_pseudo]
            mostly_pseudo = len(pseudo_queries) > len(context.examples) / 2
            self.topic_weight = 2.0 if mostly_pseudo and len(self.documents) >= TOPIC_DOCUMENTS[0] else 0.0
        self.is_matryoshka = bool(context.widths)
        self.layer = last_layer(self.encoder) if self.topic_weight or self.is_matryoshka else None

        # These are computed from the corpus before the steps. They are tensors so that a checkpoint has them.
        self.hard = HardNegatives(context.examples, self.negatives)
        self.stretch = Tensor(np.eye(self.encoder.full_width(), dtype=np.float32))  # the topic projection
        self.is_surveyed = Tensor(np.zeros(1, np.int64))  # 1 once `before_epoch` has run

    def defaults_for(self, context: Context) -> Defaults:
        """Choose up to four epochs for few queries, and a lower learning rate for a longer run."""
        count = len(context.examples)
        epochs = min(math.ceil(1500 / count), 4)
        lr = self.defaults.lr * float(np.clip(math.sqrt(1600 / (count * epochs)), 0.2, 1))
        sizes = [self.token_count(query) for query in context.examples[:: math.ceil(count / 200)]]
        chunk_size = math.ceil(CHUNK_TOKENS / np.mean(sizes))
        return self.defaults._replace(epochs=epochs, lr=lr, chunk_size=chunk_size)

    def token_count(self, query: Query) -> int:
        """Estimate how many tokens a query and its documents add to a batch."""
        positive = query.passage or self.documents[query.positives[0]]
        query_length = len(self.encoder.tokenizer.encode(query.text, self.tokenize.max_length))
        document_length = len(self.encoder.tokenizer.encode(positive, self.tokenize.max_length))
        documents = 1 if query.is_pseudo else 1 + self.negatives
        return 1 + query_length + documents * document_length

    def before_epoch(self, examples: Iterable[Query]) -> None:
        """Mine negatives for the queries that have not been mined yet. The first time, fit the last layer."""
        to_mine = self.hard.unmined(examples)
        layer_to_fit = None if self.is_surveyed.item() else self.layer
        if to_mine or layer_to_fit is not None:
            sample = shuffled(range(len(self.documents)))[: MINED_FROM if to_mine else TOPIC_DOCUMENTS[1]]
            positives = [n for query in to_mine for n in query.positives]
            ids = list(dict.fromkeys([*sample, *positives]))
            # WeightAveraging keeps the starting weights. Any truncate_dim is lifted here.
            encoder = self.starting_model().truncated(self.encoder.full_width())
            query_prompt, document_prompt = self.role_prompts
            documents = self.vectors(encoder, [self.documents[n] for n in ids], document_prompt)  # (N, D)
            if to_mine:
                queries = self.vectors(encoder, [query.text for query in to_mine], query_prompt)
                self.hard.mine(to_mine, queries, ids, documents)
            if layer_to_fit is not None:
                self.fit_layer(layer_to_fit, ids, documents)
        self.is_surveyed.data[0] = 1

    def after_resume(self, examples: Iterable[Query]) -> None:
        """Mine for the further queries that a run reaches if it is resumed with more steps."""
        self.before_epoch(examples)

    def fit_layer(self, projection: Linear, ids: list[int], x: np.ndarray) -> None:
        """Fit the Matryoshka rotation and the topic projection to the documents' vectors x."""
        x = x[: TOPIC_DOCUMENTS[1]]
        if self.is_matryoshka:
            # Turn the space so that its first axes are the principal ones. That changes no cosine.
            axes = np.linalg.eigh(x.T @ x)[1][:, ::-1]
            rotation = backend.to_device(np.ascontiguousarray(axes.T), self.encoder.device)
            projection.weight.data = rotation @ projection.weight.data
            x = x @ axes
        if self.topic_weight:
            tokens = [self.encoder.tokenizer.encode(self.documents[n], 512) for n in ids[: len(x)]]
            stretch = topic_layer(x, tokens, self.topic_weight).astype(np.float32)
            self.stretch.data = backend.to_device(stretch, self.encoder.device)

    # A step.

    def prepare(self, examples: Sequence[Query], keys: np.ndarray) -> list[QueryItem]:
        batch = []
        pairs = []
        for query, key in zip(examples, keys):
            rng = np.random.default_rng(key)
            ids = self.draw_documents(query, rng)
            texts = [query.passage] if query.passage else [self.documents[n] for n in ids]
            view_keys = fold(key, np.arange(1 + len(texts))).tolist()
            views = [self.view(query.text, 0, view_keys[0], query.text)]
            for text, view_key, n in zip(texts, view_keys[1:], ids):
                views.append(self.view(text, 1, view_key, n))
            relevant = tuple(n for n, grade in query.qrels.items() if grade >= query.qrels[ids[0]])
            weight = 1.0 if query.is_pseudo else max(query.qrels.values()) / self.top_grade
            batch.append(QueryItem(tuple(views), relevant, weight))
            pairs += [(query.text, text) for text in texts]
        if self.reranker is None:
            return batch
        with muted():  # or it would report its cut texts at every step
            logits = self.reranker.logits(pairs)
        ends = np.cumsum([len(item.views) - 1 for item in batch])
        return [item._replace(teacher=scores) for item, scores in zip(batch, np.split(logits, ends))]

    def draw_documents(self, query: Query, rng: np.random.Generator) -> list[int]:
        """Draw a positive, in proportion to its grade, then negatives, which include worse positives."""
        negatives = rng.permutation(self.hard.of(query)).tolist()
        shares = np.array(query.grades) / sum(query.grades) if query.grades else None
        positive = int(rng.choice(query.positives, p=shares))
        if worse := [n for n, grade in query.qrels.items() if grade < query.qrels[positive]]:
            labelled = rng.permutation([*worse, *query.negatives]).tolist()
            negatives = list(dict.fromkeys(labelled + negatives))
        return [positive, *negatives[: self.negatives]]

    def view(self, text: str, role: int, key: int, source: int | str) -> View:
        prompt, prompt_length = self.role_prompts[role]
        return View(self.tokenize(prompt + text), key, source, prompt_length)

    def embed(self, batch: list[QueryItem]) -> tuple[Tensor, ...]:
        """Return the queries' vectors (N, D), and their documents' (M, D), grouped by query."""
        views = [item.views[0] for item in batch] + documents_of(batch)
        h = embed_views(self.encoder, views, self.encoder_dropout)
        return h[: len(batch)], h[len(batch) :]

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[QueryItem]) -> Tensor:
        queries, documents = map(normalize, embeddings)
        scores = queries @ documents.T / above_zero("temperature", self.temperature)  # (N, M)
        starts = offsets_of([item.views[1:] for item in batch])  # of each query's documents
        targets = starts[:-1]

        # Mask false negatives: copies of a query's positive, and its other positives that are no worse.
        ids = np.array([view.source for view in documents_of(batch)])
        is_relevant = np.stack([np.isin(ids, item.relevant) for item in batch])
        is_target = np.arange(len(ids)) == targets[:, None]  # (N, M)
        scores = scores + MASKED * (is_relevant & ~is_target)
        cross_entropies = logsumexp(scores) - (scores * is_target).sum(axis=1)  # (N,)
        loss = (cross_entropies * [item.weight for item in batch]).mean()
        if self.reranker is None:
            return loss

        teacher_scores = np.full(scores.shape, MASKED)
        for n, item in enumerate(batch):
            teacher_scores[n, starts[n] : starts[n + 1]] = item.teacher
        softened = teacher_scores.astype(scores.dtype) / TEACHER_TEMPERATURE
        teacher = Tensor(backend.to_device(softened, self.encoder.device))
        return (loss + distillation(scores, teacher)) / 2

    def finalize(self, encoder: TextEncoder) -> TextEncoder:
        model = super().finalize(encoder)
        if self.layer is not None:
            weight = last_layer(model).weight
            weight.data = self.stretch.data @ weight.data
            weight.requires_grad = True
        return model

    def describe(self, item: QueryItem) -> Description:
        for name, view in zip(("query", "positive", "negative"), item.views):
            yield name, self.spell(view.ids)
        yield "predict", "its positive, among its hard negatives and the batch's other documents"


def documents_of(batch: list[QueryItem]) -> list[View]:
    return [view for item in batch for view in item.views[1:]]


def last_layer(encoder: TextEncoder) -> Linear:
    """Return the frozen, bias-free linear layer that a vector passes last, before any normalisation.

    If the model has no such layer, add one that is the identity.
    """
    layers = encoder.layers
    end = len(layers)
    if layers and isinstance(layers[-1], Normalize):
        end -= 1
    last = layers[end - 1] if end else None
    if not (isinstance(last, Dense) and last.activation == "Identity" and last.linear.bias is None):
        width = encoder.full_width()
        last = Dense(Linear(width, width, False, lambda *_: np.eye(width, dtype=np.float32)), "Identity")
        layers.insert(end, last.to(encoder.device))
    last.linear.weight.requires_grad = False
    return last.linear
