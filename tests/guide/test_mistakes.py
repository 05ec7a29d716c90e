"""The mistakes that a newcomer makes in an op or an objective of their own are named."""

from dataclasses import dataclass

import numpy as np
import pytest

import tinyct
from helpers import TEXTS
from tinyct import Tensor, TinyctError, TinyctWarning, nn
from tinyct.autograd import record


@pytest.mark.parametrize(
    "mistake, cause",
    [
        (lambda x: record(x.data * 2, (x,), lambda dy: dy * 2), r"such as \(dx,\).*it gave shape \(3,\)"),
        (lambda x: record(x.data * 2, (x,), lambda dy: (Tensor(dy * 2),)), "it gave a Tensor"),
        (lambda x: record(x.data * 2, x, lambda dy: (dy * 2,)), r"such as \(x,\)"),
        (lambda x: nn.cross_entropy(x, np.zeros(5, int)), "all else by keyword"),
        (lambda x: nn.concatenate([x, x]), r"concatenate\(\*tensors\)"),
        (lambda x: tinyct.gradcheck(abs, [x.data]), "requires_grad=True"),
    ],
)
def test_in_an_op(mistake, cause):
    with pytest.raises(TinyctError, match=cause):
        mistake(Tensor(np.ones((5, 3)), requires_grad=True)).sum().backward()


def test_a_number_to_the_power_of_a_tensor():
    x = Tensor(np.array([0.0, 3.0]), requires_grad=True)
    assert (2**x).data == pytest.approx([1, 8]) and tinyct.gradcheck(lambda x: 2**x, x)


def test_a_forgotten_dataclass():
    class Plain(tinyct.Objective):
        scale: float = 1.0

    with pytest.raises(TinyctError, match="needs @dataclass"):
        tinyct.train(Plain, TEXTS, scale=2)


def test_a_loss_that_cannot_take_a_last_batch_of_one():
    class Variance(tinyct.Objective):
        def loss(self, embeddings, batch):
            x = embeddings[0]
            return ((x - x.mean(0)) ** 2).sum() / (len(x) - 1)

    with pytest.raises(TinyctError, match="step 2.*an epoch's last, has one example"):
        tinyct.train(Variance, TEXTS[:5], batch_size=4)


def test_a_tensor_that_setup_did_not_make_is_reported_when_it_is_saved(tmp_path):
    @dataclass(eq=False)
    class Late(tinyct.objectives.SimCSE):
        def after_step(self, step):
            self.centre = Tensor(np.zeros(3))

    with pytest.warns(TinyctWarning, match="cannot be resumed.*must make centre"):
        tinyct.train(Late, TEXTS, steps=1, out=tmp_path)


@pytest.mark.parametrize("given", ["triplet", ("triplets",), ()])
def test_layouts_that_do_not_exist(given):
    class Mine(tinyct.Objective):
        layouts = given

    with pytest.raises(TinyctError, match="layouts should be a tuple of some of 'text', 'pair', 'triplet'"):
        tinyct.train(Mine, TEXTS, steps=1)


@pytest.mark.parametrize("given", [("text", "labelled text"), ("labelled text", "text")])
@pytest.mark.parametrize("labels", [("a", "b"), (None, None)])
def test_layouts_with_and_without_a_label(given, labels):
    seen = set()

    class Mine(tinyct.objectives.SimCSE):
        layouts = given

        def prepare(self, examples, keys):
            seen.update(examples)
            return super().prepare(examples, keys)

    rows = [(text, label) if label else text for text, label in zip(TEXTS, labels)]
    tinyct.train(Mine, rows, steps=1)
    assert seen == {((text,), label) for text, label in zip(TEXTS, labels)}
