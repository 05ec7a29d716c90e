"""A static model has one vector for each token, and a text's vector is the mean of its tokens'.

It knows no word order, and it is tens of times as fast as a Transformer. For training it is a Transformer
with no layers. For encoding, `stream` skips all of that, and only tokenizes and adds up rows.
"""

import itertools
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor
from tinyct.autograd.layers import normalize
from tinyct.errors import check_count
from tinyct.io.folder import Folder
from tinyct.models.checkpoints.weights import finite_output
from tinyct.models.static.folder import read_static, write_static
from tinyct.models.static.tokenizer import StaticTokenizer, pack
from tinyct.models.text_encoder import TextEncoder, iter_texts
from tinyct.text.tokenizer import check_text
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

WINDOW = 2048  # texts that are encoded at a time
KERNEL_CHARS = 50_000  # a window with fewer characters is done before Numba would have loaded
GATHERED_ROWS = 1024  # of the table, that NumPy copies at a time


class StaticEncoder(TextEncoder):
    tokenizer: StaticTokenizer

    def stream(
        self,
        texts: Iterable[str],
        batch_size: int | None = None,
        unit: bool = False,
        prompt: str | None = None,
        long: str = "head",
    ) -> Iterator[np.ndarray]:
        if long != "head" or self.device != "cpu":
            yield from super().stream(texts, batch_size, unit, prompt, long)
            return
        if batch_size is not None:  # it changes nothing here
            check_count("batch_size", batch_size, 1)
        texts = iter_texts(texts)
        prompt, _ = self.resolve_prompt(prompt)
        with TruncatingTokenizer(self.tokenizer, self.max_seq_length) as tokenize:
            while window := list(itertools.islice(texts, WINDOW)):
                if prompt or set(map(type, window)) != {str}:
                    window = [prompt + check_text(text) for text in window]
                yield from self._encode_window(window, tokenize, unit)

    def _encode_window(self, texts: list[str], tokenize: TruncatingTokenizer, unit: bool) -> list[np.ndarray]:
        table = self.transformer.tokens.weight.data
        is_large = sum(map(len, texts)) >= KERNEL_CHARS
        word_cache = backend.kernel("word_cache", table) if is_large else None
        mean_rows = (backend.kernel("embedding_bag", table) if is_large else None) or embedding_bag
        ids, starts, ends = self._tokenize(texts, tokenize, word_cache)

        def finish(rows: slice) -> np.ndarray:
            vectors = self.project(Tensor(mean_rows(table, ids, starts[rows], ends[rows])))
            return finite_output((normalize(vectors) if unit else vectors).data)

        parts = [slice(start, start + 256) for start in range(0, len(texts), 256)]
        with self.inference():
            return backend.parallel_map(finish, parts, "cpu")

    def _tokenize(self, texts: list[str], tokenize: TruncatingTokenizer, word_cache: Any) -> tuple[Any, ...]:
        """Return the texts' ids, and where each text's ids start and end among them."""
        max_chars = self.tokenizer.max_chars
        heads = texts if max_chars is None else [text[:max_chars] for text in texts]
        packed = None if word_cache is None else self.tokenizer.encode_cached(heads, word_cache)
        tokenize.seen += len(texts)
        if packed is None:
            sequences, were_cut = zip(*(self.tokenizer.cut(text, self.max_seq_length) for text in texts))
            tokenize.cut += sum(were_cut)
            ids, offsets = pack(sequences)
            return ids, offsets[:-1], offsets[1:]
        ids, offsets = packed
        ends = np.minimum(offsets[1:], offsets[:-1] + self.max_seq_length)
        were_cut = ends < offsets[1:]
        if max_chars is not None:
            were_cut |= np.fromiter(map(len, texts), np.int64) > max_chars
        tokenize.cut += int(were_cut.sum())
        if self.tokenizer.dropped_id is None:
            return ids, offsets[:-1], ends
        is_kept = ids != self.tokenizer.dropped_id
        kept_before = np.concatenate([[0], np.cumsum(is_kept)])
        return ids[is_kept], kept_before[offsets[:-1]], kept_before[ends]

    @classmethod
    def read(cls, folder: Folder, **computing: Any) -> "StaticEncoder":
        return cls(**read_static(folder), **computing)

    def write(self, directory: Path, dtype: str = "float32") -> None:
        write_static(self, directory, dtype)


def embedding_bag(table: Any, ids: np.ndarray, starts: np.ndarray, ends: np.ndarray) -> np.ndarray:
    """Return for each text the mean of the rows ids[start:end] of the table, or zeros if it has none.

    It is the kernel's reference op. Texts of one length are summed together, a few at a time.
    """
    lengths = ends - starts
    sums = np.zeros((len(starts), table.shape[1]), table.dtype)
    for length in np.unique(lengths[lengths > 0]).tolist():
        texts = np.flatnonzero(lengths == length)
        for first in range(0, length, GATHERED_ROWS):  # only a very long text takes several turns
            positions = np.arange(first, min(first + GATHERED_ROWS, length))
            step = GATHERED_ROWS // len(positions)
            for some in (texts[n : n + step] for n in range(0, len(texts), step)):
                sums[some] += table[ids[starts[some, None] + positions]].sum(axis=1)
    return sums / np.maximum(lengths, 1).astype(sums.dtype)[:, None]
