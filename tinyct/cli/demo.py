"""The main job in a minute, with nothing to download: learn to search Python's own docstrings.

A docstring's first sentence and the rest of it, under its function's name, say one thing in two ways.
That makes them a positive pair, which no one had to label.
"""

import ast
import re
import sysconfig
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from tinyct.errors import TinyctError, muted
from tinyct.tasks.evaluation.retrieval import evaluate_retrieval
from tinyct.tasks.search.index import Index
from tinyct.training.train import train

QUERIES = ["delete a folder and all files in it", "wait for a thread to finish", "parse a date from a string"]
SKIPPED = {"test", "tests", "site-packages", "dist-packages", "idlelib", "lib2to3", "encodings", "pydoc_data"}
SETTINGS: dict[str, Any] = {"batch_size": 128, "chunk_size": 128, "max_length": 48, "lr": 3e-3}


class Doc(NamedTuple):
    name: str
    summary: str
    rest: str

    def pair(self) -> tuple[str, str]:
        words = re.sub(r"[._]+|(?<=[a-z])(?=[A-Z])", " ", self.name)
        return self.summary, f"{words} {self.rest}"

    def is_held_out(self) -> bool:
        """Return whether this is the one docstring in ten that is held out, the same on every run."""
        return zlib.crc32(self.summary.encode()) % 10 == 0


def run_demo(
    steps: int = 150, library: Path | None = None, progress: bool = False, **computing: Any
) -> dict[str, Any]:
    library = library or Path(sysconfig.get_path("stdlib"))
    docs = list({doc.summary: doc for doc in docstrings(library)}.values())
    if len(docs) < 100:
        raise TinyctError(
            f"the demo needs the sources of Python's standard library, and {library} lacks them"
        )
    pairs = [doc.pair() for doc in docs if not doc.is_held_out()]
    held_out = [doc.pair() for doc in docs if doc.is_held_out()]

    with muted():  # long docstrings are truncated, and their openings are enough
        settings = SETTINGS | computing
        encoder = train("instance", pairs, steps=0, vocab_size=4000, **settings).model
        before = evaluate_retrieval(encoder, held_out)
        train("instance", pairs, model=encoder, steps=steps, warmup=0.1, progress=progress, **settings)
        after = evaluate_retrieval(encoder, held_out)
        index = Index(encoder)
        index.add(f"{doc.name}: {doc.summary}" for doc in docs)
    searches = {query: [hit._asdict() for hit in index.search(query, top=3)] for query in QUERIES}
    return {
        "trained_on": len(pairs),
        "held_out": len(held_out),
        "before": before,
        "after": after,
        "searches": searches,
    }


def docstrings(library: Path) -> Iterator[Doc]:
    """Yield the docstrings of a library, parsed from its source files. Nothing is imported."""
    paths = []
    for top in sorted(library.glob("*")):
        if top.name not in SKIPPED:
            paths += sorted(top.rglob("*.py")) if top.is_dir() else [top]
    for path in paths:
        parts = path.relative_to(library).with_suffix("").parts
        if path.suffix == ".py" and not SKIPPED & set(parts):
            try:
                tree = ast.parse(path.read_bytes())
            except (OSError, SyntaxError, ValueError):
                continue
            yield from _definitions(tree, ".".join(parts).removesuffix(".__init__"))


def _definitions(
    node: ast.Module | ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef, name: str
) -> Iterator[Doc]:
    docstring = ast.get_docstring(node) or ""
    text = " ".join(docstring.replace("\n\n", " \0 ", 1).split())  # \0 marks the first paragraph's end
    summary, *rest = re.split(r"(?<=\.) |\0", text.encode(errors="replace").decode(), maxsplit=1)
    if len(summary.split()) >= 4:
        yield Doc(name, summary.strip(), "".join(rest).replace("\0", "").strip())
    for child in node.body:
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield from _definitions(child, f"{name}.{child.name}")
