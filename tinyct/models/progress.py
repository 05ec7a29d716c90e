"""A progress bar over the rows that a model gives."""

from collections.abc import Iterable, Iterator

import numpy as np


def track(chunks: Iterable[np.ndarray], progress: bool, total: int | None = None) -> Iterator[np.ndarray]:
    """Yield the chunks unchanged, counting their rows on a bar if standard error is a terminal."""
    if not progress:
        yield from chunks
        return
    from tqdm import tqdm

    with tqdm(total=total, unit=" rows", disable=None, leave=False) as bar:
        for chunk in chunks:
            bar.update(len(chunk))
            yield chunk
