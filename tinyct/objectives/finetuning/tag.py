"""Fine-tuning for tagging (Devlin et al. 2018, arXiv:1810.04805, section 5.3): entities, or parts of speech.

A word may be several tokens. One layer reads the state h of its first, and the others are only context.

    loss = mean over the batch's words of CE(W h + b, tag)
"""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import cross_entropy
from tinyct.data.tagging import TaggedDataset, load_tagged
from tinyct.errors import TinyctError
from tinyct.models.checkpoints.families import TOKEN_KINDS
from tinyct.models.token_classification import Window, tag_logits, windows_of
from tinyct.objectives.base import Context, Defaults, Description, Objective


class TaggedWindow(NamedTuple):
    window: Window
    tags: tuple[str, ...]  # of the words that this window predicts
    key: int = 0  # for its dropout


@dataclass(eq=False)
class Tag(Objective):
    """Learn to tag each word, for `tinyct predict`; needs words and their tags."""

    layouts = ("tagged",)
    defaults = Defaults(batch_size=16, lr=5e-5, epochs=3)
    kinds = TOKEN_KINDS
    in_batch_negatives = False
    evaluator = "tagger"

    def load_data(self, data: Any, corpus: Any, read_options: dict[str, Any]) -> TaggedDataset:
        return TaggedDataset(load_tagged(data, **read_options))

    def make_examples(self, dataset: Any, encoder: Any, length: int, cache: Any) -> tuple[Sequence[Any], Any]:
        """Make an example of each text, or of each window of a long text."""
        examples = []
        for words, tags in dataset.texts:
            done = 0
            for window in windows_of(encoder.tokenizer.words(words), encoder.tokenizer, length):
                examples.append(TaggedWindow(window, tags[done : done + len(window.firsts)]))
                done += len(window.firsts)
        return examples, None

    def setup(self, context: Context) -> None:
        super().setup(context)
        tags = sorted({tag for example in context.examples for tag in example.tags})
        if len(tags) < 2:
            raise TinyctError(f"training needs at least two tags, and every word has {tags[0]!r}")
        heads = self.encoder.heads
        if "tagger" in heads and not set(tags) <= set(heads["tagger"].labels):
            del heads["tagger"]
        self.head = self.encoder.head("tagger", context.init, labels=tags)
        self.classes = {tag: n for n, tag in enumerate(self.head.labels)}
        if any(len(example.window.ids) == self.tokenize.max_length for example in context.examples):
            self.encoder.max_seq_length = self.tokenize.max_length  # so that it predicts as it was taught

    def prepare(self, examples: Sequence[TaggedWindow], keys: np.ndarray) -> list[TaggedWindow]:
        return [example._replace(key=key) for example, key in zip(examples, keys.tolist())]

    def embed(self, batch: list[TaggedWindow]) -> tuple[Tensor, ...]:
        """Return the logits (W, tags) of the batch's W words."""
        return (tag_logits(self.encoder, [item.window for item in batch], [item.key for item in batch]),)

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[TaggedWindow]) -> Tensor:
        targets = np.array([self.classes[tag] for item in batch for tag in item.tags])
        return cross_entropy(embeddings[0], targets=targets)

    def describe(self, item: TaggedWindow) -> Description:
        yield "input", self.spell(item.window.ids)
        yield "predict", ", ".join(f"{first}: {tag}" for first, tag in zip(item.window.firsts, item.tags))
