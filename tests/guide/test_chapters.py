"""The book's code prints what its pages say, builds from_scratch.py, and gives its answers."""

import ast
import contextlib
import functools
import io
import re
import sys
from pathlib import Path
from types import ModuleType, SimpleNamespace

import numpy as np
import pytest

import tinyct
from helpers import TEXTS, set_up, tiny_encoder
from tinyct import Tensor, losses, nn
from tinyct.autograd import low_precision
from tinyct.autograd.attention import attention
from tinyct.autograd.noise import fold
from tinyct.models.checkpoints.families import LLAMA
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.transformer import Transformer
from tinyct.objectives.pretraining.xlnet import two_streams
from tinyct.training.distributed import Ranks
from tinyct.training.grad_cache import GradCache

ROOT = Path(__file__).parents[2]
CHAPTERS = sorted(ROOT.glob("docs/guide/*.md"))
BLOCK = re.compile(r"^```python\n(.*?)^```\n(?:\n```output\n(.*?)^```)?", re.DOTALL | re.MULTILINE)
QUOTE = re.compile(r"^```\w+\n(?:#|//) ((?:tinyct|kernels)/\S+)\n(.*?)^```", re.DOTALL | re.MULTILINE)
assert_equal = functools.partial(np.testing.assert_allclose, rtol=1e-9, atol=1e-11)


def read(path):
    return path.read_text(encoding="utf-8")


def blocks(chapter):
    """The reader's code, with each block's output. A block that opens with a file's name is a quote."""
    return [(code, out) for code, out in BLOCK.findall(read(chapter)) if not code.startswith("# tinyct/")]


def definitions(code):
    return {n.name: ast.get_source_segment(code, n) for n in ast.parse(code).body if hasattr(n, "name")}


@pytest.fixture(scope="module")
def book():
    """The one file that a reader has at the end."""
    module = sys.modules["book"] = ModuleType("book")
    module.printed = {}
    for chapter in CHAPTERS:
        for code, _ in blocks(chapter):
            with contextlib.redirect_stdout(io.StringIO()) as out:
                exec(code, vars(module))
            module.printed[code] = out.getvalue()
    return module


def edited(book, number, old, new):
    """The book's names, with a reader's change in one of a chapter's definitions."""
    own = [text for code, _ in blocks(CHAPTERS[number - 1]) for text in definitions(code).values()]
    (definition,) = [text for text in own if old in text]
    names = dict(vars(book))
    exec(definition.replace(old, new), names)
    return SimpleNamespace(**names)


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
def test_a_chapters_quotes_pictures_and_exercise(chapter):
    text = read(chapter)
    for name, quote in QUOTE.findall(text):
        source = without_indents(read(ROOT / name))
        for lines in without_indents(quote).split("...\n"):
            assert f"\n{lines}" in source, (name, lines)
            source = source[source.index(lines) :]
    scripts = "".join(read(ROOT / path) for path in re.findall(r"examples/\w+\.py", text))
    assert all(
        f'picture(options, "{name}"' in scripts for name in re.findall(r"pictures/([\w-]+)\.png", text)
    )
    assert "<summary>Answer</summary>" in text.split("## Exercise")[1]


def test_each_chapter_prints_what_its_page_shows(book):
    for chapter in CHAPTERS:
        assert any(shown for _, shown in blocks(chapter)), chapter.name
        for code, shown in blocks(chapter):
            assert book.printed[code] == shown, chapter.name


def test_the_first_eight_chapters_build_the_one_file():
    code = "\n".join(code for chapter in CHAPTERS[:8] for code, _ in blocks(chapter))
    assert definitions(read(ROOT / "examples/from_scratch.py")).items() <= definitions(code).items()
    assert "import tinyct" not in code


def test_1_a_text_with_no_words(book):
    assert book.tokenize("?!", book.vocabulary) == [0]


def test_2_not_adding_gradients(book):
    wrong = edited(book, 2, "x.grad + dx", "dx")
    w, x, b = (wrong.Tensor(np.array([[value]])) for value in (2.0, 3.0, -4.0))
    e = w @ x + b
    (e @ e).backward(np.ones((1, 1)))
    assert w.grad == 6


def test_2_the_books_gradcheck_finds_a_wrong_gradient(book):
    wrong = edited(book, 2, "np.add.at(dtable, ids, dy)", "dtable[ids] += dy")
    assert not book.gradcheck(lambda table: wrong.embedding(table, [2, 0, 2]), (3, 4))


def test_3_no_scale(book):
    def largest(code):
        return np.mean([code.attend(q, k, np.eye(10))[0].max(axis=1) for q, k in random(20, 2, 10, 512)])

    assert largest(book) == pytest.approx(0.3, abs=0.05)
    assert largest(edited(book, 3, "q.shape[1] ** -0.5", "1")) > 0.9


@pytest.mark.parametrize(("causal", "first"), [(False, 2), (True, 4)])
def test_4_changing_a_value(book, causal, first):
    q, k, v = map(book.Tensor, random(3, 11, 8))
    before = book.attention(q, k, v, [0, 2, 8, 11], causal).data
    v.data[4] += 1
    assert changed_rows(before, book.attention(q, k, v, [0, 2, 8, 11], causal).data) == [*range(first, 8)]


def test_5_reversing_a_sentence(book):
    w = book.new_weights(5, np.random.default_rng(0))
    w["positions"].data[:] = 0
    ahead, back = (book.transformer(w, *book.pack([ids])).data for ids in ([1, 2, 4], [4, 2, 1]))
    assert_equal(ahead, back[::-1])


def test_6_pooling_the_first_token(book):
    code = edited(book, 6, "shares[n, start:end] = 1 / (end - start)", "shares[n, start] = 1")
    w = book.new_weights(5, np.random.default_rng(0))
    states = book.transformer(w, *book.pack([[1, 2, 4]]))
    code.mean_pool(states, [0, 3]).backward(random(1, 64))
    assert changed_rows(0, states.grad) == [0] and changed_rows(0, w["tokens"].grad) == [1, 2, 4]


def test_7_equal_vectors(book):
    x = book.normalize(book.Tensor(np.ones((64, 8))))
    assert_equal(book.info_nce(x, x).data, np.log(64))


def test_8_a_batch_of_one(book, capsys):
    rng = np.random.default_rng(0)
    w = book.new_weights(len(book.vocabulary), rng)
    book.train(w, book.pairs[20:], 100, rng, batch_size=1)
    assert "0.00" in capsys.readouterr().out and book.recall_at_1(w, book.pairs[:20]) < 0.2


def test_9_without_the_causal_mask_random_digits_are_copied(book):
    code, rng = edited(book, 9, "causal=True", "causal=False"), np.random.default_rng(0)
    w = book.new_weights(11, rng)
    optimizer = book.AdamW(w.values())
    for _ in range(250):
        loss = code.gpt_loss(w, rng.integers(1, 11, (32, 3)).tolist(), rng)
        loss.backward()
        optimizer.step(lr=2e-3)
    assert loss.data < 1


def test_10_the_loop_is_the_trainers(book):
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


def test_10_one_dropout_mask(book):
    encoder = tinyct.train("simcse", book.sentences, steps=0).model
    (first,) = edited(book, 10, "2 * step + 1", "2 * step").simcse(encoder, [book.sentences], 1e-3)
    assert first < book.losses[0]


def test_11_log_cosh_is_the_chain_of_ops_without_its_overflow(book):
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


def test_11_forgetting_dy(book):
    wrong, (x,) = edited(book, 11, "dy * ", ""), leaves(random(7))
    wrong.log_cosh(x).sum().backward()
    assert_equal(x.grad, np.tanh(x.data))
    with pytest.raises(AssertionError, match="the slope is"):
        tinyct.gradcheck(wrong.log_cosh, x)


def test_12_a_label_for_each_text(book):
    ours, theirs = leaves(*random(2, 4, 8)), leaves(*random(2, 4, 8))
    simple = book.soft_nearest_neighbour(nn.concatenate(*ours), np.tile(np.arange(4), 2), 0.2)
    real = losses.nt_xent(*theirs, 0.2)
    simple.backward()
    real.backward()
    assert_equal(simple.item(), real.item())
    assert_equal([x.grad for x in ours], [x.grad for x in theirs])


def test_12_the_loss_of_shared_labels_is_its_formula(book):
    (x,), labels = leaves(random(6, 8)), np.array([*"aabbba"])
    weights = np.exp(nn.normalize(x).data @ nn.normalize(x).data.T / 0.2) * (1 - np.eye(6))
    expected = np.mean([-np.log(row[labels == own].sum() / row.sum()) for row, own in zip(weights, labels)])
    assert_equal(book.soft_nearest_neighbour(x, labels, 0.2).item(), expected)
    assert tinyct.gradcheck(lambda x: book.soft_nearest_neighbour(x, labels, 0.2), x)


@pytest.mark.parametrize("chapter", CHAPTERS[10:12], ids=lambda path: path.stem)
def test_the_example_that_draws_chapters_11_and_12_has_their_code(chapter):
    own = definitions(blocks(chapter)[0][0])
    assert own and own.items() <= definitions(read(ROOT / "examples/your_own.py")).items()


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


def test_13_todays_block(book, todays_model):
    x, expected = todays_model.states(Batch.pack([np.arange(12)]))
    y = book.todays_block(x.data, todays_weights(todays_model.blocks[0]), 4, 2, np.arange(12), 3)
    np.testing.assert_allclose(book.rms_norm(y), expected.data, atol=1e-5)  # the real angles are float32


def test_13_shifting_the_positions_and_changing_a_token(book, todays_model):
    def block(x, first=0):
        return book.todays_block(x, todays_weights(todays_model.blocks[0]), 4, 2, first + np.arange(12), 3)

    x = random(12, 16)
    other = x + np.eye(12, 16) * (np.arange(12) == 5)[:, None]
    assert_equal(block(x, 100), block(x))
    assert changed_rows(block(x), block(other)) == [*range(2, 9)]
    assert changed_rows(block(block(x)), block(block(other))) == [*range(12)]


def test_14_the_cached_gradient_is_the_whole_batchs_and_the_real_caches(book):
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


def test_14_chunks_and_small_batches(book):
    def step(**sizes):
        (record,) = tinyct.train("simcse", book.sentences, steps=1, **sizes)
        return [record["loss"], record["grad_norm"]]

    whole = step(batch_size=4)
    assert step(batch_size=4, chunk_size=2) == pytest.approx(whole, rel=1e-4)
    assert not np.isclose(step(batch_size=2), whole, rtol=0.01).any()


def projections():
    return dict(zip(["query", "key", "value"], random(3, 8, 8, seed=1) / 3))


def test_15_two_streams(book):
    order, w = np.array([3, 0, 4]), projections()
    streams = two_streams(np.arange(6), order, memory=np.arange(0), blank=0).extra
    x, dy = leaves(*random(2, 9, 8))
    ranks = streams.query_ranks, streams.key_ranks
    real = attention(*(x @ weight for weight in w.values()), heads=1, offsets=np.array([0, 9]), ranks=ranks)
    real.backward(dy.data)

    def simple():
        return np.vstack(book.two_stream_attention(x.data[:6], x.data[6:], order, w))

    assert_equal(simple(), real.data)
    assert_slopes(simple, [x], dy.data)


def test_15_letting_a_query_see_its_token(book, monkeypatch):
    def moved(code):
        h, g = random(5, 8), random(2, 8, seed=2)
        _, before = code.two_stream_attention(h, g, [4, 3], projections())
        h[4] += 1
        return changed_rows(before, code.two_stream_attention(h, g, [4, 3], projections())[1])

    assert moved(book) == [1]
    monkeypatch.setattr(book, "two_stream_masks", edited(book, 15, " < ", " <= ").two_stream_masks)
    assert moved(book) == [0, 1]


def test_16_no_peak(book):
    code = edited(book, 16, "np.maximum(peak, scores.max(axis=1, keepdims=True))", "0")
    q, k, v = random(3, 10, 8)
    assert_equal(code.flash_attention(q, k, v), book.attend(q, k, v)[0])
    assert_equal(book.flash_attention(1000 * q, k, v), book.attend(1000 * q, k, v)[0])
    with np.errstate(all="ignore"):
        assert np.isnan(code.flash_attention(1000 * q, k, v)).any()


def test_17_the_rotated_product_is_tinycts(book):
    x, weight = random(2, 5, 64)
    real = low_precision.Int8Weight(weight)(x, None)
    np.testing.assert_allclose(book.int8_product(x @ book.hadamard, weight @ book.hadamard), real, atol=1e-5)


def test_18_only_the_teacher_knows_the_order(book):
    ids = [book.tokenize(text, book.vocabulary) for text in ("12", "21")]
    teacher, student = book.encode(book.w, ids).data, book.encode_static(book.table, ids).data
    assert teacher[0] @ teacher[1] < 0.9
    assert_equal(student[0], student[1])
