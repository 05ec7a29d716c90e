"""Many texts as two arrays, so that a file of them can be mapped into memory and read one text at a time."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np

from tinyct.errors import TinyctError


@dataclass(frozen=True)
class StringArray:
    data: np.ndarray  # the UTF-8 of them all, end to end
    offsets: np.ndarray  # (N + 1,)
    name: str = "the file"  # where the texts came from, for messages

    @classmethod
    def pack(cls, texts: Iterable[str]) -> "StringArray":
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        lengths = np.fromiter(map(len, encoded), np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), _offsets(lengths))

    @classmethod
    def join(cls, parts: Sequence["StringArray"]) -> "StringArray":
        lengths = np.concatenate([np.diff(part.offsets) for part in parts])
        return cls(np.concatenate([part.data for part in parts]), _offsets(lengths))

    def select(self, kept: np.ndarray) -> "StringArray":
        """Return the texts where the mask (N,) is true."""
        lengths = np.diff(self.offsets)
        return StringArray(self.data[np.repeat(kept, lengths)], _offsets(lengths[kept]))

    def is_valid(self) -> bool:
        offsets = self.offsets
        if self.data.dtype != np.uint8 or self.data.ndim != 1:
            return False
        if offsets.dtype != np.int64 or offsets.ndim != 1 or not len(offsets):
            return False
        in_order = bool((offsets[:-1] <= offsets[1:]).all())
        return in_order and offsets[0] == 0 and offsets[-1] == len(self.data)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, position: int) -> str:
        encoded = self.data[self.offsets[position] : self.offsets[position + 1]].tobytes()
        try:
            return encoded.decode(errors="surrogatepass")
        except UnicodeDecodeError as error:
            raise TinyctError(f"{self.name} is damaged: a text is not UTF-8") from error

    def __iter__(self) -> Iterator[str]:
        return (self[position] for position in range(len(self)))


def _offsets(lengths: np.ndarray) -> np.ndarray:
    return np.concatenate([[0], np.cumsum(lengths)], dtype=np.int64)
