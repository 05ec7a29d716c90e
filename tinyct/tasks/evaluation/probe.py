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
    """Test accuracy, from 0 to 100, of softmax regression ("linear") and of neighbours ("knn")."""
    return percentages(_right_guesses(train, train_labels, test, test_labels))


def _right_guesses(
    train: ArrayLike, train_labels: Sequence[Hashable], test: ArrayLike, test_labels: Sequence[Hashable]
) -> dict[str, np.ndarray]:
    train = as_vectors(train)
    test = as_vectors(test, like=train)
    if (len(train), len(test)) != (len(train_labels), len(test_labels)):
        raise TinyctError("there should be one label for each vector")
    classes = count_classes(train_labels)
    known, truth = np.split(number_classes([*train_labels, *test_labels]), [len(train)])
    if unseen := np.count_nonzero(truth >= classes):
        warn(
            f"{unseen:,} of {len(test):,} test rows have a label that no training row has, and count as wrong"
        )
    guesses = {"linear": linear(train, known, test), "knn": knn(train, known, test)}
    return {name: guess == truth for name, guess in guesses.items()}


def probe_halves(encoder: Encoder, pictures: Sequence[ImageFile]) -> dict[str, np.ndarray]:
    """Fit to every second picture of each class. Gives which of the others each classifier gets right."""
    order = sorted(pictures, key=lambda picture: picture.label)
    x = encoder.encode(order)
    labels = [picture.label for picture in order]
    return _right_guesses(x[::2], labels[::2], x[1::2], labels[1::2])


def count_classes(labels: Sequence[Hashable]) -> int:
    classes = len(set(labels))
    if not 2 <= classes <= MAX_CLASSES:
        raise TinyctError(f"a probe needs 2 to {MAX_CLASSES:,} different training labels, not {classes:,}")
    return classes


def knn(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Each neighbour votes for its class with weight exp(cosine / temperature)."""
    scores, rows = nearest(unit_rows(test), unit_rows(train), NEIGHBOURS)
    votes = np.exp(scores / TEMPERATURE)
    return np.array([np.bincount(classes, weights).argmax() for classes, weights in zip(labels[rows], votes)])


def linear(train: np.ndarray, labels: np.ndarray, test: np.ndarray) -> np.ndarray:
    """Softmax regression, with the penalty that does best on a fifth of the training set."""
    mean = train.mean(axis=0)
    scale = np.sqrt(train.var(axis=0).sum()) or 1  # rows of mean square 1, so that the penalties suit any
    train = (train - mean) / scale
    test = (test - mean) / scale
    weights = np.zeros((train.shape[1] + 1, labels.max() + 1))
    held = np.zeros(len(train), bool)
    held[np.argsort(labels, kind="stable")[4::5]] = True  # a fifth of each class
    fitting = (train[~held], labels[~held])
    trials = []
    for penalty in PENALTIES:
        weights = fit(*fitting, penalty, weights)  # each starts where the last one ended
        log_p = log_probabilities(train[held], weights)
        errors = np.count_nonzero(log_p.argmax(axis=1) != labels[held])
        cross_entropy = -log_p[np.arange(len(log_p)), labels[held]].sum()  # it breaks a tie
        trials.append((errors, cross_entropy, penalty, weights))
    _, _, penalty, weights = min(trials, key=lambda trial: trial[:3])
    weights = fit(train, labels, penalty, weights)
    return log_probabilities(test, weights).argmax(axis=1)
