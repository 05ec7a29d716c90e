"""Text for pretraining, from a file or a list of lines. It is tokenised into a file, not held in memory."""

import contextlib
import copy
import itertools
import tempfile
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tinyct.data.examples import load_examples
from tinyct.data.flags import inherited_flags
from tinyct.data.overlap import overlapping_pairs
from tinyct.errors import TinyctError, warn
from tinyct.io.corpus import DOCUMENT, Line, Pair, from_items, read_corpus
from tinyct.io.tables.source import Source, check_list, is_file
from tinyct.text.pretraining.tokenized_corpus import PREFIX, Corpus, CorpusLines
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
            items = from_items(check_list(data, "lines"))
        extra = [
            _read_extra(kind, path, inherited_flags(data, path, reading))
            for kind, path in extra_files.items()
            if path
        ]
        self.lines = CorpusLines(itertools.chain(items, *extra))
        if not any(text.strip() for text in self.inputs()):
            raise TinyctError(f"{Source(data).name if is_file(data) else 'the data'} holds no text")

        pairs = self.lines.pairs
        for kind in sorted(pairs.keys() - {"paired", *extra_files}):
            warn(f"skipped {len(pairs[kind]):,} {kind} pairs, which only ernie2 learns from")
        if paired and "paired" in pairs and (plain := self.lines.count - 2 * len(pairs["paired"])):
            warn(f"the data has pairs, so its {plain:,} lines of plain text are not trained on")

    def __len__(self) -> int:
        return self.lines.count

    @property
    def fingerprint(self) -> str:
        return self.lines.fingerprint

    @property
    def documents(self) -> list[str]:
        """The lines of a corpus are not searched by held-out queries."""
        return []

    def inputs(self) -> Iterator[str]:
        return (line.text for line in self.lines)

    def without(self, held_out: Iterable[str]) -> "CorpusDataset":
        """Give the corpus without the lines and pairs that are held out, or that overlap what is."""
        held_out = list(held_out)
        leaks = {n for _, n in overlapping_pairs(held_out, self.inputs())}
        pairs = [pair for own in self.lines.pairs.values() for pair in own]
        texts = (text for pair in pairs for text in (pair.first, pair.second))
        leaking_pairs = {pairs[n // 2] for _, n in overlapping_pairs(held_out, texts)}
        if not leaks and not leaking_pairs:
            return self
        rest = copy.copy(self)
        rest.lines = CorpusLines(_lines_but(self.lines, leaks))
        for pair in pairs:
            if pair not in leaking_pairs:
                rest.lines.pairs[pair.kind].append(pair)
        return rest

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


def _lines_but(lines: Iterable[Line], left_out: set[int]) -> Iterator[Line]:
    """If a line that opens a document is left out, the next line opens it."""
    opens = 0
    for n, line in enumerate(lines):
        opens = max(opens, line.opens)
        if n not in left_out:
            yield line._replace(opens=opens)
            opens = 0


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


def _read_extra(kind: str, path: str, reading: dict[str, Any]) -> Iterator[Line | Pair]:
    if kind != "dialogues":
        yield from (Pair(kind, *row) for row in load_examples(path, ("labelled pair",), **reading))
        return
    for item in read_corpus(Source(path, **reading)):
        if isinstance(item, Line) and item.opens == DOCUMENT:
            raise TinyctError(
                f'{path}: dialogues are JSON Lines, each such as {{"turns": ["Hi.", "Hello."]}}'
            )
        yield item
