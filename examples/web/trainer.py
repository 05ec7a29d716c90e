"""What the page asks of tinyct: train, search and download. worker.js runs this file."""

import shutil
import tempfile
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any

import tinyct

MOST_CHARACTERS, MOST_SENTENCES = 100_000, 500
SHOWN = 12  # sentences in the matrix
SETTINGS: dict[str, Any] = {"batch_size": 12, "max_length": 24}  # a step then takes about a second
Reply = dict[str, Any]


class Stopped(Exception):
    pass


class Trained:
    """A new model and its sentences."""

    def __init__(self, text: str, objective: str) -> None:
        if len(text) > MOST_CHARACTERS:
            raise tinyct.TinyctError(
                f"this page takes up to {MOST_CHARACTERS:,} characters, not {len(text):,}"
            )
        self.sentences = list(dict.fromkeys(filter(None, map(str.strip, text.splitlines()))))
        if not 2 <= len(self.sentences) <= MOST_SENTENCES:
            raise tinyct.TinyctError(
                f"give 2 to {MOST_SENTENCES} different sentences, one on each line, not {len(self.sentences)}"
            )
        self.objective = objective
        self.model = tinyct.train("instance", self.sentences, steps=0, vocab_size=2000, batch_size=2).model
        self.index: tinyct.Index | None = None

    def train(
        self, temperature: float, steps: int, send: Callable[[Reply], None], goes_on: Callable[[], bool]
    ) -> Reply:
        def report(record: dict[str, float]) -> None:
            vectors = self.model.encode(self.sentences[:SHOWN])
            cosines = self.model.similarity(vectors, vectors).tolist()
            send({"kind": "step", "steps": steps, "cosines": cosines} | record)
            if not goes_on():
                raise Stopped

        is_stopped = False
        with warnings.catch_warnings(record=True) as caught:
            warnings.simplefilter("always", tinyct.TinyctWarning)
            try:
                report({"step": 0})
                settings = SETTINGS | {"temperature": temperature, "steps": steps, "lr": 1e-3, "warmup": 0.1}
                tinyct.train(self.objective, self.sentences, model=self.model, callback=report, **settings)
            except Stopped:
                is_stopped = True
        notes = {f"Note: {each.message}.": None for each in caught if each.category is tinyct.TinyctWarning}
        return {"kind": "trained", "isStopped": is_stopped, "notes": list(notes)[-1:]}

    def search(self, query: str) -> Reply:
        if self.index is None:
            self.index = tinyct.Index(self.model)
            self.index.add(self.sentences)
        return {"kind": "hits", "hits": [[hit.score, hit.text] for hit in self.index.search(query, top=5)]}

    def download(self) -> Reply:
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(Path(folder, "tinyct-encoder"))
            archive = shutil.make_archive(f"{folder}/model", "zip", folder, "tinyct-encoder")
            return {"kind": "model", "zip": Path(archive).read_bytes()}


trained: Trained


def answer(
    request: str, arguments: list[Any], send: Callable[[Reply], None], goes_on: Callable[[], bool]
) -> None:
    global trained
    try:
        if request == "train":
            text, objective, temperature, steps = arguments
            trained = Trained(text, objective)  # if that fails, the last model stays
            send(trained.train(temperature, steps, send, goes_on))
        else:
            send(trained.search(*arguments) if request == "search" else trained.download())
    except tinyct.TinyctError as error:
        send({"kind": "error", "message": f"Error: {error}."})
