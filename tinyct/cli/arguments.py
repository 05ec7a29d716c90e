"""The commands and their flags. A flag that is left out is not passed on, so defaults live in one place."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from tinyct import __version__
from tinyct.cli import commands
from tinyct.errors import TinyctError
from tinyct.io.source import FORMATS
from tinyct.models.families import SIZES
from tinyct.models.pooling import MODES

MODEL = "a model's folder, or its name on the Hugging Face hub"
FILE = ".txt, .csv, .tsv or .jsonl, plain or gzipped; - for standard input"


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could be made ambiguous by tomorrow's flag.
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise TinyctError(f"{message} (see {self.prog} --help)")


def parser() -> Parser:
    top = Parser(prog="tinyct", description="Train, evaluate and search with sentence encoders.")
    top.add_argument("--version", action="version", version=f"tinyct {__version__}")
    group = top.add_subparsers(metavar="COMMAND", required=True)

    _command(group, commands.demo, _computing, _reporting)
    _command(group, commands.info, _reporting)
    _command(group, commands.objectives, _reporting)
    _command(group, commands.train, _training, _reading, _computing, _reporting)

    add = _command(group, commands.encode, _model_and_file, _reading, _computing, _reporting)
    add("--out", required=True, metavar="FILE.npy", help="where to write the float32 array")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--batch-size", type=int, metavar="N", help="texts in a batch (default: by their length)")
    add("--normalize", action="store_true", help="scale each vector to unit length")
    add("--prompt", metavar="TEXT", help="put this before each text")

    tasks = group.add_parser("eval", help="Score a model.").add_subparsers(metavar="TASK", required=True)
    _command(tasks, commands.sts, _model_and_file, _reading, _computing, _reporting)

    add = _command(group, commands.search, _model_and_file, _reading, _computing, _reporting)
    add("query", metavar="QUERY", help="the text to look for")
    add("--top", type=int, metavar="K", help="how many results (default: 10)")
    return top


def _command(group: Any, function: Callable[..., None], *flags: Callable[[Parser], None]) -> Any:
    command = group.add_parser(function.__name__, help=function.__doc__, description=function.__doc__)
    command.set_defaults(command=function)
    for add_to in flags:
        add_to(command)
    return command.add_argument


def _model_and_file(command: Parser) -> None:
    command.add_argument("model", metavar="MODEL", help=MODEL)
    command.add_argument("file", metavar="FILE", help=FILE)


def _training(command: Parser) -> None:
    add = command.add_argument
    add("objective", metavar="OBJECTIVE", help="one of those that `tinyct objectives` lists")
    add("data", metavar="DATA", help=f"texts or pairs: {FILE}")
    add(
        "--out", required=True, metavar="DIR", help="the folder for the model, its log and its training state"
    )
    add("--model", metavar="M", help=f"start from {MODEL}")
    add("--size", choices=SIZES, help="or start from scratch, learning a vocabulary (default: tiny)")
    add("--steps", type=int, metavar="N", help="how many updates; 0 saves the untrained model")
    add("--epochs", type=int, metavar="N", help="or how many passes over the data (default: 1)")
    add("--batch-size", type=int, metavar="N", help="examples in a step (default: 64)")
    add(
        "--lr",
        type=float,
        metavar="X",
        help="peak learning rate (default: 3e-5; from scratch, 0.128 / width)",
    )
    add(
        "--max-length", type=int, metavar="N", help="tokens kept (default: 128; simcse from a checkpoint, 32)"
    )
    add("--pooling", metavar="P", help=f"{', '.join(MODES)} (default: the model's own, or mean)")
    add("--seed", type=int, metavar="N", help="decides the order, the dropout and new weights (default: 0)")
    add("--eval", metavar="FILE", help="scored pairs to evaluate on, at the start and at each checkpoint")
    add("--save-every", type=int, metavar="N", help="steps between checkpoints (default: 500)")
    add("--resume", action="store_true", help="go on with the run in DIR; give the same flags as before")
    add("--overwrite", action="store_true", help="replace the run in DIR")
    shared = "warmup, weight_decay, max_grad_norm, dropout, vocab_size"
    add(
        "--set", action="extend", nargs="+", metavar="KEY=VALUE", help=f"an objective's settings, or {shared}"
    )


def _reading(command: Parser) -> None:
    add = command.add_argument_group("reading the file (by default, worked out from it)").add_argument
    add("--column", action="append", metavar="NAME", help="a column's name, or its number from 1; repeatable")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--delimiter", metavar="C", help="one character, or the word tab")
    add("--encoding", metavar="NAME", help="such as utf-16-le or gb18030")
    add("--format", choices=FORMATS)


def _computing(command: Parser) -> None:
    add = command.add_argument_group("computing").add_argument
    add("--device", metavar="D", help="cpu (the default) or cuda")
    add("--threads", type=int, metavar="N", help="CPU threads (default: one for each core)")
    add("--precision", metavar="P", help="float32 (the default), or bfloat16 on cuda")


def _reporting(command: Parser) -> None:
    command.add_argument("--json", action="store_true", dest="as_json", help="print the result as JSON")
