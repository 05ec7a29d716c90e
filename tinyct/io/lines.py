"""Bytes to lines: files and pipes, gzip, encodings and line ends."""

import codecs
import gzip
import io
import os
import re
import sys
import zlib
from collections.abc import Generator, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tinyct.errors import warn
from tinyct.io.source import Source

MAX_LINE = 150_000_000  # characters; text8, a corpus on one line, has 100 million
LINE = re.compile(r"\s*\n|.+\n?")
GZIP = b"\x1f\x8b"
BOMS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",  # before UTF-16, whose mark it starts with
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
CONTROL = re.compile(rb"[\x00-\x08\x0e-\x1a]")
SURROGATE = re.compile("[\ud800-\udfff]")


@contextmanager
def open_bytes(source: Source) -> Iterator[tuple[bytes, io.BufferedReader]]:
    """The first bytes of a file or a pipe, and a stream of them all. Gzip is unpacked."""
    try:
        with ExitStack() as stack:
            if source.path == "-":
                file: Any = getattr(sys.stdin, "buffer", None)
                if file is None:
                    raise source.error("it is closed, or not a stream of bytes")
            else:
                file = stack.enter_context(open(os.path.expanduser(source.path), "rb"))
            head, file = _peek(file)
            if head.startswith(GZIP):
                head, file = _peek(stack.enter_context(gzip.open(file)))
            yield head, file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise source.error(f"the gzip data is truncated or damaged ({error})") from error
    except OSError as error:
        raise source.error(f"cannot be read: {error.strerror or error}") from error


def read_lines(source: Source) -> Generator[str, None, None]:
    """The file's lines. Only LF, CRLF and CR end one, and each is given as LF.

    A run of blank lines comes as one item, so that millions of them cost little. `numbered` allows for it.
    """
    with open_bytes(source) as (head, file):
        yield from _decode(source, head, file)


def numbered(lines: Iterable[str], number: int = 1) -> Iterator[tuple[int, str]]:
    for line in lines:
        yield number, line
        number += line.count("\n")


def _decode(source: Source, head: bytes, file: io.BufferedReader) -> Iterator[str]:
    encoding = next((name for bom, name in BOMS.items() if head.startswith(bom)), source.encoding)
    if encoding is None:
        if len(CONTROL.findall(head)) > 2 + len(head) // 50:  # a text may hold a stray one
            raise source.error(
                "a binary file, not text: pass --format parquet or xlsx if it is one, or save it as .csv "
                "(if it is UTF-16 with no byte-order mark, pass --encoding utf-16-le)"
            )
        text = io.TextIOWrapper(file, "utf-8", "surrogateescape")
        return _utf8_or_windows(source, split_lines(source, text))
    return split_lines(source, io.TextIOWrapper(file, encoding))


def split_lines(source: Source, text: Any) -> Iterator[str]:
    done = 0  # lines
    try:
        while block := text.read(4096):
            begun = len(block) - block.rfind("\n") - 1  # of the block's last line
            rest = text.readline(MAX_LINE + 1 - begun) if begun else ""
            if begun + len(rest) > MAX_LINE and not rest.endswith("\n"):
                raise source.error(f"a line has over {MAX_LINE:,} characters", done + block.count("\n") + 1)
            block += rest
            done += block.count("\n")
            yield from LINE.findall(block)
    except UnicodeError as error:
        place = f"after line {done}" if done else "near its start"  # decoding runs ahead of the lines
        raise source.error(
            f"not valid {text.encoding} {place}: it is damaged, or needs another --encoding"
        ) from error


def _utf8_or_windows(source: Source, lines: Iterable[str]) -> Iterator[str]:
    """Bytes that are not UTF-8 arrive as surrogates. Only the lines that hold them are read again."""
    warned = False
    for number, line in numbered(lines):
        if not line.isascii() and SURROGATE.search(line):
            try:
                line = line.encode("utf-8", "surrogateescape").decode("cp1252")
            except UnicodeError:
                raise source.error("neither UTF-8 nor Windows-1252: pass --encoding", number) from None
            if not warned:
                warn(f"{source.where(number)}: not UTF-8, so read as Windows-1252; if wrong, pass --encoding")
                warned = True
        yield line


def _peek(file: io.BufferedIOBase) -> tuple[bytes, io.BufferedReader]:
    """The first bytes, and a stream that still starts with them: a pipe cannot seek back."""
    head = file.read(1024)
    return head, io.BufferedReader(_Rejoined(head, file), 1 << 16)


class _Rejoined(io.RawIOBase):
    def __init__(self, head: bytes, rest: io.BufferedIOBase) -> None:
        self.head = io.BytesIO(head)
        self.rest = rest

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        return self.head.readinto(buffer) or self.rest.readinto1(buffer)
