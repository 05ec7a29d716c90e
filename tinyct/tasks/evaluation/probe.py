"""How much do frozen vectors know of the labels? Ask two simple classifiers, fitted on training rows alone.

N is the number of rows, D their width and C the number of classes.
"""

from collections.abc import Hashable, Sequence

import numpy as np
from numpy.typing import ArrayLike

from tinyct.data.images import ImageFile
from tinyct.errors import TinyctError, warn
from tinyct.models.encoder import Encoder
from tinyct.tasks.analysis.logistic_regression import fit, log_probabilities
from tinyct.tasks.embedding import as_vectors, unit_rows
from tinyct.tasks.evaluation.metrics import number_classes, percentages
from tinyct.tasks.search.knn import nearest

MAX_CLASSES = 1000
PENALTIES = (1e-2, 1e-3, 1e-4, 1e-5, 1e-6)
NEIGHBOURS = 200  # as in Wu et al. 2018
TEMPERATURE = 0.07  # likewise


def probe(
    train: ArrayLike, train_labels: Sequence[Hashable], test: ArrayLike, test_labels: Sequence[Hashable]
) -> dict[str, float]:
    """Return the test accuracy (0 to 100) of softmax regression ("linear") and of neighbours ("knn")."""
    return percentages(_correct(train, train_labels, test, test_labels))


def _correct(
    train: ArrayLike, train_labels: Sequence[Hashable], test: ArrayLike, test_labels: Sequence[Hashable]
) -> dict[str, np.ndarray]:
    train = as_vectors(train)
    test = as_vectors(test, like=train)
    if (len(train), len(test)) != (len(train_labels), len(test_labels)):
        raise TinyctError("there should be one label for each vector")
    classes = count_classes(train_labels)
    train_classes, test_classes = np.split(number_classes([*train_labels, *test_labels]), [len(train)])
    if unseen := np.count_nonzero(test_classes >= classes):
        warn(
            f"{unseen:,} of {len(test):,} test rows have a label that no training row has, and count as wrong"
        )
    predictions = {"linear": linear(train, train_classes, test), "knn": knn(train, train_classes, test)}
    return {name: predicted == test_classes for name, predicted in predictions.items()}


def probe_halves(encoder: Encoder, images: Sequence[ImageFile]) -> dict[str, np.ndarray]:
    """Fit to every second image of each class, and return which others each classifier gets right."""
    order = sorted(images, key=lambda image: image.label)
    x = encoder.encode(order)
    labels = [image.label for image in order]
    return _correct(x[::2], labels[::2], x[1::2], labels[1::2])


def count_classes(labels: Sequence[Hashable]) -> int:
    classes = len(set(labels))
    if not 2 <= classes <= MAX_CLASSES:
        raise TinyctError(f"a probe needs 2 to {MAX_CLASSES:,} different training labels, not {classes:,}")
    return classes


def knn(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Predict each test row's class. Each neighbour votes with weight exp(cosine / temperature)."""
    scores, rows = nearest(unit_rows(test), unit_rows(train), NEIGHBOURS)
    votes = np.exp(scores / TEMPERATURE)
    return np.array([np.bincount(classes, weights).argmax() for classes, weights in zip(labels[rows], votes)])


def linear(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Predict each test row's class by softmax regression, with the penalty that validates best."""
    mean = train.mean(axis=0)
    scale = np.sqrt(train.var(axis=0).sum()) or 1  # rows of mean square 1, so that the penalties suit any
    train = (train - mean) / scale
    test = (test - mean) / scale
    weights = np.zeros((train.shape[1] + 1, labels.max() + 1))
    held_out = np.zeros(len(train), bool)
    held_out[np.argsort(labels, kind="stable")[4::5]] = True  # a fifth of each class
    fitting = (train[~held_out], labels[~held_out])
    trials = []
    for penalty in PENALTIES:
        weights = fit(*fitting, penalty, weights)  # each starts where the last one ended
        log_p = log_probabilities(train[held_out], weights)
        errors = np.count_nonzero(log_p.argmax(axis=1) != labels[held_out])
        cross_entropy = -log_p[np.arange(len(log_p)), labels[held_out]].sum()  # it breaks a tie
        trials.append((errors, cross_entropy, penalty, weights))
    _, _, penalty, weights = min(trials, key=lambda trial: trial[:3])
    weights = fit(train, labels, penalty, weights)
    return log_probabilities(test, weights).argmax(axis=1)
