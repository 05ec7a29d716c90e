"""Keep a tokenized corpus beside the checkpoint during a run, so that a resumed run finds it again."""

import contextlib
import tempfile
from collections.abc import Callable
from functools import partial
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
