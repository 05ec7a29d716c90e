"""The commands and their flags. A flag that is left out is not passed on, so defaults live in one place."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from tinyct import __version__
from tinyct.cli import analyse, commands, language, predict, search
from tinyct.errors import TinyctError
from tinyct.io.tables.source import CHOICE_LABELS, FORMATS
from tinyct.models.checkpoints.families import SIZES
from tinyct.models.pooling import MODES
from tinyct.tasks.analysis.reports import METHODS, TSNE_ROWS
from tinyct.tasks.search.rerank import DEPTH
from tinyct.text.long_text import ENCODING
from tinyct.training.options import KEEP

MODEL = "a model's folder, or its name on the Hugging Face hub"
OBJECTIVE = "one of those that `tinyct objectives` lists"
VECTORS = "a folder of word vectors, or a file in word2vec's text format"
TABLE = ".txt, .csv, .tsv, .jsonl, .json, .parquet or .xlsx, plain or gzipped; - for standard input"
FILE = f"{TABLE}; for a model of images, an .npz or a folder"


class Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        # An abbreviation that works today could be made ambiguous by tomorrow's flag.
        super().__init__(**options, allow_abbrev=False, argument_default=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        raise TinyctError(f"{message} (see {self.prog} --help)")


def build_parser() -> Parser:
    top = Parser(prog="tinyct", description="Train, evaluate and search with encoders of text and images.")
    top.epilog = "Start with `tinyct demo`. `tinyct COMMAND --help` gives a command's flags."
    top.add_argument("--version", action="version", version=f"tinyct {__version__}")
    group = top.add_subparsers(metavar="COMMAND", required=True)

    _command(group, commands.demo, _compute_flags, _json_flag)
    _command(group, commands.info, _json_flag)
    _command(group, commands.objectives, _json_flag)
    add = _command(group, commands.show, _json_flag)
    add("objective", metavar="OBJECTIVE", help=OBJECTIVE)
    add("texts", nargs="+", metavar="TEXT", help="a text, those of a pair or a triplet, or a picture's path")
    add("--model", metavar="M", help=f"for its vocabulary, {MODEL} (default: learn one from the text)")
    add("--seed", type=int, metavar="N", help="decides the masks and the views (default: 0)")
    add("--set", action="extend", nargs="+", metavar="KEY=VALUE", help="the objective's settings")

    _command(group, commands.train, _train_flags, _read_flags, _compute_flags, _json_flag)

    add = _command(group, commands.encode, *ON_VECTORS)
    add("--out", required=True, metavar="FILE.npy", help="where to write the float32 array")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--batch-size", type=int, metavar="N", help="texts in a batch (default: by their length)")
    add("--normalize", action="store_true", help="scale each vector to unit length")
    add("--prompt", metavar="TEXT", help="put this before each text")
    add(
        "--long",
        choices=ENCODING,
        help="the part of a long text to keep, or how to read it in chunks (default: head)",
    )

    evaluations = group.add_parser("eval", help="Score a model.")
    _add_eval_commands(evaluations.add_subparsers(metavar="TASK", required=True))
    _add_vector_commands(group)

    _command(group, predict.predict, *ON_A_FILE)
    add = _command(group, predict.fill_mask, _compute_flags, _json_flag)
    add("model", metavar="MODEL", help=MODEL)
    add("text", metavar="TEXT", help="with [MASK] or <mask> for each masked token")
    add("--top", type=int, metavar="K", help="candidates for each masked token (default: 5)")
    _add_language_commands(group)
    return top


def _add_language_commands(group: Any) -> None:
    add = _command(group, language.generate, _compute_flags, _json_flag)
    add("model", metavar="MODEL", help=MODEL)
    add("prompt", metavar="PROMPT", help="the start of the text, or T5's input")
    add("--max-tokens", type=int, metavar="N", help="the most to write (default: 50)")
    add("--greedy", action="store_true", help="always take the likeliest token")
    add("--temperature", type=float, metavar="T", help="divides the logits before sampling (default: 1)")
    add("--top-k", type=int, metavar="K", help="sample from the K likeliest; 0 for all (default: 50)")
    add(
        "--top-p",
        type=float,
        metavar="P",
        help="keep the fewest tokens whose probabilities add up to P (default: 1)",
    )
    add("--seed", type=int, metavar="N", help="decides the sampling (default: a new seed each time)")

    add = _command(group, language.nearest, _json_flag)
    add("model", metavar="MODEL", help=VECTORS)
    add("words", nargs="+", metavar="WORD")
    add("--minus", action="extend", nargs="+", metavar="WORD", help="words to subtract")
    add("--top", type=int, metavar="K", help="how many words (default: 10)")


def _add_eval_commands(group: Any) -> None:
    _command(group, analyse.sts, *ON_VECTORS)
    _command(group, predict.classify, *ON_A_FILE)
    _command(group, predict.answers, *ON_A_FILE)

    add = _command(group, predict.tags, _read_flags, _compute_flags, _json_flag)
    add("model", metavar="MODEL", help=MODEL)
    add("file", metavar="FILE", help="JSON Lines of tokens and tags, or CoNLL; - for standard input")

    add = _command(group, language.words, _read_flags, _json_flag)
    add("model", metavar="MODEL", help=VECTORS)
    add("file", metavar="FILE", help=f"two words and a score, or the four words of an analogy: {TABLE}")

    add = _command(group, language.prompt, *ON_A_FILE)
    add("--examples", metavar="FILE", help="solved rows of the same kind, to show in the prompt")
    add("--shots", type=int, metavar="K", help="how many of them (default: 4)")
    add("--instruction", metavar="TEXT", help="what opens the prompt")
    add("--template", metavar="TEXT", help=r"a row, with {1} and {2} for its texts (default: {1}\nAnswer:)")
    add(
        "--word",
        action="extend",
        nargs="+",
        metavar="LABEL=TEXT",
        help="what stands for a label (default: itself)",
    )
    add(
        "--sum",
        action="store_true",
        dest="summed",
        help="add up an answer's log-probabilities, not average them",
    )
    add("--seed", type=int, metavar="N", help="decides the examples (default: 0)")

    add = _command(group, search.retrieval, *ON_VECTORS, _prompt_flags, _rerank_flags)
    add("--split", metavar="NAME", help="if FILE is a BEIR folder, which of its qrels (default: test)")
    add("--corpus", metavar="FILE", help="further documents to search")
    add("--top", type=int, metavar="K", help="how far down each ranking to look (default: 10)")

    add = _command(group, analyse.probe, _read_flags, _compute_flags, _json_flag, _truncate_flag)
    add("model", metavar="MODEL", help=MODEL)
    add("train", metavar="TRAIN", help=f"labelled rows to fit the classifiers to: {FILE}")
    add("test", metavar="TEST", help="labelled rows to score them on")


def _add_vector_commands(group: Any) -> None:
    add = _command(group, search.index, *ON_VECTORS, _prompt_flags, _id_flag)
    add("--out", required=True, metavar="DIR", help="the folder for the texts, their vectors and the model")
    add("--overwrite", action="store_true", help="replace the index in DIR")

    add = _command(group, search.search, *ON_VECTORS, _prompt_flags, _id_flag, _rerank_flags)
    add("query", metavar="QUERY", help="the text to look for; for images, a picture or the number of a row")
    add("--top", type=int, metavar="K", help="how many results (default: 10)")
    add(
        "--where",
        action="append",
        metavar="KEY=VALUE",
        help="only rows with this metadata; repeatable, and the values of one key are alternatives",
    )

    add = _command(group, analyse.cluster, *ON_VECTORS)
    add("--clusters", type=int, metavar="K", help="how many (default: one for each label, or else 2 to 20)")
    add("--seed", type=int, metavar="N", help="decides the first centres (default: 0)")

    add = _command(group, analyse.outliers, *ON_VECTORS)
    add("--normal", metavar="FILE", help="normal examples (default: the other rows of FILE)")
    add(
        "--outlier-label",
        action="append",
        metavar="L",
        help="a label of true outliers, for AUROC; repeatable",
    )
    add("--neighbours", type=int, metavar="K", help="score by the K-th nearest normal row (default: 5)")
    add("--top", type=int, metavar="K", help="how many rows to show (default: 10)")

    add = _command(group, analyse.map, *ON_VECTORS)
    add("--out", metavar="FILE.png", help="the 2-D projection: .png, .svg or .pdf (default: map.png)")
    add("--overwrite", action="store_true", help="replace that file if it exists")
    add("--method", choices=METHODS, help="(default: pca)")
    add("--sample", type=int, metavar="N", help=f"draw N random rows (default: all; for tsne, {TSNE_ROWS:,})")


def _command(group: Any, function: Callable[..., None], *flags: Callable[[Parser], None]) -> Any:
    """Add the command that runs `function`, with these groups of flags. Return its `add_argument`."""
    name = function.__name__.replace("_", "-")
    command = group.add_parser(name, help=function.__doc__, description=function.__doc__)
    command.set_defaults(command=function)
    for add_to in flags:
        add_to(command)
    return command.add_argument


def _model_and_file(command: Parser) -> None:
    command.add_argument("model", metavar="MODEL", help=MODEL)
    command.add_argument("file", metavar="FILE", help=FILE)


def _train_flags(command: Parser) -> None:
    command.epilog = "Each objective has its own defaults, which `tinyct objectives --json` lists."
    add = command.add_argument
    add("objective", metavar="OBJECTIVE", help=OBJECTIVE)
    add("data", metavar="DATA", help=f"the rows that the objective takes: {FILE}")
    add(
        "--out", required=True, metavar="DIR", help="the folder for the model, its log and its training state"
    )
    add("--model", metavar="M", help=f"start from {MODEL}")
    add("--size", choices=SIZES, help="or start from scratch, learning a vocabulary (default: tiny)")
    add("--steps", type=int, metavar="N", help="how many updates; 0 saves the untrained model")
    add("--epochs", type=int, metavar="N", help="or how many passes over the data (default: the objective's)")
    add("--batch-size", type=int, metavar="N", help="examples in a step, over all processes")
    add(
        "--chunk-size",
        type=int,
        metavar="N",
        help="examples embedded at a time; lower it to save memory; it changes only batch norm's results",
    )
    add(
        "--lr",
        type=float,
        metavar="X",
        help="peak learning rate (for text from scratch, 0.128 / width by default)",
    )
    add("--max-length", type=int, metavar="N", help="tokens in a sequence")
    add("--pooling", metavar="P", help=f"{', '.join(MODES)} (default: the model's own, or mean)")
    add(
        "--query-prompt", metavar="TEXT", help="put before the first text of a pair, and saved with the model"
    )
    add("--document-prompt", metavar="TEXT", help="likewise before the others")
    add("--seed", type=int, metavar="N", help="decides the order, the dropout and new weights (default: 0)")
    add(
        "--eval",
        metavar="FILE",
        help="scored pairs, queries and documents, a BEIR folder, labelled or tagged data, or a corpus",
    )
    add(
        "--keep",
        choices=KEEP,
        help="which model to save, the start included (default: last; for retrieval and few-shot, best)",
    )
    add(
        "--corpus",
        metavar="FILE",
        help="for retrieval: further documents, to mine negatives from and to search",
    )
    add("--plot", metavar="FILE.png", help="draw the loss, alignment and uniformity over the steps")
    add(
        "--save-every",
        type=int,
        metavar="N",
        help="steps between checkpoints (default: 500; for word vectors, 10,000)",
    )
    add("--resume", action="store_true", help="continue the run in DIR; give the same flags as before")
    add("--overwrite", action="store_true", help="replace the run in DIR")
    shared = "warmup, weight_decay, max_grad_norm, dropout, vocab_size, optimizer, freeze, matryoshka"
    add(
        "--set", action="extend", nargs="+", metavar="KEY=VALUE", help=f"an objective's settings, or {shared}"
    )


def _read_flags(command: Parser) -> None:
    add = command.add_argument_group("reading the files (by default, worked out from each)").add_argument
    add("--column", action="append", metavar="NAME", help="a column's name, or its number from 1; repeatable")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first row names the columns")
    add("--delimiter", metavar="C", help="one character, or the word tab")
    add("--quotes", action=argparse.BooleanOptionalAction, help="whether quotes enclose cells, or are text")
    add("--encoding", metavar="NAME", help="if it is not Unicode, such as cp1252 or gbk")
    add("--format", choices=FORMATS)
    add("--sheet", metavar="NAME", help="which sheet of a workbook")
    add("--no-label", action="append", metavar="VALUE", help="a value that means no label; repeatable")
    add("--choice-label", choices=CHOICE_LABELS, help="how a label names the right choice")


def _prompt_flags(command: Parser) -> None:
    add = command.add_argument_group("prompts (by default, the model's own)").add_argument
    add("--query-prompt", metavar="TEXT", help="put this before each query")
    add("--document-prompt", metavar="TEXT", help="put this before each document")


def _id_flag(command: Parser) -> None:
    add = command.add_argument
    add("--id-column", metavar="NAME", help="the column of ids (default: id or _id, or else the row numbers)")


def _rerank_flags(command: Parser) -> None:
    add = command.add_argument_group("reranking").add_argument
    add("--rerank", metavar="MODEL", help="a cross-encoder, to reorder the nearest documents")
    add("--rerank-depth", type=int, metavar="N", help=f"how many; at least --top (default: {DEPTH})")


def _truncate_flag(command: Parser) -> None:
    add = command.add_argument
    add("--truncate-dim", type=int, metavar="N", help="keep only the first N values of each vector")


def _compute_flags(command: Parser) -> None:
    add = command.add_argument_group("computing").add_argument
    add("--device", metavar="D", help="cpu (the default) or cuda")
    add("--threads", type=int, metavar="N", help="CPU threads (default: one for each core)")
    add(
        "--precision",
        metavar="P",
        help="float32 (the default) or bfloat16; or int8, on a CPU and not to train",
    )


def _json_flag(command: Parser) -> None:
    command.add_argument("--json", action="store_true", dest="as_json", help="print the result as JSON")


ON_A_FILE = _model_and_file, _read_flags, _compute_flags, _json_flag
ON_VECTORS = *ON_A_FILE, _truncate_flag
