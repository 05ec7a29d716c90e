"""The table of ops: for each, a Hypothesis strategy that gives (input arrays, settings).

Inputs are float64 host arrays, or None for an optional one that is left out.
"""

import numpy as np
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

from tinyct.autograd import attention, basic, image, layers, low_precision, lstm, similarity
from tinyct.autograd.noise import Noise

TABLE = {}  # name -> (op, strategy)
shapes = hnp.array_shapes(min_dims=0, max_dims=3, max_side=4)
rows = st.sampled_from([1, 2, 3, 7, 33, 70])
widths = st.sampled_from([1, 2, 5, 16, 37, 64])
generators = st.integers(0, 2**32 - 1).map(np.random.default_rng)


def case(*ops):
    def register(build):
        for op in ops:
            TABLE[op.__name__] = op, st.composite(lambda draw: build(draw, draw(generators)))()
        return build

    return register


def off_zero(rng, shape):
    """Values away from the kinks and poles at zero."""
    return np.asarray(rng.uniform(0.3, 2, shape) * rng.choice([-1, 1], shape))


def maybe(draw, value):
    return value if draw(st.booleans()) else None


def noise(draw, rng, count):
    keys = rng.integers(0, 2**32, count, dtype=np.uint32)
    return Noise.at(keys, draw(st.integers(0, 400)), draw(st.sampled_from([0, 0.1, 0.5])))


def offsets(draw, count, lengths):
    return np.cumsum([0, *draw(st.lists(lengths, min_size=count, max_size=count).filter(any))])


@case(basic.add, basic.multiply, basic.divide)
def broadcast(draw, rng):
    both = draw(hnp.mutually_broadcastable_shapes(num_shapes=2, max_dims=3, max_side=4))
    return [off_zero(rng, shape) for shape in both.input_shapes], {}


@case(basic.matmul)
def matmul(draw, rng):
    both = draw(hnp.mutually_broadcastable_shapes(signature=np.matmul.signature, max_dims=2, max_side=4))
    return [off_zero(rng, shape) for shape in both.input_shapes], {}


@case(basic.exp, basic.tanh, basic.relu, basic.softplus, basic.sigmoid, basic.absolute)
def unary(draw, rng):
    return [off_zero(rng, draw(shapes))], {}


@case(basic.log, basic.sqrt)
def positive(draw, rng):
    return [np.asarray(rng.uniform(0.3, 2, draw(shapes)))], {}


@case(basic.power)
def power(draw, rng):
    return positive(draw, rng)[0], {"exponent": draw(st.sampled_from([-1, 0, 0.5, 1, 2, 3]))}


@case(basic.total, basic.maximum)
def total(draw, rng):
    shape = draw(shapes)
    axis = draw(st.none() | hnp.valid_tuple_axes(len(shape)))
    return [off_zero(rng, shape)], {"axis": axis, "keepdims": draw(st.booleans())}


@case(basic.logsumexp, layers.normalize)
def by_row(draw, rng):
    return [off_zero(rng, (draw(rows), draw(widths)))], {}


@case(basic.softmax)
def softmax(draw, rng):
    return by_row(draw, rng)[0], {"axis": draw(st.sampled_from([-1, 0]))}


@case(basic.reshape)
def reshape(draw, rng):
    shape = draw(shapes)
    return [off_zero(rng, shape)], {"shape": draw(st.sampled_from([-1, shape[::-1], (1, -1)]))}


@case(basic.index)
def index(draw, rng):
    repeated = rng.integers(0, 4, 6)
    keys = [1, slice(1, None, 2), (slice(None), 0), repeated, (repeated, rng.integers(0, 3, 6))]
    return [off_zero(rng, (4, 3))], {"key": keys[draw(st.integers(0, len(keys) - 1))]}


@case(basic.concatenate)
def concatenate(draw, rng):
    axis, sizes = draw(st.integers(0, 1)), draw(st.lists(st.integers(1, 3), min_size=1, max_size=3))
    return [off_zero(rng, (2, size) if axis else (size, 2)) for size in sizes], {"axis": axis}


@case(basic.cast)
def cast(draw, rng):
    return [off_zero(rng, draw(shapes))], {"dtype": np.longdouble}  # narrowing would drown the differences


@case(layers.linear)
def linear(draw, rng):
    lead, inner, out = draw(st.tuples(rows) | st.just((2, 3))), draw(widths), draw(widths)
    weight, bias = rng.normal(size=(out, inner)) / inner**0.5, maybe(draw, rng.normal(size=out))
    return [rng.normal(size=(*lead, inner)), weight, bias], {}


@case(layers.gelu)
def gelu(draw, rng):
    x = rng.normal(size=(draw(rows), draw(widths))) * draw(st.sampled_from([1, 3, 30]))
    return [x, maybe(draw, rng.normal(size=x.shape[1]))], {
        "approximate": draw(st.sampled_from(["none", "tanh"]))
    }


@case(layers.silu)
def silu(draw, rng):
    return gelu(draw, rng)[0], {}


@case(layers.glu)
def glu(draw, rng):
    x, bias = gelu(draw, rng)[0]
    activation = draw(st.sampled_from(["gelu", "gelu_tanh", "silu"]))
    return [x, bias, rng.normal(size=x.shape)], {"activation": activation}


@case(layers.rotate)
def rotate(draw, rng):
    angles = rng.uniform(-9, 9, (draw(rows), draw(widths)))
    x = rng.normal(size=(len(angles), 2 * angles.shape[1] * draw(st.integers(1, 3))))
    return [x], {"cos": np.cos(angles), "sin": np.sin(angles)}


@case(layers.dropout)
def dropout(draw, rng):
    x = rng.normal(size=(draw(rows), draw(widths)))
    return [x, maybe(draw, rng.normal(size=x.shape))], {"noise": noise(draw, rng, len(x))}


@case(layers.layer_norm)
def layer_norm(draw, rng):
    x, residual = rng.normal(size=(2, draw(rows), draw(st.sampled_from([16, 37, 64, 200]))))
    weight, bias = rng.normal(size=(2, x.shape[1]))
    settings = {"eps": draw(st.sampled_from([1e-12, 1e-5, 0.1])), "noise": noise(draw, rng, len(x))}
    return [x, weight, maybe(draw, bias), maybe(draw, residual)], settings


@case(layers.rms_norm)
def rms_norm(draw, rng):
    x = off_zero(rng, (draw(rows), draw(widths)))
    return [x, rng.normal(size=x.shape[1])], {"eps": draw(st.sampled_from([1e-6, 0.1]))}


@case(basic.transpose)
def transpose(draw, rng):
    shape = draw(shapes)
    return [off_zero(rng, shape)], {"axes": maybe(draw, tuple(rng.permutation(len(shape)).tolist()))}


@case(layers.embedding)
def embedding(draw, rng):
    table = rng.normal(size=(draw(rows), draw(widths)))
    return [table], {"ids": rng.integers(0, len(table), draw(st.tuples(rows) | st.just((2, 3))))}


@case(layers.sum_by)
def sum_by(draw, rng):
    x, count = rng.normal(size=(draw(rows), draw(widths))), draw(rows)
    return [x], {"ids": rng.integers(0, count, len(x)), "count": count}


@case(layers.pool)
def pool(draw, rng):
    cuts = offsets(draw, draw(st.integers(1, 4)), st.integers(0, 9))
    return [rng.normal(size=(cuts[-1], draw(widths)))], {"offsets": cuts, "weights": rng.random(cuts[-1])}


@case(layers.cross_entropy)
def cross_entropy(draw, rng):
    logits = rng.normal(size=(draw(rows), draw(widths | st.just(700)))) * 3
    return [logits], {"targets": rng.integers(0, logits.shape[1], len(logits))}


@case(lstm.lstm)
def recurrent(draw, rng):
    cuts, cells = offsets(draw, draw(st.integers(1, 4)), st.integers(0, 6)), draw(st.sampled_from([1, 3, 16]))
    width = draw(st.sampled_from([1, 2, 5]))
    shapes = (cuts[-1], 4 * cells), (4 * cells, width), (width, cells)
    return [rng.normal(size=shape) / 2 for shape in shapes], {"offsets": cuts, "reverse": draw(st.booleans())}


def maps(draw, rng, least, channels):
    sides = (draw(st.integers(least, least + 6)) for _ in range(2))
    return rng.normal(size=(draw(st.sampled_from([1, 2, 5])), *sides, channels))


@case(image.convolution)
def convolution(draw, rng):
    size, channels = (
        draw(st.sampled_from([(1, 1), (3, 3), (2, 3), (4, 4)])),
        st.sampled_from([1, 3, 16, 48, 70]),
    )
    sliding = {"stride": draw(st.integers(1, 3)), "padding": draw(st.integers(0, 2))}
    sliding["dilation"] = draw(st.integers(1, 2))
    x = maps(
        draw, rng, max(sliding["dilation"] * (size[1] - 1) + 1 - 2 * sliding["padding"], 1), draw(channels)
    )
    return [x, rng.normal(size=(*size, x.shape[3], draw(channels))) / x.shape[3] ** 0.5], sliding


@case(image.average_pool)
def average_pool(draw, rng):
    size = draw(st.integers(1, 3))
    return [maps(draw, rng, size, draw(widths))], {"size": size, "stride": draw(st.integers(1, 3))}


@case(image.max_pool)
def max_pool(draw, rng):
    (x,), settings = average_pool(draw, rng)
    apart = rng.permutation(x.size).reshape(x.shape) / 100 - 1  # a tie has no finite difference
    return [apart], settings | {"padding": draw(st.integers(0, settings["size"] // 2))}


@case(image.affine)
def affine(draw, rng):
    x, residual = rng.normal(size=(2, 2, draw(st.integers(1, 5)), 3, draw(widths)))
    scale, shift = off_zero(rng, x.shape[-1:]), rng.normal(size=x.shape[-1])
    residual = maybe(draw, residual)
    # The sum stays away from zero, where ReLU has no slope.
    x = (off_zero(rng, x.shape) - shift - (0 if residual is None else residual)) / scale
    return [x, scale, shift, residual], {"relu": draw(st.booleans())}


@case(image.batch_norm)
def batch_norm(draw, rng):
    x = maps(draw, rng, 3, draw(widths)) + draw(st.sampled_from([0, 5]))
    x = x.reshape(-1, x.shape[3]) if draw(st.booleans()) else x
    weight, bias = rng.normal(size=(2, x.shape[-1]))
    relu = draw(st.booleans())
    residual = off_zero(rng, x.shape) * 100 if relu else maybe(draw, rng.normal(size=x.shape))  # off the kink
    return [x, weight, bias, residual], {"relu": relu}


@case(image.group_norm)
def group_norm(draw, rng):
    groups = draw(st.integers(1, 3))
    x = maps(draw, rng, 3, groups * draw(st.integers(1, 5)))
    return [x, *rng.normal(size=(2, x.shape[3]))], {"groups": groups}


@case(similarity.similarity_softplus)
def two_sets(draw, rng):
    width, kinds = draw(widths | st.just(128)), draw(st.sampled_from([2, 5, 1000]))
    a, b = (rng.normal(size=(draw(rows | st.just(150)), width)) / width**0.5 for _ in range(2))
    groups = rng.integers(0, kinds, len(a)), rng.integers(0, kinds, len(b))
    groups[1][rng.integers(len(b))] = kinds  # every row keeps a negative: -inf has no finite difference
    return [a, b], {"scale": draw(st.sampled_from([1.0, 10.0])), "groups": groups}


@case(similarity.similarity_logsumexp)
def one_set_or_two(draw, rng):
    (a, b), settings = two_sets(draw, rng)
    if len(a) < 2 or draw(st.booleans()):
        return [a, b], settings
    groups = np.append(-1, settings["groups"][0][1:])
    return [a, None], settings | {"groups": (groups, groups)}


@case(attention.attention)
def attend(draw, rng):
    count = draw(st.integers(1, 3))
    heads, kv_heads = draw(st.sampled_from([(1, None), (2, None), (3, None), (3, 1), (4, 2)]))
    size = draw(st.sampled_from([3, 16, 32, 64, 128]))
    lengths = st.sampled_from([0, 1, 2, 5, 16, 17, 33, 70, 150])
    cuts = offsets(draw, count, lengths)
    key_cuts = maybe(draw, offsets(draw, count, lengths))
    key_ends = cuts if key_cuts is None else key_cuts
    q = rng.normal(size=(cuts[-1], heads * size))
    k, v = rng.normal(size=(2, key_ends[-1], (kv_heads or heads) * size))

    def positions(ends):
        return np.arange(ends[-1]) - np.repeat(ends[:-1], np.diff(ends))

    ranks = {
        "none": None,
        "causal": (positions(cuts), positions(key_ends)),
        "any": (rng.integers(-2, 4, len(q)), rng.integers(-1, 4, len(k))),  # a query of rank -2 sees nothing
    }[draw(st.sampled_from(["none", "causal", "any"]))]
    table = maybe(draw, rng.normal(size=(heads, 2 * draw(st.sampled_from([0, 3, 40])) + 1)))
    pairs = np.diff(cuts) @ np.diff(key_ends)
    bias = rng.normal(size=(heads, pairs)) if draw(st.integers(0, 5)) == 5 else None
    return [q, k, v, table, bias], {
        "heads": heads,
        "offsets": cuts,
        "key_offsets": key_cuts,
        "ranks": ranks,
        "window": maybe(draw, draw(st.sampled_from([0, 3, 20]))),
        "kv_heads": kv_heads,
        "scale": maybe(draw, 0.1),
        "noise": noise(draw, rng, len(q)),
    }


@case(low_precision.bfloat16_linear)
def exact_in_bfloat16(draw, rng):
    """Inputs that rounding leaves alone. It is tested in test_precision.py."""
    shapes = (draw(rows), inputs := draw(widths)), (outputs := draw(widths), inputs), (outputs,)
    x, weight, bias = (rng.integers(-32, 33, shape) / 16 for shape in shapes)
    return [x, weight, maybe(draw, bias)], {}
