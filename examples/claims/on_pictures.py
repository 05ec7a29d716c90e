"""The experiment that the claims on images vary: train on shapes without labels, then probe for the shape."""

import argparse
from typing import Any

import numpy as np

import claim
import toy

USUAL = {"objective": "simclr", "steps": 200, "batch_size": 128, "area": 0.5}
KNOWN = 200  # labelled pictures that a probe is fitted to
CHANCES = {"Shape": 100 / len(toy.SHAPES)}


def data(options: argparse.Namespace, seed: int) -> list[toy.Pictures]:
    """Return pictures to train on, and pictures to probe."""
    rng = np.random.default_rng(seed)
    return [toy.pictures(rng, claim.sized(options, count)) for count in (3072, 10 * KNOWN)]


def train(options: argparse.Namespace, images: Any, seed: int, **settings: Any) -> Any:
    return claim.train(options, data=images, seed=seed, **USUAL | settings).model


def probe(vectors: np.ndarray, labels: list[Any]) -> float:
    return toy.mean_of_probes(vectors, labels, KNOWN)


def run(options: argparse.Namespace, settings: dict[str, Any], seed: int) -> claim.Figures:
    known, test = data(options, seed)
    model = train(options, known.images, seed, **settings)
    return {"Shape": probe(model.encode(test.images), test.shape)}
