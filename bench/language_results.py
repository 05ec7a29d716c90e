"""GPT's four formats, prompting, and ELMo's mix of layers: python bench/language_results.py DATA

Nothing is tuned on a test set. The sizes are what two cores can do in a few minutes.
"""

import argparse
import copy
import warnings
from collections import Counter
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table
from tinyct import tasks
from tinyct.data.examples import load_examples
from tinyct.models.architectures.gpt_task import LAYOUTS

GPT2, T5 = "distilbert/distilgpt2", "google/flan-t5-small"
FORMATS = {  # the data, the split to train on, and steps of batch 16
    "classification": ("sst2", "train", 80),
    "entailment": ("snli", "train", 80),
    "similarity": ("mrpc", "train", 30),
    "choice": ("copa", "dev", 64),
}
SENTIMENT = {"template": "Review: {1}\nSentiment:", "words": {0: "negative", 1: "positive"}}


def spread(rows: list, count: int) -> list:
    return [rows[n] for n in np.unique(np.linspace(0, len(rows) - 1, count).astype(int))]


def commonest(train: list, test: list) -> float:
    label = Counter(row[-1] for row in train).most_common(1)[0][0]
    return 100 * np.mean([row[-1] == label for row in test])


def formats(data: Path, **computing: object) -> None:
    def row(task: str, name: str, split: str, steps: int) -> list[object]:
        train, test = (load_examples(data / name / f"{s}.tsv.gz", [LAYOUTS[task]]) for s in (split, "test"))
        test, model = spread(test, 500), tinyct.Encoder.load(GPT2, **computing)
        last = tinyct.train("gpt", train, model=model, task=task, steps=steps, batch_size=16)
        accuracy = tasks.evaluate_classifier(last.model, test)["accuracy"]
        return [f"`{task}`", name, steps, f"{accuracy:.1f}", f"{commonest(train, test):.1f}"]

    header = ["Task", "Data", "Steps", "Accuracy", "Commonest label"]
    print_table(header, (row(task, *more) for task, more in FORMATS.items()))


def prompting(data: Path, **computing: object) -> None:
    def row(name: str, folder: str, split: str, layout: str, settings: dict) -> list[object]:
        train, test = (load_examples(data / folder / f"{s}.tsv.gz", [layout]) for s in (split, "test"))
        if folder == "copa":  # its question is a word, which reads better as a link to the answer
            links = {". cause": " because", ". effect": ", so"}
            train, test = (
                [(_linked(r[0], links), *map(_lower, r[1:])) for r in rows] for rows in (train, test)
            )
        model, test = tinyct.Encoder.load(name, **computing), spread(test, 200)
        scores = [
            tasks.evaluate_prompting(model, test, examples=train, shots=k, **settings) for k in (0, 1, 8)
        ]
        return [
            name.split("/")[1],
            folder,
            *(f"{x['accuracy']:.1f}" for x in scores),
            f"{scores[0]['baseline']:.1f}",
        ]

    sets = [("sst2", "train", "labelled text", SENTIMENT), ("copa", "dev", "choice", {})]
    header = ["Model", "Data", "0 shots", "1", "8", "Commonest label"]
    print_table(header, (row(name, *each) for name in (GPT2, T5) for each in sets))


def _linked(context: str, links: dict[str, str]) -> str:
    return next(
        (context.removesuffix(end) + link for end, link in links.items() if context.endswith(end)), context
    )


def _lower(text: str) -> str:
    return text if text.startswith("I ") else text[:1].lower() + text[1:]


def elmo(data: Path, **computing: object) -> None:
    def accuracies(start: tinyct.Encoder, top: bool) -> list[str]:
        found = []
        for seed in range(3):
            model = copy.deepcopy(start)
            if top:
                model.transformer.mix.weights = tinyct.Tensor(np.float32([-1e4, -1e4, 0]))
            tinyct.train("classify", train, model=model, seed=seed, lr=3e-3, **computing)
            found.append(f"{tasks.evaluate_classifier(model, test)['accuracy']:.1f}")
        shares = np.exp(tinyct.backend.to_host(model.transformer.mix.weights.data))
        return [", ".join(found), ", ".join(f"{x:.2f}" for x in shares / shares.sum())]

    train, test = (load_examples(data / f"trec/{s}.tsv.gz", ["labelled text"]) for s in ("train", "test"))
    prose = {
        "data": data / "wiki-en/train.txt.gz",
        "max_length": 32,
        "batch_size": 64,
        "dropout": 0,
        "vocab_size": 4000,
        **computing,
    }
    history = tinyct.train("elmo", steps=800, save_every=800, eval=data / "wiki-en/test.txt.gz", **prose)
    print({key: round(value, 3) for key, value in history[-1].items() if key.endswith("_loss")}, end="\n\n")
    untrained = tinyct.train("elmo", steps=0, **prose).model
    rows = [
        ("Learned mix", history.model, False),
        ("Top layer", history.model, True),
        ("Mix, untrained", untrained, False),
    ]
    rows = [[name, *accuracies(model, top)] for name, model, top in rows]
    header = ["Reads", "Accuracy", "Shares of the layers"]
    print_table(header, [*rows, ["Commonest label", f"{commonest(train, test):.1f}", ""]])


def main(jobs: list, description: str) -> None:
    named = {job.__name__: job for job in jobs}
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--jobs", nargs="+", default=[*named], choices=named)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int)
    options = parser.parse_args()
    warnings.simplefilter("ignore", tinyct.TinyctWarning)
    for job in options.jobs:
        named[job](options.data, device=options.device, threads=options.threads)


if __name__ == "__main__":
    main([formats, prompting, elmo], __doc__)
