"""Files of word vectors."""

import struct

import numpy as np
import pytest
from small_tables import compress

from tinyct.errors import TinyctError
from tinyct.io.storage.word2vec import read_vectors

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects

WORDS = ["the", "10\u2009000", "\u00a0", "café"]
VECTORS = np.array(
    [[0.5, -1], [2, 0.25], [1e-3, 7], [8.0000095, 3]], np.float32
)  # one holds a line end's byte
TEXT = "".join(f"{word} {x!r} {y!r} \n" for word, (x, y) in zip(WORDS, VECTORS.tolist()))


def binary(end):
    records = [word.encode() + b" " + row.astype("<f4").tobytes() + end for word, row in zip(WORDS, VECTORS)]
    return b"4 2\n" + b"".join(records)


@pytest.mark.parametrize(
    "name, content",
    [
        ("glove.txt", TEXT),
        ("a.vec", "4 2\n" + TEXT),
        ("text.bin", "4 2\n" + TEXT),
        ("glove.bin", TEXT),
        ("a.bin", binary(b"\n")),
        ("unended.bin", binary(b"")),
        ("a.bin.gz", compress(binary(b"\n"))),
    ],
    ids=lambda value: str(value)[:12],
)
def test_each_format_gives_the_words_and_their_vectors(read, name, content):
    words, vectors = read(read_vectors, name, content)
    assert words == WORDS
    np.testing.assert_array_equal(vectors, VECTORS)


@pytest.mark.parametrize(
    "content, message",
    [
        (binary(b"\n")[:-4], "truncated or damaged at vector 4"),
        (b"9" + binary(b"\n"), "there are 4 vectors, and there should be 94"),
        (b"1 99999999999\na \0\0\0\0", "not word2vec's binary format"),
        (b"\xba\x16\x4f\x2f\x0c\0\0\0", "not word2vec's binary format"),
        (b"1 1\na " + struct.pack("<f", float("nan")), "not finite"),
    ],
)
def test_a_damaged_binary_file_is_refused(read, content, message):
    with pytest.raises(TinyctError, match=message):
        read(read_vectors, "a.bin", content)
