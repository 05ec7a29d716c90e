"""What a run learns from and is evaluated on: rows of texts and labels, prose, or images."""

import contextlib
import functools
import hashlib
import itertools
import json
import os
import tempfile
import warnings
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from tinyct.errors import TinyctError, TinyctWarning, warn
from tinyct.io.corpus import DOCUMENT, Line, Pair, from_items, read_corpus
from tinyct.io.layouts import LAYOUTS
from tinyct.io.pictures import holds_pictures
from tinyct.io.source import Source
from tinyct.models.families import IMAGES
from tinyct.objectives import GPT, Classify, CogLTX, Objective
from tinyct.objectives.base import Example
from tinyct.objectives.pretraining import OnProse, Pretraining
from tinyct.tasks import sts
from tinyct.tasks.classifying import evaluate_classifier
from tinyct.tasks.data import is_file, load_documents, load_examples, load_pictures, load_scored_pairs
from tinyct.tasks.held_out import evaluate_pretraining
from tinyct.tasks.probing import probe_halves
from tinyct.tasks.reasoning import evaluate_reasoner
from tinyct.text.corpus import PREFIX, Corpus, CorpusLines
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.truncation import Truncation
from tinyct.training import state
from tinyct.training.ranks import Ranks
from tinyct.vision.geometry import squares


class Images:
    def __init__(self, objective: Objective, data: Any, reading: dict[str, Any]) -> None:
        self.pictures = load_pictures(data, objective.accepts() == ("labelled image",), **reading)
        if len(self.pictures) < 2:
            raise TinyctError("training needs at least two images")
        self.fingerprint = ""  # known once they are read

    def texts(self) -> Iterator[str]:
        return iter(self.pictures)

    @contextlib.contextmanager
    def read_by(self, encoder: Any, side: int, out: Path | None, ranks: Ranks) -> Iterator[Any]:
        pixels, labels = squares(self.pictures, side), [picture.label for picture in self.pictures]
        digest = hashlib.sha256(pixels.data)
        digest.update(json.dumps(labels).encode())
        self.fingerprint = f"{len(pixels)} images ({digest.hexdigest()[:12]})"
        yield None, [*map(Example, pixels, labels)], None


class Rows:
    def __init__(self, objective: Objective, data: Any, reading: dict[str, Any]) -> None:
        rows: list[Any]
        if (layouts := objective.accepts()) == ("document",):
            rows = load_documents(data, **reading)
            self.rows: list[Any] = rows
        else:
            rows, layout = load_examples(data, layouts, **reading), LAYOUTS.get(layouts[0])
            labelled = not layout or layout.texts < len(layout.roles)
            self.rows = [Example(row[:-1], row[-1]) if labelled else Example(row) for row in rows]
        if not rows or (objective.in_batch_negatives and all(row == rows[0] for row in rows)):
            raise TinyctError("training needs at least two different examples, to be each other's negatives")
        digest = hashlib.sha256()
        for row in rows:
            digest.update(json.dumps(row).encode())
        self.fingerprint = f"{len(rows)} examples ({digest.hexdigest()[:12]})"

    def texts(self) -> Iterator[str]:
        return (text for row in self.rows for text in row.texts)

    @contextlib.contextmanager
    def read_by(self, encoder: Any, length: int, out: Path | None, ranks: Ranks) -> Iterator[Any]:
        """How to tokenise, the examples, and the corpus that they are cut from."""
        with Truncation(encoder.tokenizer, length) as tokenize:
            yield tokenize, self.rows, None


class Text:
    def __init__(self, objective: OnProse, data: Any, reading: dict[str, Any], more: bool = True) -> None:
        paired = "pair" in objective.layouts
        if is_file(data):
            items = read_corpus(Source(data, **reading), paired)
        elif not isinstance(data, Iterable) or isinstance(data, bytes | Mapping) or hasattr(data, "columns"):
            raise TinyctError(f"the data should be a path or a list of lines, not {type(data).__name__}")
        else:
            items = from_items(data)
        files = [_more(kind, path) for kind, path in objective.more_data().items() if path and more]
        self.objective, self.prose = objective, CorpusLines(itertools.chain(items, *files))
        if not any(text.strip() for text in self.texts()):
            raise TinyctError(f"{Source(data).name if is_file(data) else 'the data'} holds no text")
        self.fingerprint, pairs = self.prose.fingerprint, self.prose.pairs
        for kind in sorted(pairs.keys() - {"paired", *objective.more_data()}):
            warn(f"skipped {len(pairs[kind]):,} {kind} pairs, which only ernie2 learns from")
        if paired and "paired" in pairs and (lines := self.prose.count - 2 * len(pairs["paired"])):
            warn(f"the data has pairs, so its {lines:,} lines of plain prose are not trained on")

    def texts(self) -> Iterator[str]:
        return (line.text for line in self.prose)

    @contextlib.contextmanager
    def read_by(self, encoder: Any, length: int, out: Path | None, ranks: Ranks) -> Iterator[Any]:
        tokenizer = encoder.tokenizer
        with Truncation(tokenizer, length) as tokenize, self.examples(tokenizer, length, out, ranks) as found:
            yield tokenize, *found

    @contextlib.contextmanager
    def examples(self, tokenizer: Tokenizer, length: int, out: Path | None, ranks: Ranks) -> Iterator[Any]:
        """The tokens lie in `out` while there is a run to resume. A rank without them makes its own."""
        marked = self.objective.marked
        name, keep, is_new = Corpus.name(self.prose, tokenizer, marked), False, out and not out.exists()
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as temporary:
            try:
                if not ranks.rank:
                    corpus = Corpus(self.prose, tokenizer, (out or Path(temporary)) / name, marked)
                ranks.gather(None)
                if ranks.rank:
                    folder = out if out and (out / name).exists() else Path(temporary)
                    corpus = Corpus(self.prose, tokenizer, folder / name, marked)
                yield self.objective.cut(corpus, tokenizer, length), corpus
            except BaseException:
                keep = bool(out and (out / state.FILE).exists())
                raise
            finally:
                with contextlib.suppress(OSError):
                    if out and not ranks.rank and not keep:
                        for path in out.glob(PREFIX + "*"):
                            path.unlink()
                        if is_new:
                            out.rmdir()  # unless something has been saved


def _more(kind: str, path: str) -> Iterator[Line | Pair]:
    if kind != "dialogues":
        yield from (Pair(kind, *row) for row in load_examples(path, ("labelled pair",)))
        return
    for item in read_corpus(Source(path)):
        if isinstance(item, Line) and item.opens == DOCUMENT:
            raise TinyctError(
                f'{path}: dialogues are JSON Lines, each such as {{"turns": ["Hi.", "Hello."]}}'
            )
        yield item


def load_material(objective: Objective, data: Any, reading: dict[str, Any]) -> Rows | Text | Images:
    if IMAGES in objective.kinds:
        return Images(objective, data, reading)
    if is_file(data) and os.path.isfile(data) and holds_pictures(data):
        raise TinyctError(f"{data} holds images, and this objective reads text: for images, take simclr")
    if isinstance(objective, OnProse) and "corpus" in objective.accepts():
        return Text(objective, data, reading)
    return Rows(objective, data, reading)


def load_evaluation(objective: Objective, data: Any) -> Callable[[], dict[str, float]]:
    """Scored pairs; or, for a classifier or for pretraining, held-out data of its own kind."""
    if IMAGES in objective.kinds:
        pictures = load_pictures(data, labelled=True)
        score = evaluate_classifier if getattr(objective, "task", "pretrain") != "pretrain" else probe_halves
        return _repeated(lambda: score(objective.encoder, pictures))
    try:
        if isinstance(objective, CogLTX):
            documents = load_documents(data)
            return _repeated(lambda: evaluate_reasoner(objective.encoder, documents))
        if isinstance(objective, Classify) or (isinstance(objective, GPT) and objective.task):
            rows = load_examples(data, objective.accepts())
            return _repeated(lambda: evaluate_classifier(objective.encoder, rows))
        if isinstance(objective, Pretraining):
            return _repeated(_held_out(objective, Text(objective, data, {}, more=False)))
        pairs = load_scored_pairs(data)
    except TinyctError as error:
        try:
            pairs = load_scored_pairs(data)
        except TinyctError:
            raise error from None
    return _repeated(lambda: sts.evaluate_sts(objective.encoder, pairs))


def _held_out(objective: Pretraining, text: Text) -> Callable[[], dict[str, float]]:
    @functools.cache
    def examples() -> Sequence[Any]:
        tokenizer, length = objective.encoder.tokenizer, objective.tokenize.max_length
        with text.examples(tokenizer, length, None, Ranks()) as found:
            return found[0]  # a mapped file outlives its name

    return lambda: evaluate_pretraining(objective, examples())


def _repeated(evaluate: Callable[[], dict[str, float]]) -> Callable[[], dict[str, float]]:
    """It runs again and again on the same data, so it warns only the first time."""
    calls = itertools.count()

    def quietly() -> dict[str, float]:
        with warnings.catch_warnings():
            if next(calls):
                warnings.simplefilter("ignore", TinyctWarning)
            return evaluate()

    return quietly
