"""Decode lines of text from a file or a pipe, plain or gzipped."""

import gzip
import io
import json
import os
import sys
import zlib
from collections.abc import Generator, Iterator
from contextlib import ExitStack, contextmanager
from typing import Any

from tinyct.io.tables.source import Source

MAX_LINE = 150_000_000  # characters; text8, a corpus on one line, has 100 million


@contextmanager
def open_bytes(source: Source) -> Iterator[Any]:
    try:
        with ExitStack() as stack:
            if source.path != "-":
                file = stack.enter_context(open(os.path.expanduser(source.path), "rb"))
            elif hasattr(sys.stdin, "buffer"):
                file = io.BufferedReader(sys.stdin.buffer)  # type: ignore[arg-type]
                stack.callback(file.detach)  # or it would close standard input
            else:
                raise source.error("it is closed, or not a stream of bytes")
            yield stack.enter_context(gzip.open(file)) if file.peek(2).startswith(b"\x1f\x8b") else file
    except (EOFError, zlib.error, gzip.BadGzipFile) as error:
        raise source.error(f"the gzip data is truncated or damaged ({error})") from error
    except OSError as error:
        raise source.error(f"cannot be read: {error.strerror or error}") from error


def read_lines(source: Source) -> Generator[str, None, None]:
    """Yield each line. LF, CRLF and CR end one, and each is given as LF."""
    with open_bytes(source) as file:
        text = io.TextIOWrapper(file, source.encoding or json.detect_encoding(file.peek(4)))
        number = 1
        try:
            while line := text.readline(MAX_LINE + 1):
                if len(line) > MAX_LINE and not line.endswith("\n"):
                    raise source.error(f"a line has over {MAX_LINE:,} characters", number)
                yield line.removeprefix("\ufeff")  # joined files have a byte-order mark on later lines too
                number += 1
        except UnicodeError as error:
            if isinstance(error, UnicodeDecodeError):  # decoding runs ahead of the lines
                number += error.object[: error.start].count(b"\n")
            advice = "pass --encoding, such as cp1252 or gbk; or --format, if it is Parquet or a workbook"
            raise source.error(f"not valid {text.encoding}: {advice}", number) from error
        finally:
            text.detach()
