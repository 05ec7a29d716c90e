"""A tiny model and a tiny corpus, made on the spot."""

import itertools
import warnings
from unittest import mock

import numpy as np
import pytest

from tinyct import CrossEncoder, Encoder, Tensor, TinyctWarning, Tokenizer, gradcheck, train
from tinyct.models.checkpoints.families import BERT, SourceCheckpoint
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.config import Config
from tinyct.nn.layers import normal
from tinyct.nn.transformer import Transformer
from tinyct.objectives import OBJECTIVES
from tinyct.training.loop import TrainingLoop

WHO = ["the dog", "a small cat", "my neighbour", "the old grey horse"]
WHAT = ["sleeps", "runs home", "eats an apple under the tree"]
TEXTS = [f"{who} {what}." for who, what in itertools.product(WHO, WHAT)]
SCORED = [(a, b, float(n % 6)) for n, (a, b) in enumerate(zip(TEXTS, TEXTS[1:]))]
UNSEEN = [" ".join(text.split()[::-1]) for text in TEXTS]  # the same words, but no text overlaps TEXTS
HELD_OUT = [(a, b, float(n % 6)) for n, (a, b) in enumerate(zip(UNSEEN, UNSEEN[1:]))]
NAMES = ["Anna Bell", "Old Tom", "New York"]
CORPUS = [  # three documents
    line
    for name in NAMES
    for line in [
        *(f"{['Then', 'But', 'Now'][n % 3]} {name} saw {text}" for n, text in enumerate(TEXTS[::2])),
        "",
    ]
]
RECORDS = [
    {
        "turns": [
            "Who sleeps? The dog?",
            "A small cat sleeps.",
            "And who runs home?",
            "My neighbour. He runs.",
        ]
    },
    {"turns": ["Who eats an apple?", "The old grey horse."]},
    *({"query": a, "title": b, "label": n % 2} for n, (a, b, _) in enumerate(SCORED)),
]
PIXELS = np.random.default_rng(0).integers(0, 100, (12, 16, 16, 3), np.uint8)
PIXELS[::2, ..., 2] += 150
PIXELS[1::2, ..., 0] += 150
IMAGE_OBJECTIVES = [name for name, kind in OBJECTIVES.items() if "image" in kind.layouts]
TEXT_OBJECTIVES = [name for name in OBJECTIVES if name not in IMAGE_OBJECTIVES]
ROWS = {
    "image": PIXELS,
    "labelled image": list(zip(PIXELS, ["blue", "red"] * 6)),
    "text": TEXTS,
    "pair": [row[:2] for row in SCORED],
    "triplet": list(zip(TEXTS, TEXTS[1:], TEXTS[2:]))[::2] + list(zip(WHO, WHAT, NAMES)),
    "scored pair": SCORED,
    "labelled text": [(text, "ends" if "sleeps" in text else "goes on") for text in TEXTS],
    "labelled pair": [(a, b, int(score) % 3) for a, b, score in SCORED],
    "tagged": [
        (f"{who} {what}".split(), ["B-WHO"] + ["I-WHO"] * who.count(" ") + ["O"] * len(what.split()))
        for who, what in itertools.product(WHO, WHAT)
    ],
    "corpus": CORPUS + RECORDS,
    "choice": [(a, *WHAT, n % 3) for n, a in enumerate(TEXTS)],
    "document": [(" ".join(TEXTS[n:] + TEXTS[:n]), n % 2) for n in range(12)],
    "question": [
        {"question": f"Who {what}?", "context": TEXTS[n::2], "answer": who, "supporting_facts": [n][:n]}
        for n in (0, 1)
        for who, what in zip(WHO, ["sleeps", "runs", "eats"])
    ],
}


def allowing(*messages):
    """A mark for tests in which these warnings are beside the point. Any other is an error."""
    return pytest.mark.filterwarnings(f"ignore:.*({'|'.join(messages)})")


def data_for(objective):
    return ROWS["triplet" if objective == "simcse-supervised" else OBJECTIVES[objective].layouts[0]]


def backwards(data):
    """Rows like these that do not overlap them: each text has its words in reverse, and so has each image."""
    if isinstance(data, str):
        return " ".join(data.split()[::-1])
    if isinstance(data, np.ndarray):
        return data[::-1]
    if isinstance(data, tuple):
        return (*map(backwards, data[:-1]), data[-1])
    return [backwards(row) for row in data]


def scores_on(model, objective, data, **settings):
    """A model's scores on an objective's tasks. With no step, it may be scored on its own training data."""
    return train(objective, data, model=model, steps=0, eval=data, **settings)[0]


def set_up(name, data=None, model=None, **settings):
    """An objective as `train` has set it up, but in float64; and the examples of the run."""
    seen = []
    with (
        mock.patch.object(TrainingLoop, "start"),
        mock.patch.object(TrainingLoop, "fit", lambda run, *_: seen.append(run.trainer) or []),
        warnings.catch_warnings(),
    ):
        warnings.simplefilter("ignore", TinyctWarning)
        train(name, data_for(name) if data is None else data, model=model, **{"max_length": 32} | settings)
    objective, rng = seen[0].objective, np.random.default_rng(0)
    for p in objective.parameters():
        p.data = p.data + rng.normal(0, 0.1, p.shape)
    return objective, seen[0].examples


def assert_gradient_through_all(objective, batch, eps=1e-7):
    rng, parameters = np.random.default_rng(0), objective.parameters()
    starts, ways = [p.data for p in parameters], [rng.normal(size=(p.data.size, 4)) for p in parameters]

    def loss(step):  # all the weights move at once, along four random directions
        for p, start, way in zip(parameters, starts, ways):
            vars(p).update(vars((way @ step).reshape(start.shape) + start))
        return objective.loss(objective.embed(batch), batch)

    assert gradcheck(loss, Tensor(np.zeros(4), True), directions=2, eps=eps)


def tiny_encoder(seed=0, dtype=np.float32, family=BERT, **settings):
    """Its weights, biases and norms are all far from their usual start, so that each one matters."""
    tokenizer, rng = Tokenizer.train(TEXTS + ["but then now"] * 2, 100), np.random.default_rng(seed)
    shape = {
        "width": 64,
        "layers": 2,
        "heads": 2,
        "intermediate_size": 48,
        "positions": family.defaults.get("positions", 40),
    }
    config = Config(**{"vocab_size": tokenizer.vocab_size} | family.defaults | shape | settings)
    encoder = TextEncoder(tokenizer, Transformer(config, normal(seed)), SourceCheckpoint(family, {}, {}), 32)
    for p in encoder.parameters():
        p.data = (p.data + rng.normal(0, 0.1, p.shape)).astype(dtype)
    return encoder


def tiny_cross_encoder():
    """It gives one logit for a pair."""
    encoder = tiny_encoder(seed=1)
    encoder.head("classifier", normal(0, 0.3), labels=["relevance"])
    return CrossEncoder(encoder)


class FixedVectors(Encoder):
    """An encoder whose unit vectors come from a function of the texts."""

    kind = "a function"
    threads = None

    def __init__(self, embed, width):
        self.embed = embed
        self.width = width

    def stream(self, texts, **_):
        yield self.embed(texts)

    def get_sentence_embedding_dimension(self):
        return self.width


def assert_same_weights(a, b):
    a, b = a.state_dict(), b.state_dict()
    assert a.keys() == b.keys()
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], err_msg=name)
