"""Many texts as two arrays, so that a file of them can be mapped into memory and read one text at a time."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass

import numpy as np


@dataclass(frozen=True)
class PackedTexts:
    data: np.ndarray  # the UTF-8 of them all, end to end
    offsets: np.ndarray  # (N + 1,)

    @classmethod
    def pack(cls, texts: Iterable[str]) -> "PackedTexts":
        encoded = [text.encode(errors="surrogatepass") for text in texts]
        offsets = np.cumsum([0, *map(len, encoded)], dtype=np.int64)
        return cls(np.frombuffer(b"".join(encoded), np.uint8), offsets)

    def is_whole(self) -> bool:
        data, offsets = self.data, self.offsets
        if (data.dtype, data.ndim, offsets.dtype, offsets.ndim) != (np.uint8, 1, np.int64, 1) or not len(
            offsets
        ):
            return False
        return offsets[0] == 0 and offsets[-1] == len(data) and bool((offsets[:-1] <= offsets[1:]).all())

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __getitem__(self, row: int) -> str:
        """Raises UnicodeDecodeError if the bytes are damaged."""
        return self.data[self.offsets[row] : self.offsets[row + 1]].tobytes().decode(errors="surrogatepass")

    def __iter__(self) -> Iterator[str]:
        return (self[row] for row in range(len(self)))
