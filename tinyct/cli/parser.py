"""The commands and their flags. A flag that is left out is not passed on, so defaults live in one place."""

import argparse
from collections.abc import Callable
from typing import Any, NoReturn

from tinyct import __version__
from tinyct.cli import analyse, commands, predict, search, serve
from tinyct.errors import TinyctError
from tinyct.io.tables.source import CHOICE_LABELS, FORMATS
from tinyct.models.checkpoints.families import SIZES
from tinyct.models.pooling import MODES
from tinyct.tasks.analysis.reports import METHODS, TSNE_ROWS
from tinyct.tasks.search.persistence import VECTORS as STORED_VECTORS
from tinyct.tasks.search.rerank import DEPTH
from tinyct.text.long_text import ENCODING

MODEL = "a model's folder, or its name on the Hugging Face hub"
OBJECTIVE = "one of those that `tinyct objectives` lists"
VECTORS = "a folder of word vectors, or a file in word2vec's text format"
HYBRID = "add keyword search (BM25) to the vectors"
ID_COLUMN = "the column of ids (default: id or _id, or else the row numbers)"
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

    _command(group, commands.demo, _compute_flags)
    _command(group, commands.info)
    _command(group, commands.objectives)
    add = _command(group, commands.show)
    add("objective", OBJECTIVE)
    add("texts TEXT", "a text, those of a pair or a triplet, or a picture's path", nargs="+")
    add("--model M", f"for its vocabulary, {MODEL} (default: learn one from the text)")
    add("--seed N", "decides the masks and the views (default: 0)")
    add("--set KEY=VALUE ...", "the objective's settings")

    _command(group, commands.train, _train_flags, _read_flags, _compute_flags)

    add = _command(group, commands.encode, *ON_VECTORS)
    add("--out FILE.npy", "where to write the float32 array", required=True)
    add("--overwrite", "replace that file if it exists")
    add("--batch-size N", "texts in a batch (default: by their length)")
    add("--normalize", "scale each vector to unit length")
    add("--prompt TEXT", "put this before each text")
    add(
        "--long",
        "the part of a long text to keep, or how to read it in chunks (default: head)",
        choices=ENCODING,
    )

    evaluations = group.add_parser("eval", help="Score a model.")
    _add_eval_commands(evaluations.add_subparsers(metavar="TASK", required=True))
    _add_vector_commands(group)

    _command(group, predict.predict, *ON_A_FILE)
    add = _command(group, predict.fill_mask, _compute_flags)
    add("model", MODEL)
    add("text", "with [MASK] or <mask> for each masked token")
    add("--top K", "candidates for each masked token (default: 5)")
    _add_language_commands(group)

    add = _command(group, serve.serve, _compute_flags, _truncate_flag, reports=False)
    add("model", MODEL)
    add("--rerank MODEL", "a cross-encoder, for /v1/rerank")
    add("--host ADDRESS", "where to listen (default: 127.0.0.1); any other needs TINYCT_API_KEY")
    add("--port N", "(default: 8000)")
    return top


def _add_language_commands(group: Any) -> None:
    add = _command(group, predict.generate, _compute_flags)
    add("model", MODEL)
    add("prompt", "the start of the text, or T5's input")
    add("--max-tokens N", "the most to write (default: 50)")
    add("--greedy", "always take the likeliest token")
    add("--temperature T", "divides the logits before sampling (default: 1)", type=float)
    add("--top-k K", "sample from the K likeliest; 0 for all (default: 50)")
    add("--top-p P", "keep the fewest tokens whose probabilities add up to P (default: 1)", type=float)
    add("--seed N", "decides the sampling (default: a new seed each time)")

    add = _command(group, predict.nearest)
    add("model", VECTORS)
    add("words WORD", "", nargs="+")
    add("--minus WORD ...", "words to subtract")
    add("--top K", "how many words (default: 10)")


def _add_eval_commands(group: Any) -> None:
    _command(group, analyse.sts, *ON_VECTORS)
    _command(group, predict.classify, *ON_A_FILE)
    _command(group, predict.answers, *ON_A_FILE)

    add = _command(group, predict.tags, _read_flags, _compute_flags)
    add("model", MODEL)
    add("file", "JSON Lines of tokens and tags, or CoNLL; - for standard input")

    add = _command(group, predict.words, _read_flags)
    add("model", VECTORS)
    add("file", f"two words and a score, or the four words of an analogy: {TABLE}")

    add = _command(group, predict.prompt, *ON_A_FILE)
    add("--examples FILE", "solved rows of the same kind, to show in the prompt")
    add("--shots K", "how many of them (default: 4)")
    add("--instruction TEXT", "what opens the prompt")
    add("--template TEXT", r"a row, with {1} and {2} for its texts (default: {1}\nAnswer:)")
    add("--word LABEL=TEXT ...", "what stands for a label (default: itself)")
    add("--sum", "add up an answer's log-probabilities, not average them", dest="summed")
    add("--seed N", "decides the examples (default: 0)")

    add = _command(group, search.retrieval, *ON_VECTORS, _prompt_flags, _rerank_flags)
    add("--split NAME", "if FILE is a BEIR folder, which of its qrels (default: test)")
    add("--corpus FILE", "further documents to search")
    add("--hybrid", HYBRID)
    add("--top K", "how far down each ranking to look (default: 10)")

    add = _command(group, analyse.probe, _read_flags, _compute_flags, _truncate_flag)
    add("model", MODEL)
    add("train", f"labelled rows to fit the classifiers to: {FILE}")
    add("test", "labelled rows to score them on")


def _add_vector_commands(group: Any) -> None:
    add = _command(group, search.index, *ON_VECTORS, _document_flags, _prompt_flags)
    add("--out DIR", "the folder for the texts, their vectors and the model", required=True)
    add("--overwrite", "replace the index in DIR")
    add("--update", "bring the index in DIR up to date, encoding only what has changed")
    add("--vectors", "binary is faster and needs less memory (default: float32)", choices=STORED_VECTORS)

    add = _command(
        group,
        search.search,
        _search_arguments,
        *ON_VECTORS[1:],
        _document_flags,
        _prompt_flags,
        _rerank_flags,
    )
    add("--top K", "how many results (default: 10)")
    add("--where KEY=VALUE", "only texts with this metadata; also 'KEY>=VALUE' and the like", action="append")
    add("--hybrid", HYBRID)

    add = _command(group, analyse.cluster, *ON_VECTORS)
    add("--clusters K", "how many (default: one for each label, or else 2 to 20)")
    add("--seed N", "decides the first centres (default: 0)")

    add = _command(group, analyse.outliers, *ON_VECTORS)
    add("--normal FILE", "normal examples (default: the other rows of FILE)")
    add("--outlier-label L", "a label of true outliers, for AUROC; repeatable", action="append")
    add("--neighbours K", "score by the K-th nearest normal row (default: 5)")
    add("--top K", "how many rows to show (default: 10)")

    add = _command(group, analyse.map, *ON_VECTORS)
    add("--out FILE.png", "the 2-D projection: .png, .svg or .pdf (default: map.png)")
    add("--overwrite", "replace that file if it exists")
    add("--method", "(default: pca)", choices=METHODS)
    add("--sample N", f"draw N random rows (default: all; for tsne, {TSNE_ROWS:,})")


def _adder(command: Any) -> Callable[..., None]:
    """Return a function that adds an argument as its usage is written, such as "--top K" or "model".

    N and K stand for whole numbers, and ... for one value or more. A flag with no value is a switch.
    """

    def add(usage: str, help: str, **options: Any) -> None:
        name, *values = usage.split()
        if values:
            options["metavar"] = values[0]
        elif not name.startswith("--"):
            options["metavar"] = name.upper()
        elif "choices" not in options:
            options.setdefault("action", "store_true")
        if values in (["N"], ["K"]):
            options["type"] = int
        if "..." in values:
            options |= {"action": "extend", "nargs": "+"}
        command.add_argument(name, help=help, **options)

    return add


def _command(
    group: Any, function: Callable[..., None], *flags: Callable[[Parser], None], reports: bool = True
) -> Any:
    """Add the command that runs `function`, with these groups of flags. Return its `add`."""
    name = function.__name__.replace("_", "-")
    command = group.add_parser(name, help=function.__doc__, description=function.__doc__)
    command.set_defaults(command=function)
    for add_to in flags:
        add_to(command)
    add = _adder(command)
    if reports:
        add("--json", "print the result as JSON", dest="as_json")
    return add


def _model_and_file(command: Parser) -> None:
    _adder(command)("model", MODEL)
    _adder(command)("file", FILE)


def _search_arguments(command: Parser) -> None:
    command.usage = "tinyct search INDEX QUERY [flags]\n       tinyct search MODEL FILE QUERY [flags]"
    _adder(command)("model", MODEL)
    _adder(command)("file", f"a saved index, a folder of text files, or {FILE}")
    words = "the text to look for; for images, a picture or the number of a row"
    # With nargs="?", no flag could stand before the query.
    command.add_argument("query", metavar="QUERY", help=words).required = False


def _document_flags(command: Parser) -> None:
    add = _adder(command.add_argument_group("documents"))
    add("--glob PATTERN", "which files of a folder (default: .md, .rst, .txt); repeatable", action="append")
    add("--id-column NAME", ID_COLUMN)
    add("--keep-vectors", "keep a table's long lists of numbers as metadata")


def _truncate_flag(command: Parser) -> None:
    _adder(command)("--truncate-dim N", "keep only the first N values of each vector")


def _train_flags(command: Parser) -> None:
    command.epilog = "Each objective has its own defaults, which `tinyct objectives --json` lists."
    add = _adder(command)
    add("objective", OBJECTIVE)
    add("data", f"the rows that the objective takes: {FILE}")
    add("--out DIR", "the folder for the model, its log and its training state", required=True)
    add("--model M", f"start from {MODEL}")
    add("--size", "or start from scratch, learning a vocabulary (default: tiny)", choices=SIZES)
    add("--steps N", "how many updates; 0 saves the untrained model")
    add("--epochs N", "or how many passes over the data (default: the objective's)")
    add("--batch-size N", "examples in a step, over all processes")
    add("--chunk-size N", "examples embedded at a time; fewer save memory, and change only batch norm")
    add("--lr X", "peak learning rate (for text from scratch, 0.128 / width by default)", type=float)
    add("--max-length N", "tokens in a sequence")
    add("--pooling P", f"{', '.join(MODES)} (default: the model's own, or mean)")
    add("--query-prompt TEXT", "put before the first text of a pair, and saved with the model")
    add("--document-prompt TEXT", "likewise before the others")
    add("--seed N", "decides the order, the dropout and new weights (default: 0)")
    add("--eval FILE", "scored pairs, queries and documents, a BEIR folder, labelled data, or a corpus")
    add("--keep", "which model to save (default: last; for a recipe, best)", choices=("best", "last"))
    add("--corpus FILE", "for retrieval: further documents, to mine negatives from and to search")
    add("--plot FILE.png", "draw the loss, alignment and uniformity over the steps")
    add("--save-every N", "steps between checkpoints (default: 500; for word vectors, 10,000)")
    add("--resume", "continue the run in DIR; give the same flags as before")
    add("--overwrite", "replace the run in DIR")
    shared = "warmup, weight_decay, max_grad_norm, dropout, vocab_size, optimizer, freeze, matryoshka"
    add("--set KEY=VALUE ...", f"an objective's settings, or {shared}")


def _read_flags(command: Parser) -> None:
    add = _adder(command.add_argument_group("reading the files (by default, worked out from each)"))
    add("--column NAME", "a column's name, or its number from 1; repeatable", action="append")
    add("--header", "whether the first row names the columns", action=argparse.BooleanOptionalAction)
    add("--delimiter C", "one character, or the word tab")
    add("--quotes", "whether quotes enclose cells, or are text", action=argparse.BooleanOptionalAction)
    add("--encoding NAME", "if it is not Unicode, such as cp1252 or gbk")
    add("--format", "", choices=FORMATS)
    add("--sheet NAME", "which sheet of a workbook")
    add("--no-label VALUE", "a value that means no label; repeatable", action="append")
    add("--choice-label", "how a label names the right choice", choices=CHOICE_LABELS)


def _prompt_flags(command: Parser) -> None:
    add = _adder(command.add_argument_group("prompts (by default, the model's own)"))
    add("--query-prompt TEXT", "put this before each query")
    add("--document-prompt TEXT", "put this before each document")


def _rerank_flags(command: Parser) -> None:
    add = _adder(command.add_argument_group("reranking"))
    add("--rerank MODEL", "a cross-encoder, to reorder the nearest documents")
    add("--rerank-depth N", f"how many; at least --top (default: {DEPTH})")


def _compute_flags(command: Parser) -> None:
    add = _adder(command.add_argument_group("computing"))
    add("--device D", "cpu (the default) or cuda")
    add("--threads N", "CPU threads (default: one for each core)")
    add(
        "--precision P",
        "float32, bfloat16, or int8 on a CPU and not to train (default: float32; int8 if saved so)",
    )


ON_A_FILE = _model_and_file, _read_flags, _compute_flags
ON_VECTORS = *ON_A_FILE, _truncate_flag
