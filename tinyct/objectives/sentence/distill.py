"""Distillation into a faster model, from unlabelled text (Reimers and Gurevych 2020, arXiv:2004.09813).

The student is static, or has a few of the teacher's blocks. The teacher encodes each document d, and short
texts q taken from it. The student learns to give the same vectors, and to rank the batch's documents alike:

    loss = (1 - cos(q, teacher's q)) + (1 - cos(d, teacher's d)) + CE(softmax_j(cos(q, d_j) / t), target)
    target = 0.8 softmax_j(teacher's cos(q, d_j) / 0.05) + 0.2 [d_j is the document that q is from]

A table can learn its documents by heart. So each step drops some of a document's tokens, and t is above the
teacher's temperature, which makes the student spread its cosines further than the teacher does.
"""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from types import SimpleNamespace
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate, logsumexp
from tinyct.autograd.layers import normalize
from tinyct.data.examples import Example, RowDataset
from tinyct.data.pseudo_queries import sentences_of
from tinyct.data.retrieval import load_corpus, shuffled
from tinyct.errors import TinyctError, check_count, muted, warn
from tinyct.losses.pairs import above_zero
from tinyct.models.checkpoints.families import TRANSFORMER
from tinyct.models.encoder import track
from tinyct.models.pooling import Normalize
from tinyct.models.static.encoder import StaticEncoder
from tinyct.models.static.folder import fields_for
from tinyct.models.static.tokenizer import StaticTokenizer
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.batch import Batch
from tinyct.nn.cloning import clone
from tinyct.objectives.base import Context, Defaults, Description, Item, Objective, View, all_views, by_view
from tinyct.tasks.evaluation.metrics import softmax
from tinyct.tasks.search.persistence import fingerprint
from tinyct.text.tokenizer import Tokenizer

TEACHER_TEMPERATURE = 0.05
SOURCE_SHARE = 0.2  # of the target, for the document that a short text is from
SMOOTHING = 1e-3  # a, in a token's starting weight a / (a + p), where p is its share of the text
SENTENCES, SPANS = 2, 8  # the most that are taken from each passage
SPAN_TOKENS = 4, 15
MAX_PASSAGES = 20_000
STATIC_DEFAULTS = Defaults(batch_size=256, max_length=256, lr=0.01, warmup=0.0, chunk_size=256)
LAYER_DEFAULTS = Defaults(batch_size=8, max_length=256, lr=3e-4, warmup=0.05)
LEAST_STEPS, LEAST_EPOCHS = 300, 2


@dataclass(eq=False)
class Distill(Objective):
    """A far faster model in its teacher's vector space; needs plain text, and the teacher as --model."""

    layers: int = 0  # how many of the teacher's blocks the student has; with none, it is static
    temperature: float = 0.1
    token_dropout: float | None = None  # of a document: 0.4 for a static student, and otherwise 0

    layouts = ("text",)
    defaults = STATIC_DEFAULTS
    kinds = (TRANSFORMER,)
    evaluator = "teacher"
    holds_out = True
    makes_student = True

    def load_data(self, data: Any, corpus: Any, read_options: dict[str, Any]) -> RowDataset:
        texts = [document.text for document in load_corpus(data, **read_options)]
        rows = [(text,) for text in dict.fromkeys(texts) if text.strip()]
        return RowDataset([Example(row) for row in rows], rows, self.layouts)

    def adapt_to(self, encoder: Any) -> None:
        if encoder is None:
            raise TinyctError("distill needs a teacher: give it as --model")
        self.fixed = SimpleNamespace(teacher=encoder)  # what is kept here is neither trained nor saved

    def model_to_train(self, given: Any, dataset: Any) -> TextEncoder:
        teacher = self.fixed.teacher = given
        if check_count("layers", self.layers, 0):
            student = with_fewer_layers(teacher, self.layers)
        else:
            student = static_student(teacher, list(dataset.inputs()))
        student.distilled_from = fingerprint(teacher)
        return student

    def make_examples(self, dataset: Any, encoder: Any, length: int, cache: Any) -> tuple[Sequence[Any], Any]:
        """An example is a passage that the teacher can read whole."""
        teacher = self.fixed.teacher
        room = min(length, teacher.max_seq_length) - teacher.tokenizer.num_special_tokens
        every = (
            passage for text in dataset.inputs() for passage in passages_of(text, teacher.tokenizer, room)
        )
        passages = list(dict.fromkeys(every))
        if len(passages) > MAX_PASSAGES:
            warn(f"distill uses {MAX_PASSAGES:,} of the {len(passages):,} passages, chosen at random")
            passages = shuffled(passages)[:MAX_PASSAGES]
        if len(passages) < 2:
            raise TinyctError("distill needs at least two different texts")
        return [Example((passage,), n) for n, passage in enumerate(passages)], None

    def setup(self, context: Context) -> None:
        """Have the teacher encode the passages, and the short texts that are taken from them."""
        super().setup(context)
        if not 0 <= (self.token_dropout or 0) < 1:
            raise TinyctError(f"token_dropout is a rate from 0 to below 1, not {self.token_dropout}")
        above_zero("temperature", self.temperature)
        fixed = self.fixed
        self.encoder.distilled_from = fingerprint(fixed.teacher)
        fixed.passages = [example.texts[0] for example in context.examples]
        rng = np.random.default_rng(0)
        short_texts = [self.short_texts(passage, rng) for passage in fixed.passages]
        fixed.starts = np.cumsum([0, *map(len, short_texts)])
        fixed.queries = [text for texts in short_texts for text in texts]
        fixed.document_vectors = teach(fixed.teacher, fixed.passages, "document", context.progress)
        fixed.query_vectors = teach(fixed.teacher, fixed.queries, "query", context.progress)
        fixed.tokenize = [self.role_tokenizer(prompt) for prompt, _ in self.role_prompts]

    def short_texts(self, passage: str, rng: np.random.Generator) -> list[str]:
        """Return some of a passage's sentences, and some random spans of its tokens."""
        sentences = sentences_of(passage)
        texts = [sentences[n] for n in rng.permutation(len(sentences))[:SENTENCES]]
        starts = [*self.fixed.teacher.tokenizer.locate(passage)[1], len(passage)]
        for length in rng.integers(*SPAN_TOKENS, size=min(SPANS, len(starts) // SPAN_TOKENS[0])):
            first = rng.integers(max(len(starts) - length, 1))
            texts.append(passage[starts[first] : starts[min(first + length, len(starts) - 1)]])
        return list(dict.fromkeys(texts))

    def role_tokenizer(self, prompt: str) -> Any:
        tokenizer, length = self.encoder.tokenizer, self.tokenize.max_length
        return lambda text: tokenizer.encode(prompt + text, length) or [tokenizer.empty_id]

    def prepare(self, examples: Sequence[Example], keys: np.ndarray) -> list[Item]:
        """An item's views are a passage and two of its short texts. Its label is the teacher's vectors."""
        fixed = self.fixed
        as_query, as_document = fixed.tokenize
        (_, query_prompt), (_, document_prompt) = self.role_prompts
        default_rate = 0.0 if self.layers else 0.4
        rate = default_rate if self.token_dropout is None else self.token_dropout
        batch = []
        for ((passage,), n), key in zip(examples, keys.tolist()):
            rng = np.random.default_rng(key)
            ids = np.array(as_document(passage))
            ids = ids[rng.random(len(ids)) >= rate].tolist() or ids.tolist()
            drawn = rng.integers(fixed.starts[n], fixed.starts[n + 1], size=2)
            views = [View(ids, key, n, document_prompt)]
            views += [View(as_query(fixed.queries[k]), key, k, query_prompt) for k in drawn]
            batch.append(
                Item(tuple(views), np.vstack([fixed.document_vectors[n], fixed.query_vectors[drawn]]))
            )
        return batch

    def embed(self, batch: list[Item]) -> tuple[Tensor, ...]:
        views = all_views(batch)
        tokens = Batch.pack([view.ids for view in views])  # without keys, there is no dropout in the blocks
        return by_view(
            self.encoder.embed(tokens, np.array([view.prompt_length for view in views])), len(batch)
        )

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        d = normalize(embeddings[0])  # (N, D)
        q = normalize(concatenate(*embeddings[1:]))  # (2N, D)
        teacher_d, *teacher_qs = np.stack([item.label for item in batch], axis=1).astype(d.dtype)
        teacher_q = np.concatenate(teacher_qs)

        is_source = np.tile(np.eye(len(batch)), (2, 1))  # (2N, N)
        ranking = softmax(teacher_q @ teacher_d.T / TEACHER_TEMPERATURE)
        target = (1 - SOURCE_SHARE) * ranking + SOURCE_SHARE * is_source
        scores = q @ d.T / self.temperature
        cross_entropy = (logsumexp(scores) - (scores * target).sum(axis=1)).mean()
        return 2 - (q * teacher_q).sum(axis=1).mean() - (d * teacher_d).sum(axis=1).mean() + cross_entropy

    def get_defaults(self) -> Defaults:
        defaults = LAYER_DEFAULTS if self.layers else STATIC_DEFAULTS
        if not hasattr(self, "encoder"):  # the data has not been read yet
            return defaults
        steps_per_epoch = math.ceil(len(self.fixed.passages) / defaults.batch_size)
        return defaults._replace(epochs=max(math.ceil(LEAST_STEPS / steps_per_epoch), LEAST_EPOCHS))

    def default_lr(self, scratch: bool) -> float:
        return self.get_defaults().lr

    def default_warmup(self, scratch: bool) -> float:
        return self.get_defaults().warmup

    def compares_vectors(self) -> bool:
        return False

    def summary(self, model: Any) -> str:
        """Time the student and the teacher on the same passages, after a first call on others."""
        passages = shuffled(self.fixed.passages)
        count = np.cumsum([len(passage) for passage in passages]).searchsorted(60_000) + 1
        seconds = []
        for encoder in model, self.fixed.teacher:
            with muted():
                encoder.encode(passages[-count:])
                start = time.perf_counter()
                encoder.encode(passages[:count])
                seconds.append(time.perf_counter() - start)
        ours, teachers = (
            4e-6 * sum(x.size for x in m.state_dict().values()) for m in (model, self.fixed.teacher)
        )
        speed = seconds[1] / seconds[0]
        return (
            f"it is {speed:.1f} times as fast as its teacher, and {ours:,.1f} MB against {teachers:,.1f} MB"
        )

    def describe(self, item: Item) -> Description:
        for name, view in zip(("document", "short text 1", "short text 2"), item.views):
            yield name, self.spell(view.ids)
        yield "predict", "the teacher's vector of each, and its ranking of the batch's documents"


def static_student(teacher: TextEncoder, texts: list[str]) -> StaticEncoder:
    """Start from the teacher's vector of each token alone, with less weight for the common tokens."""
    tokenizer = StaticTokenizer(teacher.tokenizer.config)
    alone = (teacher.tokenizer.join([token])[0] for token in range(tokenizer.vocab_size))
    table = np.concatenate(list(teacher.embed_sequences(alone, unit=True)))  # (V, D)
    counts = np.zeros(len(table))
    for text in texts:
        np.add.at(counts, tokenizer.encode(text), 1)
    weights = SMOOTHING / (SMOOTHING + counts / max(counts.sum(), 1))
    table = (table - table.mean(axis=0)) * weights.astype(np.float32)[:, None]
    table /= np.linalg.norm(table, axis=1).mean() or 1
    fields = fields_for(tokenizer, table, "the student")
    return StaticEncoder(**fields, layers=[Normalize()], threads=teacher.threads).to(teacher.device)


def with_fewer_layers(teacher: TextEncoder, count: int) -> TextEncoder:
    """Return a copy of the teacher with only its first block and its last ones, which shape its vectors."""
    config = teacher.transformer.config
    if count >= config.layers:
        raise TinyctError(f"layers should be fewer than the teacher's {config.layers}, not {count}")
    student = clone(teacher)
    student.heads = {}
    student.precision = "float32" if teacher.precision == "int8" else teacher.precision
    body = student.transformer
    kept = [0, *range(config.layers - count + 1, config.layers)]
    del body.blocks[1 : max(len(body.blocks) - count + 1, 1)]  # ALBERT has fewer blocks than layers
    local_layers = tuple(n for n, layer in enumerate(kept) if layer in config.local_layers)
    body.config = replace(config, layers=count, groups=min(config.groups, count), local_layers=local_layers)
    student.pooling = replace(student.pooling, last_layers=student.pooling.last_layers[-count - 1 :])
    return clone(student.to(student.device), copy_weights=True)


def passages_of(text: str, tokenizer: Tokenizer, room: int) -> Iterator[str]:
    """Cut a text into equal parts of at most `room` tokens."""
    starts = tokenizer.locate(text)[1]
    count = math.ceil(len(starts) / room)
    cuts = [starts[len(starts) * n // count] for n in range(count)] + [len(text)]
    return (text[start:end] for start, end in zip(cuts, cuts[1:]) if text[start:end].strip())


def teach(teacher: TextEncoder, texts: list[str], role: str, progress: bool) -> np.ndarray:
    """Return the teacher's unit vectors, with its prompt for that role."""
    with muted():  # the prompt may push a passage a few tokens past the limit
        windows = teacher.stream(texts, unit=True, prompt=teacher.prompt_for(role))
        return np.concatenate(list(track(windows, progress, len(texts))))
