"""The word2vec text format: a name and its numbers on each line, under an optional line of two counts."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tinyct.io.lines import read_lines
from tinyct.io.source import Source


def write_vectors(path: Path, names: Sequence[str], vectors: np.ndarray) -> None:
    """Nine digits give back the very same float32."""
    line = "%s" + " %.9g" * vectors.shape[1] + "\n"
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(f"{len(names)} {vectors.shape[1]}\n")
        file.writelines(line % (name, *row.tolist()) for name, row in zip(names, vectors))


def read_vectors(source: Source) -> tuple[list[str], np.ndarray]:
    """A name has no spaces, unless a tab follows it."""
    rows: list[np.ndarray] = []
    names, promised = [], None
    for number, line in enumerate(read_lines(source), 1):
        name, *rest = line.strip().split("\t" if "\t" in line.strip() else None, 1) or [""]
        cells = "".join(rest).split()
        if not name:
            continue
        if not rows and promised is None and len(cells) == 1 and (name + cells[0]).isdecimal():
            promised = int(name)
            continue
        try:
            row = np.array(cells, np.float32)
        except ValueError:
            row = np.empty(0, np.float32)
        if not row.size or not np.isfinite(row).all() or (rows and row.shape != rows[0].shape):
            raise source.error(
                f"expected a name and {len(rows[0]) if rows else 'some'} finite numbers", number
            )
        names.append(name)
        rows.append(row)
    if not rows or promised not in (None, len(rows)):
        raise source.error(f"there are {len(rows)} vectors, and there should be {promised or 'some'}")
    return names, np.stack(rows)
