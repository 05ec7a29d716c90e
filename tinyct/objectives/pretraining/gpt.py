"""GPT (Radford et al. 2018, "Improving Language Understanding by Generative Pre-Training").

A causal Transformer learns to predict each next token. To fine-tune it, a task is written out as a sequence
(see models/architectures/gpt_task.py) and a linear head reads the last state,
while the language model goes on learning.

    loss = -mean_t log p(token_t | token_1 .. token_(t-1));  with a task, CE(W h_end, label) + 0.5 of that
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd.layers import embedding
from tinyct.errors import TinyctError
from tinyct.models.architectures.gpt_task import DELIMITER, END, LAYOUTS, START, GPTTask
from tinyct.models.checkpoints.families import GPT2
from tinyct.models.heads import keep_head
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import Batch
from tinyct.objectives.base import Context, Defaults, Description
from tinyct.objectives.labels import classes
from tinyct.objectives.pretraining.base import Predictions, Pretraining, Sample, pack
from tinyct.tasks.inference.generate import bos_ids, eos_ids
from tinyct.text.pretraining.annotations import DOCUMENT
from tinyct.text.pretraining.masking import Random
from tinyct.text.pretraining.tokenized_corpus import Corpus
from tinyct.text.pretraining.windows import Window, Windows
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.train import train_bpe, train_config


class Formatted(NamedTuple):
    """A labelled example, written out for the model."""

    sequences: list[tuple[list[int], list[int]]]  # ids and segments
    label: int
    key: int


@dataclass(eq=False)
class GPT(Pretraining):
    """Predict each next token, for `tinyct generate`; needs a corpus, or with a task, labelled rows."""

    mask_rate: float = field(default=0.5, init=False)  # nothing is masked
    task: str | None = None  # the input transformation to fine-tune with
    lm_weight: float = 0.5
    concatenate: bool = False
    r_drop: float = 0.0  # as in finetuning/classify.py

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not self.config.causal:
            raise TinyctError("gpt needs a causal model, such as GPT-2, and this one sees the tokens ahead")
        if self.lm_weight < 0 or (self.concatenate and self.task != "similarity"):
            raise TinyctError("lm_weight should be at least 0, and concatenate is for the task similarity")
        self.heads["next"] = self.encoder.head("lm", context.init)
        self.start_ids = np.array(bos_ids(self.encoder), np.int64)
        self.end_id = eos_ids(self.encoder)[0]
        if self.task is None:
            return
        if self.task == "choice":
            labels = [str(n) for n in range(len(context.examples[0].texts) - 1)]
        else:
            labels = list(classes(context.examples))
        head = GPTTask(self.config, context.init, self.task, labels, self.concatenate)
        self.heads["label"] = keep_head(self.encoder.heads, "gpt_task", head)
        self.weights["next"] = self.lm_weight

    def sample(self, window: Window, rng: Random) -> Sample:
        """Shift a window by one token to make its answers. The end token closes each document."""
        start, stop = window.of.cuts[window.n : window.n + 2]
        tokens = self.corpus.tokens[start : stop + 1]
        ends = np.flatnonzero(np.append(tokens["opens"][1:] >= DOCUMENT, stop == len(self.corpus.tokens)))
        ids = np.insert(tokens["id"], ends + 1, self.end_id)
        inputs = np.append(self.start_ids, ids[:-1])  # Llama has never read a text without its start token
        following = ids[1:]
        rows = range(len(self.start_ids), len(inputs))
        return Sample(inputs, np.zeros(len(inputs)), {"next": (rows, following)})

    def predict(self, batch: list[Any]) -> Predictions:
        if self.task is not None:
            return self.predict_labels(batch)
        h = self.states(pack(batch))  # (T, C); the model is causal, so no state has seen its answer
        return {"next": self.predict_task("next", h, batch)}

    # Fine-tuning.

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[Any]:
        if self.task is None:
            return super().prepare(examples, keys)
        head = self.heads["label"]
        return [
            Formatted(head.sequences(self.tokenize, example.texts), head.labels.index(example.label), key)
            for example, key in zip(examples, keys.tolist())
        ]

    def predict_labels(self, batch: list[Formatted]) -> Predictions:
        tokens, texts = Batch.pack_groups([item.sequences for item in batch], [item.key for item in batch])
        logits, h = self.heads["label"](self.encoder.transformer, tokens, texts, self.encoder.dtype)
        predictions = {"label": (logits, np.array([item.label for item in batch]))}
        rows = np.flatnonzero(tokens.ids[1:] >= 0)  # the task's special tokens are not predicted
        if self.lm_weight and len(rows):
            next_logits = self.heads["next"](embedding(h, ids=rows), self.token_embeddings)
            predictions["next"] = next_logits, tokens.ids[rows + 1]
        return predictions

    # What `train` asks before the run.

    def accepts(self) -> tuple[str, ...]:
        if self.task not in (None, *LAYOUTS):
            raise TinyctError(f"task is one of {', '.join(LAYOUTS)}, not {self.task!r}")
        return self.layouts if self.task is None else (LAYOUTS[self.task],)

    def get_defaults(self) -> Defaults:
        return self.defaults if self.task is None else self.defaults._replace(lr=6.25e-5, epochs=3)

    def evaluator_name(self) -> str:
        return "pretraining" if self.task is None else "classifier"

    def new_model(
        self, texts: Iterable[str], size: str, vocab_size: int, length: int, seed: int
    ) -> TextEncoder:
        # In the corpus every sentence follows a space, so a prompt must be given one too.
        tokenizer = Tokenizer(train_config(texts, vocab_size, train_bpe, False, add_prefix_space=True))
        encoder = new_encoder(tokenizer, size, length, seed, GPT2)
        encoder.origin.config.update(bos_token_id=encoder.end_id, eos_token_id=encoder.end_id)
        return encoder

    def cut(self, corpus: Corpus, tokenizer: Tokenizer, max_length: int) -> Windows:
        return Windows(corpus, max_length - 1, across=True)

    def describe(self, item: Any) -> Description:
        if isinstance(item, Sample):
            yield "input", self.spell(item.ids)
            for _, answers in item.targets.values():
                yield "predict", self.spell(answers)
            return
        marks = {START: "<start>", DELIMITER: "<$>", END: "<end>"}  # these are not in the vocabulary
        for n, (ids, _) in enumerate(item.sequences, 1):
            yield f"input {n}", " ".join(marks.get(token) or self.spell([token]) for token in ids)
        target = "the right input" if self.task == "choice" else "its label"
        yield "predict", f"{target}, and each next token"
