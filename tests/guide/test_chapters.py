"""Each chapter's simple code, from its page, equals the real thing; and its "Try this" does as it says."""

import functools
import re
import runpy
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinyct
from helpers import TEXTS, set_up, tiny_encoder
from tinyct import Tensor, losses, nn
from tinyct.autograd.attention import attention
from tinyct.autograd.noise import fold
from tinyct.models.checkpoints.families import LLAMA
from tinyct.models.pooling import Pooling
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.transformer import Transformer
from tinyct.objectives.pretraining.xlnet import two_streams
from tinyct.training.distributed import Ranks
from tinyct.training.grad_cache import GradCache

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(ROOT.glob("docs/guide/*.md"))
OFFSETS = np.array([0, 2, 8, 11])
assert_equal = functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-11)


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(chapter, quotes):
    """A block that opens with a file's name quotes that file. The others are the book's own code."""
    found = re.findall(r"^```python\n(.*?)^```", read(chapter), re.DOTALL | re.MULTILINE)
    return [block for block in found if block.startswith("# tinyct/") == quotes]


def run(code, names=None):
    with tempfile.TemporaryDirectory() as folder:
        script = Path(folder, "book.py")
        script.write_text(code, encoding="utf-8")
        return SimpleNamespace(**runpy.run_path(str(script), names))


@pytest.fixture(scope="module")
def book():
    """The one file that a reader has at the end."""
    return run("\n".join(block for chapter in CHAPTERS for block in blocks(chapter, quotes=False)))


def edited(book, number, old, new):
    """A chapter's first block with a reader's change, and without its closing check."""
    code = blocks(CHAPTERS[number - 1], quotes=False)[0].split("\nassert ")[0]
    assert code.count(old) == 1
    return run(code.replace(old, new), vars(book))


def random(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape)


def leaves(*arrays):
    return [Tensor(x, requires_grad=True) for x in arrays]


def changed_rows(before, after):
    return np.flatnonzero(abs(after - before).max(axis=1) > 1e-9).tolist()


def assert_slopes(function, tensors, dy):
    """For simple code with no backward: its central differences give the real op's gradients."""
    for n, x in enumerate(tensors):
        start = x.data
        direction = random(*x.shape, seed=n)
        ends = []
        for step in 1e-6, -1e-6:
            x.data = start + step * direction
            ends.append((function() * dy).sum())
        x.data = start
        assert (ends[0] - ends[1]) / 2e-6 == pytest.approx((x.grad * direction).sum(), rel=1e-5)


def without_indents(text):
    return "".join(f"{line.strip()}\n" for line in text.splitlines())


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_quotes_are_in_their_files(chapter):
    for block in blocks(chapter, quotes=True):
        name, quote = without_indents(block).split("\n", 1)
        source = without_indents(read(ROOT / name.removeprefix("# ")))
        for lines in quote.split("...\n"):
            assert f"\n{lines}" in source, (name, lines)
            source = source[source.index(lines) :]


@pytest.mark.parametrize("chapter", CHAPTERS, ids=lambda path: path.stem)
def test_a_chapter_names_what_drew_each_picture(chapter):
    text = read(chapter)
    scripts = "".join(read(ROOT / path) for path in re.findall(r"examples/\w+\.py", text))
    pictures = re.findall(r"pictures/([\w-]+)\.png", text)
    assert pictures and all(f'picture(options, "{name}"' in scripts for name in pictures)


def test_1_values_have_the_gradients_of_tensors(book):
    def loss(w, x, b):
        e = w * x + b
        return e * e * w + (e + x) * b

    simple = [book.Value(x) for x in random(3)]
    real = leaves(*random(3))
    ours, theirs = loss(*simple), loss(*real)
    ours.backward()
    theirs.backward()
    assert_equal(ours.data, theirs.data)
    assert_equal([x.grad for x in simple], [x.grad for x in real])


def test_1_try_not_adding_gradients(book):
    w, x, b = map(edited(book, 1, "+=", "=").Value, (2.0, 3.0, -4.0))
    e = w * x + b
    (e * e).backward()
    assert w.grad == 6


def test_2_attention(book):
    q, k, v, dy = random(4, 5, 8)
    y, backward = book.attention(q, k, v)
    inputs = leaves(q, k, v)
    real = attention(*inputs, heads=1, offsets=np.array([0, 5]))
    real.backward(dy)
    assert_equal(y, real.data)
    assert_equal(backward(dy), [x.grad for x in inputs])


def test_2_try_no_scale(book):
    def largest(code):
        return np.mean([code.attention(q, k, np.eye(10))[0].max(axis=1) for q, k in random(20, 2, 10, 512)])

    assert largest(book) == pytest.approx(0.3, abs=0.05)
    assert largest(edited(book, 2, "1 / np.sqrt(q.shape[1])", "1")) > 0.9


@pytest.mark.parametrize("rank", [np.zeros(11, int), np.arange(11), np.arange(11) % 3])
def test_3_packed_attention(book, rank):
    *inputs, dy = leaves(*random(4, 11, 8))
    real = attention(*inputs, heads=2, offsets=OFFSETS, ranks=(rank, rank))
    real.backward(dy.data)

    def simple():
        return book.packed_attention(*(x.data for x in inputs), 2, OFFSETS, rank)

    assert_equal(simple(), real.data)
    assert_slopes(simple, inputs, dy.data)


@pytest.mark.parametrize(("rank", "first"), [(np.zeros(11), 2), (np.arange(11), 4)])
def test_3_try_changing_a_value(book, rank, first):
    q, k, v = random(3, 11, 8)
    before = book.packed_attention(q, k, v, 2, [0, 2, 8, 11], rank)
    v[4] += 1
    assert changed_rows(before, book.packed_attention(q, k, v, 2, [0, 2, 8, 11], rank)) == [*range(first, 8)]


def small_transformer():
    shape = {"width": 8, "layers": 2, "heads": 2, "intermediate_size": 32, "positions": 6}
    config = Config(20, type_vocab_size=0, activation="gelu_tanh", **shape)
    model = Transformer(config, nn.normal(0, std=0.5))
    for weight in model.parameters():
        weight.data = weight.data.astype(np.float64)
    return model


def weights_of(block):
    layers = vars(block.attention) | vars(block.mlp)
    return {name: layer.weight.data.T for name, layer in layers.items() if isinstance(layer, nn.Linear)}


def test_4_transformer(book):
    model = small_transformer()
    batch = Batch.pack([[3, 1], [4, 1, 5, 9, 2, 6], [5, 3, 5]])
    dy = random(11, 8)
    real = model(batch)
    real.backward(dy)

    def simple():
        weights = {"tokens": model.tokens.weight.data, "positions": model.positions.weight.data}
        weights["blocks"] = [weights_of(block) for block in model.blocks]
        return book.transformer(batch.ids, batch.positions, weights, 2, batch.offsets)

    assert_equal(simple(), real.data)
    assert_slopes(simple, [weight for weight in model.parameters() if weight.data.ndim == 2], dy)


def test_4_try_reversing_a_sentence(book):
    x, w = random(5, 8), weights_of(small_transformer().blocks[0])
    assert_equal(book.block(x[::-1], w, 2, [0, 5]), book.block(x, w, 2, [0, 5])[::-1])


@pytest.mark.parametrize("mode", ["mean", "cls"])
def test_5_pooling_and_try_the_first_token(book, mode):
    if mode == "cls":
        book = edited(book, 5, "weights[n, start:end] = 1 / (end - start)", "weights[n, start] = 1")
    (x,), dy = leaves(random(11, 8)), random(3, 8, seed=1)
    y, backward = book.mean_pool(x.data, OFFSETS)
    real = Pooling((mode,))([x], OFFSETS)
    real.backward(dy)
    assert_equal(y, real.data)
    assert_equal(backward(dy), x.grad)
    assert changed_rows(0, x.grad) == ([0, 2, 8] if mode == "cls" else [*range(11)])


@pytest.mark.parametrize("temperature", [0.05, 1])
def test_6_info_nce(book, temperature):
    x, y = random(2, 6, 8)
    a, b = leaves(book.unit(x), book.unit(y))
    loss, da, db = book.info_nce(a.data, b.data, temperature)
    losses.info_nce(a, b, temperature, similarity="dot").backward()
    assert_equal(loss, losses.info_nce(Tensor(x), Tensor(y), temperature).item())
    assert_equal([da, db], [a.grad, b.grad])


def test_6_softplus_keeps_a_small_loss(book):
    x = np.eye(2, dtype=np.float32)
    temperature = float(1 / np.log(1e9))
    assert book.info_nce(x, x, temperature)[0] == 0
    assert losses.info_nce(Tensor(x), Tensor(x), temperature).item() == pytest.approx(1e-9, rel=1e-4, abs=0)


def test_6_try_equal_vectors(book):
    x = book.unit(np.ones((64, 8)))
    assert_equal(book.info_nce(x, x, 0.05)[0], np.log(64))


def test_7_the_loop_is_the_trainers(book):
    """Given the trainer's shuffles and dropout keys, it takes the same steps."""
    ours, theirs = tiny_encoder(dtype=np.float64), tiny_encoder(dtype=np.float64)
    history = tinyct.train("simcse", TEXTS, model=theirs, steps=3, batch_size=len(TEXTS), lr=1e-3)

    def forward(texts, dropout_seed):
        step, view = divmod(dropout_seed, 2)
        keys = fold(fold(fold(0, step), np.arange(len(texts))), view)
        return ours.embed(Batch.pack([ours.tokenizer.encode(text) for text in texts], keys))

    ours.forward = forward
    batches = [np.random.default_rng([0, epoch]).permutation(TEXTS).tolist() for epoch in range(3)]
    assert_equal(book.simcse(ours, batches, 1e-3), [record["loss"] for record in history])
    for a, b in zip(ours.parameters(), theirs.parameters()):
        assert_equal(a.data, b.data)


def test_7_try_one_dropout_mask(book):
    assert edited(book, 7, "2 * step + 1", "2 * step").losses[0] < book.losses[0]


def test_8_the_cached_gradient_is_the_whole_batchs_and_the_real_caches(book):
    objective, examples = set_up("simcse", model=tiny_encoder())
    batch = objective.prepare(examples, np.arange(len(examples)))

    def gradients():
        found = np.concatenate([weight.grad.ravel() for weight in objective.parameters()])
        for weight in objective.parameters():
            weight.grad = None
        return found

    loss = book.cached_backward(objective.embed, [batch[:5], batch[5:7], batch[7:]], losses.info_nce)
    simple = gradients()
    assert abs(simple).max() > 0.01

    whole = objective.loss(objective.embed(batch), batch)
    whole.backward()
    assert_equal(simple, gradients())

    cache = GradCache(objective, batch, 4, Ranks())
    cache.backward(objective.parameters())
    assert_equal(simple, gradients())
    assert_equal([whole.item(), cache.loss.item()], loss)


def test_8_try_chunks_and_small_batches(book):
    def step(**sizes):
        (record,) = tinyct.train("simcse", book.sentences, steps=1, **sizes)
        return [record["loss"], record["grad_norm"]]

    whole = step(batch_size=4)
    assert step(batch_size=4, chunk_size=2) == pytest.approx(whole, rel=1e-4)
    assert not np.isclose(step(batch_size=2), whole, rtol=0.01).any()


def projections():
    return dict(zip(["query", "key", "value"], random(3, 8, 8, seed=1) / 3))


def test_9_two_streams(book):
    order, w = np.array([3, 0, 4]), projections()
    streams = two_streams(np.arange(6), order, memory=np.arange(0), blank=0).extra
    x, dy = leaves(*random(2, 9, 8))
    ranks = streams.query_ranks, streams.key_ranks
    real = attention(*(x @ weight for weight in w.values()), heads=2, offsets=np.array([0, 9]), ranks=ranks)
    real.backward(dy.data)

    def simple():
        return np.vstack(book.two_stream_attention(x.data[:6], x.data[6:], order, w, 2))

    assert_equal(simple(), real.data)
    assert_slopes(simple, [x], dy.data)


def test_9_try_letting_a_query_see_its_token(book):
    def moved(code):
        h, g = random(5, 8), random(2, 8, seed=2)
        _, before = code.two_stream_attention(h, g, [3, 1], projections(), 2)
        h[3] += 1
        return changed_rows(before, code.two_stream_attention(h, g, [3, 1], projections(), 2)[1])

    assert moved(book) == [1]
    assert moved(edited(book, 9, " < ", " <= ")) == [0, 1]


def test_10_log_cosh_is_the_chain_of_ops_without_its_overflow(book):
    def chain(x):
        return ((x.exp() + (-x).exp()) / 2).log()

    a, b = leaves(random(3, 4), random(3, 4))
    ours, theirs = book.log_cosh(a), chain(b)
    for y in ours, theirs:
        y.backward(random(3, 4, seed=1))
    assert_equal([ours.data, a.grad], [theirs.data, b.grad])

    large = Tensor(np.float32([100]))
    with np.errstate(over="ignore"):
        assert chain(large).item() == np.inf
    assert book.log_cosh(large).item() == pytest.approx(100 - np.log(2))


def test_10_try_forgetting_dy(book):
    wrong = edited(book, 10, "dy * ", "")
    wrong.log_cosh(wrong.x).sum().backward()
    assert_equal(wrong.x.grad, np.tanh(wrong.x.data))
    with pytest.raises(AssertionError, match="the slope is"):
        tinyct.gradcheck(wrong.log_cosh, wrong.x)


def test_11_try_a_label_for_each_text(book):
    ours, theirs = leaves(*random(2, 4, 8)), leaves(*random(2, 4, 8))
    simple = book.soft_nearest_neighbour(nn.concatenate(*ours), np.tile(np.arange(4), 2), 0.2)
    real = losses.nt_xent(*theirs, 0.2)
    simple.backward()
    real.backward()
    assert_equal(simple.item(), real.item())
    assert_equal([x.grad for x in ours], [x.grad for x in theirs])


def test_11_the_loss_of_shared_labels_is_its_formula(book):
    (x,), labels = leaves(random(6, 8)), np.array([*"aabbba"])
    weights = np.exp(book.unit(x.data) @ book.unit(x.data).T / 0.2) * (1 - np.eye(6))
    expected = np.mean([-np.log(row[labels == own].sum() / row.sum()) for row, own in zip(weights, labels)])
    assert_equal(book.soft_nearest_neighbour(x, labels, 0.2).item(), expected)
    assert tinyct.gradcheck(lambda x: book.soft_nearest_neighbour(x, labels, 0.2), x)


@pytest.mark.parametrize("chapter", CHAPTERS[9:11], ids=lambda path: path.stem)
def test_the_example_that_draws_chapters_10_and_11_has_their_code(chapter):
    parts = blocks(chapter, quotes=False)[0].split("\n\n\n")
    definitions = [part for part in parts if part.startswith(("def ", "@"))]
    assert definitions and all(part in read(ROOT / "examples/17_your_own.py") for part in definitions)


def todays_weights(block):
    layers = vars(block.attention) | vars(block.mlp)
    return {name: layer.weight.data.T for name, layer in layers.items() if isinstance(layer, nn.Linear)}


@pytest.fixture
def todays_model():
    shape = {"width": 16, "layers": 1, "heads": 4, "kv_heads": 2, "intermediate_size": 24, "eps": 0.0}
    settings = LLAMA.defaults | shape | {"causal": False, "local_layers": (0,), "window": 3}
    model = Transformer(Config(20, **settings), nn.normal(0, 0.3))
    for p in model.parameters():
        p.data = p.data.astype(np.float64)
    return model


def test_12_todays_block(book, todays_model):
    x, expected = todays_model.states(Batch.pack([np.arange(12)]))
    y = book.todays_block(x.data, todays_weights(todays_model.blocks[0]), 4, 2, np.arange(12), 3)
    np.testing.assert_allclose(book.rms_norm(y), expected.data, atol=1e-5)  # the real angles are float32


def test_12_try_shifting_the_positions_and_changing_a_token(book, todays_model):
    def block(x, first=0):
        return book.todays_block(x, todays_weights(todays_model.blocks[0]), 4, 2, first + np.arange(12), 3)

    x = random(12, 16)
    other = x + np.eye(12, 16) * (np.arange(12) == 5)[:, None]
    assert_equal(block(x, 100), block(x))
    assert changed_rows(block(x), block(other)) == [*range(2, 9)]
    assert changed_rows(block(block(x)), block(block(other))) == [*range(12)]
