"""GPT's four ways to put a task to a language model (Radford et al. 2018). The head reads the state at <e>.

    classification   <s> text <e>
    entailment       <s> premise $ hypothesis <e>
    similarity       both orders, and the two states are added
    choice           <s> context $ answer <e> for each answer, and each gets one score

<s>, $ and <e> are new special tokens. Their vectors are kept here, so the vocabulary stays as it is.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.basic import widen
from tinyct.autograd.layers import embedding
from tinyct.autograd.noise import Noise
from tinyct.errors import TinyctError, check_count
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.dropouts import HEAD_SITE
from tinyct.nn.layers import Init, Linear, drop
from tinyct.nn.module import Module
from tinyct.nn.transformer import Transformer
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

START, DELIMITER, END = -1, -2, -3
LAYOUTS = {  # the rows that each task takes
    "classification": "labelled text",
    "entailment": "labelled pair",
    "similarity": "labelled pair",
    "choice": "choice",
}


class GPTTask(Module):
    def __init__(self, c: Config, init: Init, task: str, labels: Sequence[str], concatenate: bool = False):
        """With `concatenate`, similarity's two states stand side by side."""
        if task not in LAYOUTS:
            raise TinyctError(f"task is one of {', '.join(LAYOUTS)}, not {task!r}")
        self.config = c
        self.task = task
        self.labels = [str(label) for label in labels]
        self.options = {"task": task, "labels": self.labels, "concatenate": concatenate}
        count = check_count("the number of labels", len(self.labels), 2)
        self.config_entries = {"tinyct_texts": {"classification": 1, "choice": 1 + count}.get(task, 2)}
        self.marks = Tensor(init(3, c.token_width), requires_grad=True)
        width = 2 * c.width if concatenate else c.width
        self.output = Linear(width, 1 if task == "choice" else count, init=init)

    def sequences(
        self, tokenize: TruncatingTokenizer, texts: Sequence[str]
    ) -> list[tuple[list[int], list[int]]]:
        """Return an example's ids and segments, as one sequence or several."""
        room = check_count("max_length", tokenize.max_length, 5) - 3
        pairs = [tokenize.share(texts[0], text, room) for text in texts[1:]]
        if self.task == "similarity":
            pairs += [(b, a) for a, b in pairs]
        bodies = [[*a, DELIMITER, *b] for a, b in pairs]
        if not bodies:  # a single text needs no delimiter, which leaves room for one more token
            bodies = [tokenize.encode_without_special_tokens(texts[0], room + 1)]
        return [([START, *ids, END], [0] * (len(ids) + 2)) for ids in bodies]

    def forward(
        self, model: Transformer, batch: Batch, texts: np.ndarray, dtype: Any
    ) -> tuple[Tensor, Tensor]:
        """Return the logits (N, labels) and the states (T, C). `texts` (N + 1,) are the examples' offsets."""
        ids = batch.ids.clip(0)
        is_mark = (batch.ids < 0)[:, None]
        mark_ids = (-1 - batch.ids).clip(0)
        inputs = model.tokens(ids) * ~is_mark + embedding(self.marks, ids=mark_ids) * is_mark
        states = model(batch, dtype, inputs=inputs)
        ends = batch.offsets[1:] - 1
        count = len(texts) - 1
        keys = None if batch.keys is None else batch.keys[ends]
        x = drop(widen(embedding(states, ids=ends)), Noise.at(keys, HEAD_SITE, self.config.dropout))
        if self.task == "similarity":
            x = x.reshape(count, -1) if self.options["concatenate"] else x.reshape(count, 2, -1).sum(axis=1)
        return self.output(x).reshape(count, -1), states
