"""Made-up words and pictures, in which only the effect under test is left to be learned."""

import itertools
from typing import Any, NamedTuple

import numpy as np

import tinyct

Random = np.random.Generator
SYLLABLES = [consonant + vowel for consonant in "bdfgklmnprstvz" for vowel in "aeiou"]
WORDS = np.random.default_rng(0).permutation([a + b for a, b in itertools.product(SYLLABLES, repeat=2)])
FILLERS = WORDS[-20:]  # they mean nothing
SHAPES = "disc", "ring", "square", "cross", "triangle"
ORDINALS = "first", "second", "third", "fourth", "fifth", "sixth"


def groups(count: int, size: int) -> np.ndarray:
    """(count, size): words, no two alike. Their spelling says nothing of their group."""
    return WORDS[: count * size].reshape(count, size)


def fillers(rng: Random, count: int = 1) -> str:
    return " ".join(rng.choice(FILLERS, count))


class Grammar:
    """Twelve classes of word, as nouns and verbs are. The next word's is one of two `moves` on."""

    def __init__(self, size: int, moves: tuple[int, int] = (1, 5)) -> None:
        self.moves = moves
        self.words = groups(12, size)
        self.class_of = {str(word): n for n, own in enumerate(self.words) for word in own}

    def sentence(self, rng: Random, length: int = 12) -> list[str]:
        classes = (rng.integers(12) + np.cumsum(rng.choice(self.moves, length))) % 12
        return self.words[classes, rng.integers(self.words.shape[1], size=length)].tolist()

    def documents(self, rng: Random, count: int) -> list[list[str]]:
        """Of two sentences each."""
        return [[" ".join(self.sentence(rng)) + " ." for _ in range(2)] for _ in range(count)]


def on_topics(rng: Random, count: int, topics: int, own_words: int = 5) -> list[tuple[str, int]]:
    """Return texts and their topics. Some of a text's ten words are its topic's, and the rest any topic's."""
    words = groups(topics, 20)
    rows = []
    for topic in rng.integers(topics, size=count).tolist():
        own = rng.choice(words[topic], own_words)
        others = rng.choice(words.ravel(), 10 - own_words)
        rows.append((" ".join(rng.permutation([*own, *others])), topic))
    return rows


class Pictures(NamedTuple):
    images: np.ndarray  # (N, 16, 16, 3)
    shape: list[str]
    colour: list[int]  # whether the ink is most red, green or blue


def pictures(rng: Random, count: int) -> Pictures:
    """A shape of any colour, size and place, on a ground of any darker colour."""
    images, names, colours = [], [], []
    for name in rng.choice(SHAPES, count).tolist():
        y, x = (np.indices((32, 32)) - rng.uniform(12, 20, (2, 1, 1))) / rng.uniform(8, 12)
        radius = np.hypot(x, y)
        across = np.maximum(abs(x), abs(y))
        inside = {
            "disc": radius < 1,
            "ring": abs(radius - 0.8) < 0.2,
            "square": across < 0.85,
            "cross": (across < 1) & (np.minimum(abs(x), abs(y)) < 0.25),
            "triangle": (y < 0.8) & (2 * abs(x) < y + 1),
        }[name]
        ink = rng.uniform(100, 255, 3)
        image = np.where(inside[..., None], ink, rng.uniform(0, 130, 3))
        images.append(image.reshape(16, 2, 16, 2, 3).mean(axis=(1, 3)))  # halved, which smooths the edges
        names.append(name)
        colours.append(int(ink.argmax()))
    return Pictures(np.array(images, np.uint8), names, colours)


def probe(vectors: Any, labels: list[Any], known: int) -> float:
    """A linear probe's accuracy, fitted to the first rows and scored on the rest."""
    return tinyct.tasks.probe(vectors[:known], labels[:known], vectors[known:], labels[known:])["linear"]


def mean_of_probes(vectors: np.ndarray, labels: Any, known: int) -> float:
    """Return the mean accuracy of five probes, each fitted to other rows, which steadies the figure."""
    known = min(known, len(labels) // 2)
    orders = (np.roll(np.arange(len(labels)), n * known) for n in range(5))
    return float(np.mean([probe(vectors[rows], [labels[n] for n in rows], known) for rows in orders]))
