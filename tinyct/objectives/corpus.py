"""What the objectives that learn from a corpus share: reading it, and cutting its tokens into examples."""

from collections.abc import Callable, Sequence
from typing import Any

from tinyct.data.corpus import CorpusDataset
from tinyct.data.examples import RowDataset


class OnCorpus:
    """A mixin for an `Objective`. With settings under which it takes labelled rows, it reads those."""

    accepts: Callable[..., tuple[str, ...]]
    cut: Callable[..., Sequence[Any]]  # from a Corpus, a Tokenizer and a max_length to the examples
    marked = True  # whether it needs the annotations of text/pretraining/annotations.py, or only the ids

    def load_data(self, data: Any, corpus: Any, read_options: dict[str, Any]) -> Any:
        if "corpus" not in self.accepts():
            return RowDataset.read(data, self.accepts(), **read_options)
        return CorpusDataset(data, self.accepts(), read_options, self.extra_files())

    def make_examples(self, dataset: Any, encoder: Any, length: int, cache: Any) -> tuple[Sequence[Any], Any]:
        if isinstance(dataset, RowDataset):
            return dataset.examples, None
        corpus = cache.open(dataset.lines, encoder.tokenizer, self.marked)
        return self.cut(corpus, encoder.tokenizer, length), corpus

    def extra_files(self) -> dict[str, str | None]:
        """Return the files that its settings name, by kind, to be read along with the corpus."""
        return {}
