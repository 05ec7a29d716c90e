"""The experiment that the claims on sentences vary: tune a checkpoint on plain text, then score STS."""

import argparse
from typing import Any

import claim
from tinyct import tasks
from tinyct.io.reader import Source, read_examples

FLAGS = {"sentences": None, "pairs": None, "model": "distilbert/distilbert-base-uncased"}
USUAL = {"steps": 30, "batch_size": 16, "max_length": 24, "lr": 1e-4, "pooling": "mean", "freeze": 0}
PAIRS = 500  # spread over the file


def run(options: argparse.Namespace, settings: dict[str, Any], seed: int) -> claim.Figures:
    model = claim.train(
        options, data=options.sentences, seed=seed, model=options.model, **USUAL | settings
    ).model
    pairs = list(read_examples(Source(options.pairs), ["scored pair"]))
    scores = tasks.evaluate_sts(model, pairs[:: max(len(pairs) // PAIRS, 1)])
    return {name.title(): scores[name] for name in ("spearman", "alignment", "uniformity")}
