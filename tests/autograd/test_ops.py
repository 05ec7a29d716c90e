"""Every op in the table, against finite differences and, in float32, against its own float64."""

import ast
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyct
from op_checks import assert_matches_reference, tensors
from op_table import TABLE
from tinyct.autograd import Tensor, gradcheck, record


@pytest.mark.parametrize("name", TABLE)
@given(drawn=st.data())
def test_gradient_matches_finite_differences(name, drawn):
    op, cases = TABLE[name]
    arrays, settings = drawn.draw(cases)
    assert gradcheck(lambda *inputs: op(*inputs, **settings), tensors(arrays), directions=2)


@pytest.mark.parametrize("name", TABLE)
@given(drawn=st.data())
def test_float32_reference_matches_float64_and_leaves_its_inputs_alone(name, drawn):
    op, cases = TABLE[name]
    assert_matches_reference(op, *drawn.draw(cases), kernels=False)


def test_every_op_is_in_the_table():
    ops = set()
    for path in Path(tinyct.__file__).parent.rglob("*.py"):
        for function in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(function, ast.FunctionDef) and path.name != "tensor.py":
                calls = [node.func for node in ast.walk(function) if isinstance(node, ast.Call)]
                if any(getattr(call, "id", getattr(call, "attr", "")) == "record" for call in calls):
                    ops.add(function.name)
    composed = {"glu", "affine"}  # of other ops, but with kernels of their own
    # Int8Linear refuses to give a gradient, and tests/cuda/test_replay.py checks that of a replay.
    assert ops | composed == {*TABLE, "__call__", "replayed_forward"}


@pytest.mark.parametrize("wrong", [lambda g: g * 1.001, lambda g: g.T, lambda g: g * np.nan, lambda g: None])
def test_gradcheck_catches_a_planted_gradient(wrong):
    x = Tensor(np.random.default_rng(0).normal(size=(3, 3)), requires_grad=True)
    before = x.data.copy()
    assert gradcheck(lambda x: record(x.data**2, (x,), lambda dy: (2 * x.data * dy,)), x)
    with pytest.raises(AssertionError, match="input 0"):
        gradcheck(lambda x: record(x.data**2, (x,), lambda dy: (wrong(2 * x.data * dy),)), x)
    assert np.array_equal(x.data, before) and x.grad is None


def test_gradcheck_refuses_float32():
    with pytest.raises(tinyct.TinyctError, match="float64"):
        gradcheck(lambda x: x * x, Tensor(np.ones(2, np.float32), requires_grad=True))


@pytest.mark.parametrize(
    "op, x, value, slope",
    [
        (Tensor.sqrt, [0, 4], [0, 2], [0, 0.25]),
        (abs, [-2, 0, 3], [2, 0, 3], [-1, 0, 1]),
        (Tensor.max, [3, 1, 3], 3, [0.5, 0, 0.5]),
        (tinyct.nn.sigmoid, [-1000, 0, 1000], [0, 0.5, 1], [0, 0.25, 0]),
        (tinyct.nn.softmax, [1000, 1000, -np.inf], [0.5, 0.5, 0], [0, 0, 0]),
    ],
)
def test_values_and_slopes_at_the_edges(op, x, value, slope):
    x = Tensor(np.float32(x), requires_grad=True)
    y = op(x)
    y.sum().backward()
    assert y.dtype == np.float32 and y.data.tolist() == value and x.grad.tolist() == slope
