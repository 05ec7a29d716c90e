"""An answer as a span of a memory: from characters of the text to rows of the memory, and back."""

import numpy as np

from tinyct.models.judge import Document, Memory

LONGEST = 30  # tokens in an answer


def extents(document: Document, memory: Memory) -> np.ndarray:
    """(L, 2): the characters of the text that each token covers, or -1 twice if it is in no block."""
    blocks, found = document.blocks, np.full((len(memory.ids), 2), -1)
    for place, n in enumerate(memory.blocks):
        starts = [*document.tokenizer.locate(text := blocks.text_of(n))[1], len(text)]
        edges = blocks.cuts[n] + np.array(starts[: blocks.sizes[n] + 1])
        found[memory.owner == place] = np.stack([edges[:-1], edges[1:]], axis=1)
    return found


def rows_of(document: Document, memory: Memory, span: tuple[int, int]) -> np.ndarray:
    """The first and the last token of a span of characters, or nothing if the memory lacks it."""
    starts, ends = extents(document, memory).T
    rows = np.flatnonzero((starts >= 0) & (starts < span[1]) & (ends > span[0]))
    return rows[[0, -1]] if len(rows) else rows


def best_span(document: Document, memory: Memory, logits: np.ndarray) -> tuple[str, float]:
    """From the logits (L, 2) of starting and of ending: the likeliest unbroken span, and its probability."""
    starts, ends = extents(document, memory).T
    p = np.exp(logits - logits.max(axis=0))
    p /= p.sum(axis=0)
    run, rows = np.cumsum(starts != np.append(-2, ends[:-1])), np.arange(len(p))  # it changes at a gap
    fits = (run[:, None] == run) & (starts >= 0) & (rows[:, None] <= rows) & (rows < rows[:, None] + LONGEST)
    first, last = np.divmod(np.where(fits, p[:, :1] * p[:, 1], -1).argmax(), len(p))
    text = document.blocks.text[starts[first] : ends[last]].strip() if fits.any() else ""
    return text, float(p[first, 0] * p[last, 1] * fits.any())
