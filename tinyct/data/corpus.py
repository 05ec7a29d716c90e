"""Text for pretraining, from a file or a list of lines. It is tokenised into a file, not held in memory."""

import contextlib
import itertools
import tempfile
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tinyct.data.rows import check_listed, is_file, load_examples
from tinyct.errors import TinyctError, warn
from tinyct.io.corpus import DOCUMENT, Line, Pair, from_items, read_corpus
from tinyct.io.source import Source
from tinyct.text.corpus import PREFIX, Corpus, CorpusLines
from tinyct.text.tokenizer import Tokenizer


class CorpusDataset:
    def __init__(
        self,
        data: Any,
        layouts: Sequence[str],
        reading: dict[str, Any],
        extra_files: Mapping[str, str | None],
    ) -> None:
        """`extra_files` has the kinds of record that are wanted besides text, each with any file of them."""
        paired = "pair" in layouts
        if is_file(data):
            items = read_corpus(Source(data, **reading), paired)
        else:
            items = from_items(check_listed(data, "lines"))
        extra = [_read_extra(kind, path) for kind, path in extra_files.items() if path]
        self.lines = CorpusLines(itertools.chain(items, *extra))
        self.fingerprint = self.lines.fingerprint
        if not any(text.strip() for text in self.inputs()):
            raise TinyctError(f"{Source(data).name if is_file(data) else 'the data'} holds no text")

        pairs = self.lines.pairs
        for kind in sorted(pairs.keys() - {"paired", *extra_files}):
            warn(f"skipped {len(pairs[kind]):,} {kind} pairs, which only ernie2 learns from")
        if paired and "paired" in pairs and (plain := self.lines.count - 2 * len(pairs["paired"])):
            warn(f"the data has pairs, so its {plain:,} lines of plain text are not trained on")

    def inputs(self) -> Iterator[str]:
        return (line.text for line in self.lines)

    @contextlib.contextmanager
    def tokenized(
        self,
        tokenizer: Tokenizer,
        marked: bool,
        checkpoint: Path | None = None,
        is_first: bool = True,
        wait_for_all: Callable[[], Any] = lambda: None,
    ) -> Iterator[Corpus]:
        """The tokens lie beside the run's `checkpoint` file while there is a run to resume.

        Of several processes the first writes them. One that cannot see that folder makes its own.
        """
        name = Corpus.name(self.lines, tokenizer, marked)
        with contextlib.ExitStack() as stack:
            path = Path(stack.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))) / name
            if is_first:
                if checkpoint is not None:
                    stack.enter_context(_removing_tokens(checkpoint))
                    path = checkpoint.with_name(name)
                corpus = Corpus(self.lines, tokenizer, path, marked)
            wait_for_all()
            if not is_first:
                if checkpoint is not None and checkpoint.with_name(name).exists():
                    path = checkpoint.with_name(name)
                corpus = Corpus(self.lines, tokenizer, path, marked)
            yield corpus


@contextlib.contextmanager
def _removing_tokens(checkpoint: Path) -> Iterator[None]:
    """At the end of the block, unless it stopped a run that can be resumed."""
    folder = checkpoint.parent
    is_new = not folder.exists()
    finished = False
    try:
        yield
        finished = True
    finally:
        with contextlib.suppress(OSError):
            if finished or not checkpoint.exists():
                for path in folder.glob(PREFIX + "*"):
                    path.unlink()
                if is_new:
                    folder.rmdir()  # unless something has been saved


def _read_extra(kind: str, path: str) -> Iterator[Line | Pair]:
    if kind != "dialogues":
        yield from (Pair(kind, *row) for row in load_examples(path, ("labelled pair",)))
        return
    for item in read_corpus(Source(path)):
        if isinstance(item, Line) and item.opens == DOCUMENT:
            raise TinyctError(
                f'{path}: dialogues are JSON Lines, each such as {{"turns": ["Hi.", "Hello."]}}'
            )
        yield item
