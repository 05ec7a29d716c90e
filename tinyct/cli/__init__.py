"""The command line. It parses and prints; the work is in tinyct.tasks."""

import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any

from tqdm import tqdm

from tinyct.backend import first_line, out_of_memory
from tinyct.cli.arguments import parser
from tinyct.errors import TinyctError, TinyctWarning


def main(argv: Sequence[str] | None = None) -> int:
    """Returns the exit status: 0, 2 for a user's mistake, 130 after Ctrl-C."""
    with warnings.catch_warnings():
        warnings.simplefilter("always", TinyctWarning)
        warnings.showwarning = _show_warning
        try:
            arguments = vars(parser().parse_args(argv))
            arguments.pop("command")(**arguments)
            sys.stdout.flush()
            return 0
        except TinyctError as error:
            _tell(f"error: {error}")
        except (MemoryError, RuntimeError) as error:
            if not out_of_memory(error):
                raise
            _tell(f"error: out of memory; try a smaller batch or shorter texts ({first_line(error)})")
        except BrokenPipeError:  # as after `| head`
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
            return 141
        except KeyboardInterrupt:
            _tell("interrupted")
            return 130
    return 2


def _show_warning(message: Any, *_: Any, **__: Any) -> None:
    _tell(f"warning: {message}")


def _tell(message: str) -> None:
    tqdm.write("tinyct: " + " ".join(message.splitlines()), file=sys.stderr)
