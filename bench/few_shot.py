"""`train few-shot` against SetFit, and against a regression on frozen vectors: python bench/few_shot.py DATA

DATA holds trec, sst2, banking77 and stackoverflow. A time is that of training alone, the classifier included.
"""

import argparse
import os
import tempfile
import time
import warnings
from collections import defaultdict
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import tinyct
from harness import print_table, processor
from tinyct.data.examples import load_examples

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
# Examples a class, and SetFit's rounds of pairs.
SETS = {"trec": (16, 20), "sst2": (16, 20), "banking77": (8, 5), "stackoverflow": (8, 20)}


def splits(folder: Path):
    def read(name):
        (path,) = folder.glob(f"{name}.*")
        return [tuple(row) for row in load_examples(path, ("labelled text",))]

    if folder.name == "stackoverflow":
        rows = read("all")
        return rows[:-2000], rows[-2000:]
    return read("train"), read("test")


def draw(rows, count: int, seed: int):
    by_label = defaultdict(list)
    for n in np.random.default_rng(seed).permutation(len(rows)):
        by_label[rows[n][1]].append(rows[n])
    return [row for own in by_label.values() for row in own[:count]]


def regression(encode, rows):
    """scikit-learn's default of C = 1 is too strong a penalty for unit vectors of many classes."""
    from sklearn.linear_model import LogisticRegression

    texts, labels = zip(*rows)
    return LogisticRegression(C=10, max_iter=1000).fit(encode(list(texts)), labels)


# A method gives its seconds, and under each name its guesses for the test texts.


def frozen(rows, test: list[str], rounds: int, threads: int):
    encoder = tinyct.Encoder.load(MODEL, threads=threads)
    start = time.perf_counter()
    head = regression(encoder.encode, rows)
    return time.perf_counter() - start, {"frozen": head.predict(encoder.encode(test))}


def few_shot(rows, test: list[str], rounds: int, threads: int):
    encoder = tinyct.Encoder.load(MODEL, threads=threads)
    start = time.perf_counter()
    tinyct.train("few-shot", rows, model=encoder)
    return time.perf_counter() - start, {"few-shot": [x.label for x in tinyct.tasks.predict(encoder, test)]}


def pack_rows(bert) -> None:
    """Let short texts share a row of the batch, behind a mask. The result is the same, with less padding."""
    import torch

    forward = bert.forward

    def packed(input_ids, attention_mask, **_):
        lengths = attention_mask.sum(1).tolist()
        width = max(lengths)
        used = []  # of each row
        starts = {}
        for n in np.argsort(lengths)[::-1]:
            if not used or min(used) + lengths[n] > width:
                used.append(0)
            row = int(np.argmin(used))
            starts[n] = row * width + used[row]
            used[row] += lengths[n]
        real = attention_mask.bool()
        positions = torch.arange(real.shape[1]).expand_as(real)
        texts = torch.arange(1, len(real) + 1)[:, None].expand_as(real)
        places = (torch.tensor([starts[n] for n in range(len(real))])[:, None] + positions) * real

        def moved(x):
            empty = torch.zeros(len(used) * width, dtype=torch.long)
            return empty.index_put([places[real]], x[real]).view(-1, width)

        same_text = moved(texts)[:, None, :, None] == moved(texts)[:, None, None, :]
        output = forward(input_ids=moved(input_ids), position_ids=moved(positions), attention_mask=same_text)
        output.last_hidden_state = output.last_hidden_state.flatten(0, 1)[places]
        return output

    bert.forward = packed


def setfit(rows, test: list[str], rounds: int, threads: int):
    import torch
    from datasets import Dataset
    from setfit import SetFitModel, Trainer, TrainingArguments

    torch.set_num_threads(threads)
    model = SetFitModel.from_pretrained(MODEL)
    texts, labels = zip(*rows)
    padded = model.encode(texts[:16])
    pack_rows(model.model_body[0].auto_model)
    np.testing.assert_allclose(model.encode(texts[:16]), padded, atol=1e-5)
    data = Dataset.from_dict({"text": texts, "label": labels})
    with tempfile.TemporaryDirectory() as folder:
        quiet = {
            "save_strategy": "no",
            "show_progress_bar": False,
            "report_to": "none",
            "logging_strategy": "no",
        }
        arguments = TrainingArguments(
            folder, batch_size=16, body_learning_rate=2e-5, num_epochs=1, num_iterations=rounds, **quiet
        )
        start = time.perf_counter()
        Trainer(model=model, args=arguments, train_dataset=data).train()
        seconds = time.perf_counter() - start
    del model.model_body[0].auto_model.forward  # `encode` sorts its texts by length
    vectors = model.encode(test)
    heads = {"setfit": model.model_head, "setfit, C = 10": regression(model.encode, rows)}
    return seconds, {name: head.predict(vectors) for name, head in heads.items()}


METHODS = {"frozen": frozen, "few-shot": few_shot, "setfit": setfit}


def trial(method: str, folder: Path, seed: int, threads: int) -> tuple[float, dict[str, float]]:
    warnings.simplefilter("ignore")
    train, test = splits(folder)
    count, rounds = SETS[folder.name]
    texts, labels = zip(*test)
    seconds, guesses = METHODS[method](draw(train, count, seed), list(texts), rounds, threads)
    return seconds, {name: 100 * float(np.mean(np.array(own) == labels)) for name, own in guesses.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path)
    parser.add_argument("--sets", nargs="+", choices=SETS, default=[*SETS])
    parser.add_argument("--methods", nargs="+", choices=METHODS, default=[*METHODS])
    parser.add_argument("--draws", type=int, nargs="+", default=[0, 1, 2])
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    print(f"{processor()}, {options.threads} threads\n")

    def rows():
        for name in options.sets:
            for method in options.methods:
                with ProcessPoolExecutor(1, get_context("spawn")) as process:
                    arguments = [
                        (method, options.data / name, seed, options.threads) for seed in options.draws
                    ]
                    seconds, results = zip(*process.map(trial, *zip(*arguments)))
                for row in results[0]:
                    accuracies = [result[row] for result in results]
                    each = ", ".join(f"{x:.2f}" for x in accuracies)
                    yield name, row, f"{np.mean(accuracies):.1f}", each, f"{np.mean(seconds):.0f}"

    print_table(["Data", "Method", "Accuracy", "By draw", "Seconds"], rows())


if __name__ == "__main__":
    main()
