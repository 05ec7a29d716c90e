"""Read and write word2vec's formats. As text, each line is a name and its numbers, below optional counts."""

import io
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tinyct.io.tables.source import Source
from tinyct.io.tables.text import open_bytes, read_lines

MAX_WIDTH = 100_000
MAX_NAME = 10_000  # bytes, in the binary format
COUNTS = re.compile(r"([0-9]{1,18})[ \t]+([0-9]{1,18})")
# Any line of counts, then a name and digits.
TEXT_START = re.compile(rb"(\d+ \d+\s+|(?!\d+ \d+\s))\S+[ \t]([-+.\deE \t\r]{3,}\n|[-+.\deE \t]{16})")

Vectors = tuple[list[str], list[np.ndarray], int | None]  # names, vectors, and how many the header declares


def write_vectors(path: Path, names: Sequence[str], vectors: np.ndarray) -> None:
    """Write the text format, with the nine digits that read back as the very same float32."""
    line = "%s" + " %.9g" * vectors.shape[1] + "\n"
    with open(path, "w", encoding="utf-8", errors="replace", newline="") as file:
        file.write(f"{len(names)} {vectors.shape[1]}\n")
        file.writelines(line % (name, *row.tolist()) for name, row in zip(names, vectors))


def read_vectors(source: Source) -> tuple[list[str], np.ndarray]:
    names, rows, expected = _read_binary(source) if _is_binary(source) else _read_text(source)
    if not rows or expected not in (None, len(rows)):
        raise source.error(f"there are {len(rows)} vectors, and there should be {expected or 'some'}")
    return names, np.stack(rows)


def _read_text(source: Source) -> Vectors:
    """Read the text format. A name ends at a tab if the line has one, and otherwise at an ASCII space."""
    names: list[str] = []
    rows: list[np.ndarray] = []
    expected = None
    for number, line in enumerate(read_lines(source), 1):
        if line.isspace():
            continue
        line = line.strip(" \t\n")
        name, _, rest = line.partition("\t" if "\t" in line else " ")
        cells = rest.split(maxsplit=MAX_WIDTH)
        if not rows and expected is None and COUNTS.fullmatch(line):
            expected = int(name)
            continue
        try:
            row = np.array(cells, np.float32)
        except ValueError:
            row = np.empty(0, np.float32)
        width = len(rows[0]) if rows else row.size
        if row.size == 0 or row.size != width or not np.isfinite(row).all():
            raise source.error(f"expected a name and {width if rows else 'some'} finite numbers", number)
        names.append(name)
        rows.append(row)
    return names, rows, expected


def _is_binary(source: Source) -> bool:
    """Return whether a .bin file really is binary: by default gensim writes text, whatever the name."""
    if source.extension != "bin":
        return False
    with open_bytes(source) as file:
        return TEXT_START.match(file.read(1024)) is None


def _read_binary(source: Source) -> Vectors:
    """Read the binary format: the counts, then each name, a space, its float32s and perhaps a line end."""
    names: list[str] = []
    rows: list[np.ndarray] = []
    with open_bytes(source) as file:
        counts = COUNTS.fullmatch(file.readline(100).decode("latin-1").strip())
        if counts is None or not 0 < int(counts[2]) <= MAX_WIDTH:
            raise source.error("not word2vec's binary format, which opens with a count of words and a width")
        size = 4 * int(counts[2])
        while name := _read_name(file):
            data = file.read(size)
            if len(name) > MAX_NAME or len(data) < size:
                raise source.error(f"it is truncated or damaged at vector {len(rows) + 1}")
            row = np.frombuffer(data, "<f4")
            if not np.isfinite(row).all():
                raise source.error(f"vector {len(rows) + 1} has a number that is not finite")
            names.append(name.decode(errors="replace"))  # word2vec cuts a long word at any byte
            rows.append(row)
    return names, rows, int(counts[1])


def _read_name(file: io.BufferedReader) -> bytes:
    name = b""
    while len(name) <= MAX_NAME and (byte := file.read(1)) not in (b" ", b""):
        if name or byte != b"\n":
            name += byte
    return name
