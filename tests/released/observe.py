"""What freeze.py records of a release, and the tests compare. It uses only the public interface."""

import argparse
import contextlib
import importlib
import inspect
import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np

import tinyct
from tinyct import tasks
from tinyct.cli.parser import build_parser
from tinyct.objectives import OBJECTIVES, settings

PROBES = ["the old grey horse runs home.", "Then Anna Bell saw a small cat, café 狗!", ""]
PICTURES = (np.arange(3 * 16 * 16 * 3).reshape(3, 16, 16, 3) ** 2 % 251).astype(np.uint8)
RENAMED = {"side": "image_size", "rate": "mask_rate"}
MODULES = ["", ".autograd", ".io.folder", ".io.reader", ".losses", ".nn", ".tasks", ".training.optim"]


def inputs_of(folder):
    config = json.loads(Path(folder, "config.json").read_text())
    return PICTURES if config["model_type"] == "tinyct-images" else PROBES[:2]


def of_model(folder):
    """Its vectors, and the answers of whichever heads it has."""
    model, inputs = tinyct.Encoder.load(folder), inputs_of(folder)
    found = {"vectors": model.encode(inputs).tolist()}
    first, second = PROBES[:2]
    for rows in inputs, [(first, second)], [(first, second, first, "it sleeps")]:
        with contextlib.suppress(tinyct.TinyctError):
            guesses = tasks.predict(model, rows)
            if "tagger" in model.heads:  # it gives each text a list of entities
                guesses = [entity for entities in guesses for entity in entities]
            found["predictions"] = [[guess.label, guess.score] for guess in guesses]
            break
    with contextlib.suppress(tinyct.TinyctError):
        found["masked"] = tasks.fill_mask(model, "the dog [MASK] home.", top=1).candidates
    with contextlib.suppress(tinyct.TinyctError):
        found["generated"] = tasks.generate(model, "the dog", max_tokens=4, greedy=True)
    return found


def of_tokenizer(folder):
    tokenizer = tinyct.Tokenizer.load(folder)
    ids = [tokenizer.encode(text) for text in PROBES]
    return {"ids": ids, "texts": [*map(tokenizer.decode, ids)], "special_ids": sorted(tokenizer.special_ids)}


def of_index(folder):
    index = tinyct.Index.load(folder)
    return {"size": len(index), "hits": index.search(inputs_of(Path(folder, "encoder")), top=3)}


@dataclass(eq=False)
class Own(tinyct.Objective):
    """A user's objective. Its names are some that tinyct has used too, and no upgrade may touch them."""

    rate: float = 0.5
    side: int = 4

    def setup(self, context):
        super().setup(context)
        width = context.encoder.get_sentence_embedding_dimension()
        self.blocks = [{"expand": tinyct.nn.Linear(width, self.side, init=context.init)}]

    def loss(self, embeddings, batch):
        return tinyct.losses.nt_xent(*map(self.blocks[0]["expand"], embeddings), self.rate)


def train(folder, **arguments):
    """The run that `folder`/arguments.json describes. Its paths are relative to the working directory."""
    stored = json.loads(Path(folder, "arguments.json").read_text())
    if stored["objective"] == "own":
        stored["objective"] = Own
    elif stored["objective"] not in ("instance", "clustering"):  # the changelog gives these upgrades
        stored = {RENAMED.get(name, name): value for name, value in stored.items()}
    return tinyct.train(**stored | arguments)


def of_run(folder):
    """The losses of its steps, those before it stopped and those after."""
    return [record["loss"] for record in train(folder, out=folder, resume=True) if record["step"]]


OBSERVERS = {"models": of_model, "tokenizers": of_tokenizer, "indexes": of_index, "runs": of_run}


def signature(function):
    """Each parameter's name, kind and default."""
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):  # a value, or a built-in
        return None
    return [[p.name, p.kind.name, re.sub(r"<.*>", "<>", repr(p.default))] for p in parameters]


def exported():
    """Every name in an `__all__`, by its path."""
    modules = [importlib.import_module(f"tinyct{name}") for name in MODULES]
    return {f"{m.__name__}:{name}": getattr(m, name) for m in modules for name in m.__all__}


def flags(command=None, path="tinyct"):
    """For each command, its flags with their choices, and its positional arguments in order."""
    found = {path: {"flags": {}, "positional": []}}
    for action in (command or build_parser())._actions:
        if isinstance(action, argparse._SubParsersAction):
            for name, subcommand in action.choices.items():
                found |= flags(subcommand, f"{path} {name}")
        elif action.option_strings:
            found[path]["flags"] |= dict.fromkeys(action.option_strings, [*(action.choices or ())])
        else:
            found[path]["positional"].append(action.dest)
    return found


def constructors():
    """For each objective, its class and the default of each argument, in their order."""
    return {name: [kind.__name__, settings.defaults(kind)] for name, kind in OBJECTIVES.items()}
