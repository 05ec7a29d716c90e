"""The experiment that the claims on sentences vary: tune a checkpoint on plain text, then score STS."""

import argparse
from typing import Any

import claim
from tinyct import tasks
from tinyct.io.reader import Source, read_examples

FLAGS = {"sentences": None, "pairs": None, "model": "google/bert_uncased_L-2_H-128_A-2"}  # BERT-tiny
USUAL = {"steps": 120, "batch_size": 64, "max_length": 32, "lr": 1e-4, "pooling": "mean", "freeze": 0}
SUPERVISED = {"objective": "sbert-regress", "batch_size": 16}  # the positive control, which sees scores


def run(options: argparse.Namespace, settings: dict[str, Any], seed: int) -> claim.Figures:
    """Every third pair is kept for the positive control to train on. The other pairs score every arm."""
    pairs = list(read_examples(Source(options.pairs), ["scored pair"]))
    data = pairs[::3] if settings == SUPERVISED else options.sentences
    model = claim.train(options, data=data, seed=seed, model=options.model, **USUAL | settings).model
    scores = tasks.evaluate_sts(model, pairs[1::3] + pairs[2::3])
    return {name.title(): scores[name] for name in ("spearman", "alignment", "uniformity")}
