"""The command line. It parses and prints; the work is in tinyct.tasks and tinyct.training."""

import contextlib
import functools
import os
import signal
import sys
import threading
import warnings
from collections.abc import Iterator, Sequence

from tqdm import tqdm

from tinyct.backend import first_line, out_of_memory
from tinyct.cli.output import discard, write_out
from tinyct.cli.parser import build_parser
from tinyct.errors import TinyctError, TinyctWarning, escaped


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command, and return the exit status: 0, 2 for a user's mistake, or 130 after Ctrl-C."""
    with warnings.catch_warnings(), _exit_on_sigterm():
        warnings.simplefilter("always", TinyctWarning)
        warnings.filterwarnings("ignore", module="openpyxl")  # of styles that it would not save again
        print_once = functools.cache(_print_stderr)  # a model or a file that is used twice warns twice
        warnings.showwarning = lambda message, *_, **__: print_once(f"warning: {message}")
        try:
            _run(argv)
            return 0
        except BrokenPipeError:  # as after `| head`
            return 141
        except (TinyctError, OSError) as error:
            _print_stderr(f"error: {error}")
        except (MemoryError, RuntimeError, ValueError) as error:
            if not out_of_memory(error):
                raise
            _print_stderr(f"error: out of memory; try a smaller batch or shorter texts ({first_line(error)})")
        except OverflowError as error:
            _print_stderr(f"error: a number is too large ({first_line(error)})")
        except KeyboardInterrupt:
            _print_stderr("interrupted")
            return 130
    return 2


def _run(argv: Sequence[str] | None) -> None:
    try:
        arguments = vars(build_parser().parse_args(argv))
    except SystemExit:
        write_out("")  # --help may still be in the buffer
        raise
    command = arguments.pop("command")
    command(**arguments)


@contextlib.contextmanager
def _exit_on_sigterm() -> Iterator[None]:
    """Let SIGTERM end the process even as a container's PID 1, which gets only the signals it handles."""
    is_main = threading.current_thread() is threading.main_thread()
    if os.getpid() != 1 or not is_main or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    signal.signal(signal.SIGTERM, lambda number, _: sys.exit(128 + number))
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)


def _print_stderr(message: str) -> None:
    try:
        tqdm.write("tinyct: " + escaped(" ".join(message.splitlines())), file=sys.stderr)
    except OSError:  # only the exit status is left to tell
        discard(sys.stderr)
