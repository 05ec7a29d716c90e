"""GPT (Radford et al. 2018, "Improving Language Understanding by Generative Pre-Training").

A causal Transformer learns to predict each next token. To fine-tune it, a task is written out as a sequence
(see models/gpt_task.py) and a linear head reads the last state, while the language model goes on learning.

    loss = -mean_t log p(token_t | token_1 .. token_(t-1));  with a task, CE(W h_end, label) + 0.5 of that
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from tinyct.autograd.layers import embedding
from tinyct.errors import TinyctError
from tinyct.io.corpus import DOCUMENT
from tinyct.models.families import GPT2
from tinyct.models.gpt_task import LAYOUTS, GPTTask
from tinyct.models.heads import keep_head
from tinyct.models.text_encoder import TextEncoder, new_encoder
from tinyct.nn.batch import Batch
from tinyct.objectives.base import Context, Defaults
from tinyct.objectives.labels import classes
from tinyct.objectives.pretraining import Predictions, Pretraining, Sample
from tinyct.text.corpus import Corpus
from tinyct.text.masking import Random
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.train import train_bpe, train_config
from tinyct.text.windows import Window, Windows


@dataclass(eq=False)
class GPT(Pretraining):
    """Predict each next token, for `tinyct generate`; needs a corpus, or with a task, labelled rows."""

    rate: float = field(default=0.5, init=False)  # nothing is masked
    task: str | None = None  # the format to fine-tune in
    lm_weight: float = 0.5
    concatenate: bool = False

    def accepts(self) -> tuple[str, ...]:
        if self.task not in (None, *LAYOUTS):
            raise TinyctError(f"task is one of {', '.join(LAYOUTS)}, not {self.task!r}")
        return (LAYOUTS[self.task],) if self.task else self.layouts

    def get_defaults(self) -> Defaults:
        return self.defaults._replace(lr=6.25e-5, epochs=3) if self.task else self.defaults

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

    def setup(self, context: Context) -> None:
        super().setup(context)
        if not self.config.causal:
            raise TinyctError("gpt needs a causal model, such as GPT-2, and this one sees the tokens ahead")
        if self.lm_weight < 0 or (self.concatenate and self.task != "similarity"):
            raise TinyctError("lm_weight should be at least 0, and concatenate is for the task similarity")
        self.heads["next"], self.end_id = self.encoder.head("lm", context.init), self.encoder.end_id
        if self.task:
            numbers = map(str, range(len(context.examples[0].texts) - 1))
            labels = [*numbers] if self.task == "choice" else [*classes(context.examples)]
            head = GPTTask(self.config, context.init, self.task, labels, self.concatenate)
            self.heads["label"] = keep_head(self.encoder.heads, "gpt_task", head)

    def task_weights(self) -> list[float]:
        return [self.lm_weight, 1] if self.task else [1]

    def sample(self, window: Window, rng: Random) -> Sample:
        """The end token closes each document. A window's last answer is the first token of the next."""
        start, stop = window.of.cuts[window.n : window.n + 2]
        tokens = self.corpus.tokens[start : stop + 1]
        ends = np.flatnonzero(np.append(tokens["opens"][1:] >= DOCUMENT, stop == len(self.corpus.tokens)))
        ids = np.insert(tokens["id"], ends + 1, self.end_id)
        return Sample(ids[:-1], np.zeros(len(ids) - 1), {"next": (range(len(ids) - 1), ids[1:])})

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[Any]:
        if not self.task:
            return super().prepare(examples, keys)
        head = self.heads["label"]
        return [
            (head.sequences(self.tokenize, texts), head.labels.index(label), key)
            for (texts, label), key in zip(examples, keys.tolist())
        ]

    def predict(self, batch: list[Any]) -> Predictions:
        if not self.task:
            return super().predict(batch)
        (groups, labels, keys), model = zip(*batch), self.encoder.transformer
        packed, texts = Batch.pack_groups(groups, keys)
        logits, states = self.heads["label"](model, packed, texts, self.encoder.dtype)
        found = {"label": (logits, np.array(labels))}
        if self.lm_weight and len(rows := np.flatnonzero(packed.ids[1:] >= 0)):  # a mark is not predicted
            logits = self.heads["next"](embedding(states, ids=rows), model.tokens)
            found["next"] = logits, packed.ids[rows + 1]
        return found
