"""A corpus of any size: read once, tokenised once into a file, and from then on memory-mapped."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.storage.atomic import write_file
from tinyct.text.pretraining.annotations import DOCUMENT, SENTENCE, TOKEN, Line, Pair, mark, unmarked
from tinyct.text.pretraining.collocations import PART, join_characters, join_words
from tinyct.text.tokenizer import Tokenizer

PREFIX = ".corpus-"
BLOCK = 1 << 16  # characters tokenised at a time


class CorpusLines:
    """The lines, set aside in a temporary file: a pipe can be read only once, and they are needed twice."""

    def __init__(self, items: Iterable[Line | Pair]) -> None:
        self.pairs: dict[str, list[Pair]] = defaultdict(list)  # these few stay in memory
        self.has_phrases = False
        self.has_entities = False
        self.file = tempfile.TemporaryFile()  # noqa: SIM115
        self.count = 0
        digest = hashlib.sha256()
        try:
            for item in items:
                encoded = json.dumps(item).encode()
                digest.update(encoded)
                for line in self._lines(item):
                    row = encoded if line is item else json.dumps(line).encode()
                    self.file.write(row + b"\n")
                    self.count += 1
            self.file.flush()
        except OSError as error:
            raise TinyctError(f"cannot keep the text in {tempfile.gettempdir()}: {error.strerror}") from error
        self.fingerprint = f"{self.count} lines ({digest.hexdigest()[:12]})"

    def _lines(self, item: Line | Pair) -> Iterator[Line]:
        if isinstance(item, Pair):
            self.pairs[item.kind].append(item)
            if item.kind == "paired":
                yield Line(item.first, DOCUMENT)
                yield Line(item.second, DOCUMENT)
        elif item.phrases or item.entities or 0 < len(item.text) <= BLOCK:
            self.has_phrases |= bool(item.phrases)
            self.has_entities |= bool(item.entities)
            yield item
        else:  # a huge line goes in pieces, cut at a space if there is one
            start = 0
            while start < len(item.text):
                end = start + BLOCK
                if end < len(item.text):
                    space = item.text.rfind(" ", start + 1, end)
                    if space != -1:
                        end = space + 1
                opens = item.opens if start == 0 else SENTENCE
                yield item._replace(text=item.text[start:end], opens=opens)
                start = end

    def __iter__(self) -> Iterator[Line]:
        self.file.seek(0)
        while rows := self.file.readlines(BLOCK):
            yield from itertools.starmap(Line, json.loads(b"[%b]" % b",".join(rows)))

    def __del__(self) -> None:
        self.file.close()


class Corpus:
    """`tokens` is a read-only array of annotations.TOKEN. If `path` exists, it is used as it is."""

    def __init__(self, lines: CorpusLines, tokenizer: Tokenizer, path: Path, marked: bool = True) -> None:
        self.pairs = lines.pairs
        self.has_phrases = lines.has_phrases
        self.has_entities = lines.has_entities
        if not path.exists():
            read = functools.partial(mark, find_entities=not lines.has_entities) if marked else unmarked
            with write_file(path) as file:
                for block in _blocks(lines):
                    file.write(read(block, tokenizer).tobytes())
                if not file.tell():
                    raise TinyctError("the data holds no text")
                if marked:
                    file.flush()
                    _join_units(file.name, find_phrases=not lines.has_phrases)
        self.tokens = np.asarray(np.memmap(path, TOKEN, "r"))
        self.counts = np.zeros(tokenizer.vocab_size, np.int64)
        for _, part in self.parts():
            self.counts += np.bincount(part["id"], minlength=len(self.counts))

    @staticmethod
    def name(lines: CorpusLines, tokenizer: Tokenizer, marked: bool = True) -> str:
        """Return a file name that changes with the text, the tokenizer and the layout of a token."""
        sample = [tokenizer.encode(line.text, 256) for line in itertools.islice(lines, 1000)]
        description = f"{TOKEN} {lines.fingerprint} {tokenizer.vocab_size} {sample} {marked}"
        return PREFIX + hashlib.sha256(description.encode()).hexdigest()[:16]

    def parts(self) -> Iterator[tuple[int, np.ndarray]]:
        """Yield each part's offset and its tokens, for a pass over the corpus in bounded memory."""
        return ((start, self.tokens[start : start + PART]) for start in range(0, len(self.tokens), PART))


def _join_units(path: str, find_phrases: bool) -> None:
    """Join Chinese characters into words, and words into phrases, in the file, a part at a time."""
    with open(path, "r+b") as file:
        while content := bytearray(file.read(PART * TOKEN.itemsize)):
            part = np.frombuffer(content, TOKEN)
            join_characters(part)
            if find_phrases:
                join_words(part)
            file.seek(-len(content), os.SEEK_CUR)
            file.write(content)


def _blocks(lines: Iterable[Line]) -> Iterator[list[Line]]:
    block = []
    size = 0
    for line in lines:
        block.append(line)
        size += len(line.text)
        if size >= BLOCK:
            yield block
            block = []
            size = 0
    if block:
        yield block


class TokenCache(contextlib.ExitStack):
    """Keeps a run's tokens until the end of its `with` block. Without a `checkpoint` they are temporary."""

    def __init__(
        self,
        checkpoint: Path | None = None,
        is_writer: bool = True,
        barrier: Callable[[], Any] = lambda: None,
    ) -> None:
        """Let one process write the tokens. Another that cannot see that file makes a temporary copy."""
        super().__init__()
        self.checkpoint = checkpoint
        self.is_writer = is_writer
        self.barrier = barrier

    def open(self, lines: CorpusLines, tokenizer: Tokenizer, marked: bool) -> Corpus:
        name = Corpus.name(lines, tokenizer, marked)
        path = Path(self.enter_context(tempfile.TemporaryDirectory(ignore_cleanup_errors=True))) / name
        if not self.is_writer:
            self.barrier()
            if self.checkpoint is not None and self.checkpoint.with_name(name).exists():
                path = self.checkpoint.with_name(name)
            return Corpus(lines, tokenizer, path, marked)
        if self.checkpoint is not None:
            self.push(partial(_remove_tokens, self.checkpoint, not self.checkpoint.parent.exists()))
            path = self.checkpoint.with_name(name)
        corpus = Corpus(lines, tokenizer, path, marked)
        self.barrier()
        return corpus


def _remove_tokens(checkpoint: Path, is_new_folder: bool, failure: type | None, *_: object) -> None:
    """Delete the token files when the `with` block ends, unless it stopped a run that can be resumed."""
    with contextlib.suppress(OSError):
        if failure is None or not checkpoint.exists():
            for path in checkpoint.parent.glob(PREFIX + "*"):
                path.unlink()
            if is_new_folder:
                checkpoint.parent.rmdir()  # unless something has been saved
