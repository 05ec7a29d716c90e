"""An objective's methods get what the tables of docs/extending.md say, and when they say."""

from dataclasses import dataclass

import numpy as np
import pytest

import tinyct
from helpers import PIXELS, ROWS, TEXTS, tiny_encoder
from tinyct.objectives import SimCLR


@pytest.mark.parametrize(
    ("layout", "texts_of_views", "label_type"),
    [
        ("text", [0, 0], None),
        ("pair", [0, 1], None),
        ("triplet", [0, 1, 2], None),
        ("scored pair", [0, 1], float),
        ("labelled text", [0, 0], str),
        ("labelled pair", [0, 1], str),
    ],
)
def test_what_the_methods_get(layout, texts_of_views, label_type):
    seen = {}

    class Spy(tinyct.Objective):
        layouts = (layout,)
        defaults = tinyct.Objective.defaults._replace(batch_size=5)

        def setup(self, context):
            super().setup(context)
            seen.update(context=context)

        def prepare(self, examples, keys):
            seen.update(examples=examples, keys=keys)
            return super().prepare(examples, keys)

        def loss(self, embeddings, batch):
            seen.update(embeddings=embeddings, batch=batch)
            return embeddings[0].mean()

    model, rows = tiny_encoder(), ROWS[layout][:5]
    tinyct.train(Spy, rows, model=model, steps=1, chunk_size=2)

    context = seen["context"]
    assert context.encoder.tokenizer is model.tokenizer and context.corpus is None
    assert context.init(2, 3).shape == (2, 3) and context.init(1).dtype == np.float32
    assert context.tokenize(TEXTS[0]) == model.tokenizer.encode(TEXTS[0])
    for example, row in zip(context.examples, rows, strict=True):
        if label_type is None:
            assert example.texts == ((row,) if layout == "text" else row) and example.label is None
        else:
            assert example.texts == row[:-1] and example.label == label_type(row[-1])

    assert seen["keys"].shape == (5,) and seen["keys"].dtype == np.uint32
    for example, item in zip(seen["examples"], seen["batch"], strict=True):
        texts = [example.texts[n] for n in texts_of_views]
        assert item.label == example.label
        assert [view.ids for view in item.views] == [model.tokenizer.encode(text) for text in texts]
        assert len({view.key for view in item.views}) == len(texts)
        assert len({view.source for view in item.views}) == len(set(texts))

    embeddings = seen["embeddings"]
    assert [(x.shape, x.dtype) for x in embeddings] == [((5, 64), np.float32)] * len(texts_of_views)
    assert not np.allclose(embeddings[0].data, embeddings[1].data)


def test_when_the_methods_are_called():
    calls = []

    @dataclass(eq=False)
    class Spy(tinyct.Objective):
        def before_epoch(self, examples):
            calls.append(f"epoch of {len(list(examples))}")

        def at_step(self, step, steps):
            calls.append(f"at {step} of {steps}")

        def view_count(self, example):
            return 3

        def loss(self, embeddings, batch):
            calls.append(f"{len(embeddings)} views of {len(batch)}")
            return embeddings[0].mean()

        def after_step(self, step):
            calls.append(f"after {step}")

    tinyct.train(Spy, TEXTS[:3], model=tiny_encoder(), steps=2, batch_size=2)
    first = ["at 0 of 2", "3 views of 2"]
    second = ["at 1 of 2", "3 views of 1"]
    trial = ["at 2 of 2", "3 views of 2"]  # at the last checkpoint; before the first step, `first` is one
    assert calls == [*first, "epoch of 3", *first, "after 1", *second, "after 2", *trial]


def test_a_loss_for_images():
    seen = []

    class Own(SimCLR):
        def loss(self, embeddings, batch):
            seen.append((len(embeddings), batch[0].pixels.shape, batch[0].pixels.dtype))
            return tinyct.losses.info_nce(*embeddings)

    tinyct.train(Own, PIXELS, steps=1)
    assert set(seen) == {(2, (16, 16, 3), np.dtype(np.uint8))}
