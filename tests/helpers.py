"""A tiny model and a tiny corpus, made on the spot."""

import itertools

import numpy as np

from tinyct import Encoder, Tokenizer
from tinyct.models.checkpoint import Origin
from tinyct.models.families import BERT
from tinyct.nn.layers import normal
from tinyct.nn.transformer import Config, Transformer

WHO = ["the dog", "a small cat", "my neighbour", "the old grey horse"]
WHAT = ["sleeps", "runs home", "eats an apple under the tree"]
TEXTS = [f"{who} {what}." for who, what in itertools.product(WHO, WHAT)]
SCORED = [(a, b, float(n % 6)) for n, (a, b) in enumerate(zip(TEXTS, TEXTS[1:]))]


def tiny_encoder(seed=0, dtype=np.float32, family=BERT, **settings):
    """Its weights, biases and norms are all far from their usual start, so that each one matters."""
    tokenizer, rng = Tokenizer.learn(TEXTS, 80), np.random.default_rng(seed)
    shape = {"width": 64, "layers": 2, "heads": 2, "hidden": 48, "positions": 40}
    config = Config(tokenizer.vocab_size, **family.defaults | shape | settings)
    encoder = Encoder(tokenizer, Transformer(config, normal(seed)), Origin(family, {}, {}), 32)
    for p in encoder.parameters():
        p.data = (p.data + rng.normal(0, 0.1, p.shape)).astype(dtype)
    return encoder


def assert_same_weights(a, b):
    a, b = a.state_dict(), b.state_dict()
    assert a.keys() == b.keys()
    for name in a:
        np.testing.assert_array_equal(a[name], b[name], err_msg=name)
