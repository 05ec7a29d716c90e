"""Where a tokenized corpus lies during a run: beside the checkpoint, so that a resumed run finds it again."""

import contextlib
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from tinyct.text.pretraining.tokenized_corpus import PREFIX, Corpus, CorpusLines
from tinyct.text.tokenizer import Tokenizer


class TokenCache(contextlib.ExitStack):
    """The files last until the end of its `with` block. Without a `checkpoint` they are temporary."""

    def __init__(
        self,
        checkpoint: Path | None = None,
        is_writer: bool = True,
        barrier: Callable[[], Any] = lambda: None,
    ) -> None:
        """Of several processes, one writes the tokens. One that cannot see that file makes its own."""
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
            self.enter_context(_removing_tokens(self.checkpoint))
            path = self.checkpoint.with_name(name)
        corpus = Corpus(lines, tokenizer, path, marked)
        self.barrier()
        return corpus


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
