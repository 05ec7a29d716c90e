"""What the page asks of tinyct: train, search and download. worker.js runs this file."""

import math
import shutil
import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

import tinyct

MOST_CHARACTERS, MOST_SENTENCES = 100_000, 500
MAX_LENGTH = 24  # tokens of a sentence that training reads; a step then takes about a second
BATCH_SIZE = 16  # at most
SHOWN = 12  # sentences in the matrix
SETTINGS: dict[str, Any] = {
    "max_length": MAX_LENGTH,
    "lr": 2e-3,
    "warmup": 0.1,
    "dropout": 0.1,
}
Reply = dict[str, Any]
Send = Callable[[Reply], None]


@dataclass(eq=False)
class Crops(tinyct.Objective):
    """A word or two of a sentence must find that sentence, as a query will have to.

    Up to four words from anywhere are mixed in. They are mostly common ones, so the model learns to ignore
    those.
    """

    temperature: float = 0.1

    def setup(self, context: Any) -> None:
        super().setup(context)
        texts = (example.texts[0] for example in context.examples)
        self.words = {
            text: words_of(self.encoder.tokenizer, text)[: MAX_LENGTH - 2] or [text] for text in texts
        }
        vocabulary, counts = np.unique(
            [word for own in self.words.values() for word in own], return_counts=True
        )
        self.vocabulary = vocabulary.tolist()
        repeats = counts - 0.99  # a word that stands only once is hardly ever drawn
        self.shares = repeats / repeats.sum()

    def prepare(self, examples: Sequence[Any], keys: np.ndarray) -> list[Any]:
        pairs = []
        for example, key in zip(examples, keys):
            rng = np.random.default_rng(key)
            (sentence,) = example.texts
            first = rng.integers(len(self.words[sentence]))
            crop = self.words[sentence][first : first + rng.integers(1, 3)]
            noise = rng.choice(self.vocabulary, rng.integers(5), p=self.shares)
            pairs.append(example._replace(texts=(" ".join(rng.permutation([*crop, *noise])), sentence)))
        return super().prepare(pairs, keys)

    def loss(self, embeddings: tuple[tinyct.Tensor, ...], batch: list[Any]) -> tinyct.Tensor:
        return tinyct.losses.info_nce(*embeddings, self.temperature)


def words_of(tokenizer: tinyct.Tokenizer, text: str) -> list[str]:
    """Return a text's words as the tokenizer splits and spells them, less those that it cannot spell."""
    pieces = tokenizer.tokens(tokenizer.encode(text)[1:-1])
    return [word for word in " ".join(pieces).replace(" ##", "").split() if word != "[UNK]"]


class Stopped(Exception):
    pass


class Run:
    """A new model and its sentences."""

    def __init__(self, text: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise tinyct.TinyctError(
                f"this page takes up to {MOST_CHARACTERS:,} characters, not {len(text):,}"
            )
        self.sentences = list(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))
        if not 2 <= len(self.sentences) <= MOST_SENTENCES:
            raise tinyct.TinyctError(
                f"give 2 to {MOST_SENTENCES} different sentences, one on each line, not {len(self.sentences)}"
            )
        self.model = tinyct.train("instance", self.sentences, steps=0, vocab_size=2000, batch_size=2).model
        self.words = {word for each in self.sentences for word in words_of(self.model.tokenizer, each)}
        self.vectors: list[np.ndarray] = []

    def train(
        self, objective: str, temperature: float, steps: int, send: Send, goes_on: Callable[[], bool]
    ) -> Reply:
        def report(record: dict[str, float]) -> None:
            vectors = self.model.encode(self.sentences[:SHOWN])
            cosines = self.model.similarity(vectors, vectors).tolist()
            send({"kind": "step", "steps": steps, "cosines": cosines} | record)
            if not goes_on():
                raise Stopped

        too_long = sum(len(self.model.tokenizer.encode(each)) > MAX_LENGTH for each in self.sentences)
        send({"kind": "started", "shown": self.sentences[:SHOWN], "count": len(self.sentences)})
        settings = SETTINGS | {"temperature": temperature, "steps": steps, "model": self.model}
        batches = math.ceil(len(self.sentences) / BATCH_SIZE)
        settings["batch_size"] = math.ceil(
            len(self.sentences) / batches
        )  # so that the last batch is not tiny
        try:
            report({"step": 0})
            tinyct.train(
                Crops if objective == "crops" else objective, self.sentences, callback=report, **settings
            )
        except Stopped:
            return {"kind": "trained", "isStopped": True, "tooLong": too_long}
        return {"kind": "trained", "isStopped": False, "tooLong": too_long}

    def search(self, query: str, send: Send) -> Reply:
        """Search with the query's known words. The model has learned nothing about any other word."""
        parts = query.split()
        known = {part: [x for x in words_of(self.model.tokenizer, part) if x in self.words] for part in parts}
        unknown = [
            part for part, words in known.items() if not any(map(str.isalnum, words)) and part not in words
        ]
        text = " ".join(word for part in parts if part not in unknown for word in known[part])
        if not text:
            return {"kind": "hits", "hits": [], "unknown": unknown}
        while len(self.vectors) < len(self.sentences):
            send({"kind": "encoding", "done": len(self.vectors), "count": len(self.sentences)})
            self.vectors += [*self.model.encode(self.sentences[len(self.vectors) :][:20])]
        (cosines,) = self.model.similarity(self.model.encode([text]), np.array(self.vectors))
        hits = [[float(cosines[n]), self.sentences[n]] for n in np.argsort(-cosines)[:5]]
        return {"kind": "hits", "hits": hits, "unknown": unknown}

    def download(self) -> Reply:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(Path(folder, "tinyct-encoder"))
            archive = shutil.make_archive(f"{folder}/model", "zip", folder, "tinyct-encoder")
            return {"kind": "model", "zip": Path(archive).read_bytes()}


run: Run


def answer(request: str, arguments: list[Any], send: Send, goes_on: Callable[[], bool]) -> None:
    global run
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", tinyct.TinyctWarning)  # the page counts the long sentences itself
            if request == "train":
                text, objective, temperature, steps = arguments
                run = Run(text)  # if that fails, the last run stays
                send(run.train(objective, temperature, steps, send, goes_on))
            elif request == "search":
                send(run.search(arguments[0], send))
            else:
                send(run.download())
    except tinyct.TinyctError as error:
        send({"kind": "error", "message": f"Error: {error}."})
