"""A recorded forward and backward pass, replayed on new batches, against the plain path."""

import gc
import weakref
from unittest import mock

import cupy
import numpy as np
import pytest

import standin
import tinyct
from cuda_checks import BFLOAT16
from helpers import TEXTS, tiny_encoder
from tinyct import backend, no_grad
from tinyct.models.checkpoints import families
from tinyct.nn import replay
from tinyct.nn.batch import Batch
from tinyct.training.optim import adamw
from tinyct_kernels.cuda import adamw as adamw_kernel
from tinyct_kernels.cuda.replay import Recording
from tinyct_kernels.cuda.tape import RECORDING, HostBatch, Pool, Tape

MODELS = {
    "bert": {},
    "albert": {"family": families.ALBERT, "groups": 1},
    "gpt2": {"family": families.GPT2},
    "modernbert": {"family": families.MODERNBERT, "local_layers": (1,), "window": 2, "dropout": 0.1},
    "qwen3": {"family": families.QWEN3, "head_size": 32, "kv_heads": 1, "attention_dropout": 0.1},
}
# All have 49 to 64 tokens and 4 to 7 sequences with their padding, so they share a recording.
LENGTHS = [[20, 3, 17, 9], [1, 30, 1, 1, 25], [16, 16, 16, 16], [33, 2, 5, 5, 2, 4]]


def batch_of(lengths, dropout=True):
    rng = np.random.default_rng(lengths)
    keys = rng.integers(0, 2**32, len(lengths), dtype=np.uint32) if dropout else None
    return Batch.pack([rng.integers(5, 60, length) for length in lengths], keys)


def on_gpu(**settings):
    return tiny_encoder(**settings).to("cuda").transformer


def plain_path():
    return mock.patch.object(replay, "MOST_TOKENS", 0)


def weighted_sum(y):
    return (y * np.random.default_rng(0).normal(size=y.shape)).sum()


def results(model, *batches, dtype=None):
    """The states of each batch, and all the gradients end to end, on the host."""
    states = [tinyct.autograd.basic.widen(model(batch, dtype)) for batch in batches]
    sum(map(weighted_sum, states)).backward()
    gradients = np.concatenate([p.grad.get().ravel() for p in model.parameters()])
    for p in model.parameters():
        p.grad = None
    return [*(y.data.get() for y in states), gradients]


def assert_close(got, want, tolerance=2e-5):
    for a, b in zip(got, want, strict=True):
        np.testing.assert_allclose(a, b, rtol=0, atol=tolerance * abs(b).max(), equal_nan=False)


@pytest.fixture
def calls():
    """How often a pass was recorded, and how often one was replayed."""
    counts = {"__init__": 0, "run": 0}

    def counted(name, method):
        def call(*arguments):
            counts[name] += 1
            return method(*arguments)

        return call

    with mock.patch.multiple(Recording, **{name: counted(name, vars(Recording)[name]) for name in counts}):
        yield lambda: tuple(counts.values())


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize("dtype, tolerance", [(None, 2e-5), (BFLOAT16, 2**-6)])
def test_one_recording_gives_the_plain_results_on_new_batches_and_weights(name, dtype, tolerance, calls):
    model = on_gpu(**MODELS[name])
    for batch in map(batch_of, LENGTHS):
        with plain_path():
            want = results(model, batch, dtype=dtype)
        assert_close(results(model, batch, dtype=dtype), want, tolerance)
        for p in model.parameters():
            p.data *= 0.9
    assert calls() == (1, len(LENGTHS))


@pytest.mark.parametrize("settings", [*MODELS.values(), {"family": families.MPNET}], ids=[*MODELS, "mpnet"])
def test_encoding_is_replayed(settings, calls):
    model = on_gpu(**settings)
    with no_grad():
        for lengths in [5], [11], [2]:
            batch = batch_of(lengths, dropout=False)
            with plain_path():
                want = model(batch).data.get()
            assert_close([model(batch).data.get()], [want])
    assert calls() == (1, 3)


def test_a_result_does_not_depend_on_what_was_recorded_before():
    batch, used = batch_of(LENGTHS[0]), on_gpu()
    for lengths in [7], [30, 30, 30], LENGTHS[1]:
        results(used, batch_of(lengths))
    np.testing.assert_equal(results(used, batch), results(on_gpu(), batch))


def test_buckets_share_the_memory_of_the_largest():
    model = on_gpu()

    def pool_bytes(lengths):
        results(model, batch_of(lengths))
        replayer, _ = replay._replayer_and_weights([model.layers(), model.final_norm])
        return sum(block.size for block in replayer.pool.blocks.values())

    sizes = [pool_bytes(lengths) for lengths in ([30], [30] * 4, [30] * 3, [30] * 2, [30])]
    assert sizes[0] < sizes[1] and sizes[-1] < 1.1 * sizes[1]


def test_the_padding_is_at_most_an_eighth():
    assert all(n <= replay.bucket(n) < max(n * 9 / 8, n + 16) for n in range(1, replay.MOST_TOKENS + 1))


def test_a_second_forward_pass_leaves_the_first_ones_saved_states(calls):
    model, batches = on_gpu(), [batch_of(lengths) for lengths in LENGTHS[:2]]
    with plain_path():
        want = results(model, *batches)
    assert_close(results(model, *batches), want)
    assert calls() == (1, 1)


def test_a_gradient_that_is_kept_never_changes(calls):
    model = on_gpu()
    weighted_sum(model(batch_of(LENGTHS[0]))).backward()
    kept = model.blocks[0].mlp.up.weight.grad[1:]  # a view, too, holds the memory
    before = kept.get()
    for p in model.parameters():
        p.grad = None
    results(model, batch_of(LENGTHS[1]))
    assert np.array_equal(kept.get(), before) and calls() == (1, 1)
    del kept
    results(model, batch_of(LENGTHS[1]))
    assert calls() == (1, 2)


def replace_weight(model):
    model.blocks[1].mlp.up.weight.data = model.blocks[1].mlp.up.weight.data * 2


def replace_forward(model):
    forward = model.blocks[0].mlp.forward
    model.blocks[0].mlp.forward = lambda *arguments: forward(*arguments) * 2


@pytest.mark.parametrize(
    "change",
    [
        replace_weight,
        replace_forward,
        lambda model: model.blocks.reverse(),
        lambda model: setattr(model.config, "dropout", 0.4),
        lambda model: setattr(model.blocks[0].mlp, "activation", "silu"),
        lambda model: setattr(model.blocks[0].attention.key.weight, "requires_grad", False),
    ],
)
def test_a_change_to_the_model_is_seen(change):
    model, batch = on_gpu(), batch_of(LENGTHS[0])
    results(model, batch)
    change(model)
    with plain_path():
        want = results(model, batch)
    assert_close(results(model, batch), want)


@pytest.mark.parametrize(
    "settings",
    [{"activation": "relu"}, {"heads": 4}, {"layer_scale": True}, {"family": families.MPNET}],
    ids=["no kernel", "a kernel declines", "an operator of CuPy", "one in the backward pass"],
)
def test_what_cannot_be_recorded_takes_the_plain_path_and_is_tried_once(settings, calls):
    model = on_gpu(**settings)
    for batch in map(batch_of, LENGTHS[:2]):
        with plain_path():
            want = results(model, batch)
        np.testing.assert_equal(results(model, batch), want)
    assert calls() == (1, 0)


@pytest.mark.parametrize("leave", [lambda models: models.clear(), lambda models: models[0].to("cpu")])
def test_the_memory_goes_when_the_weights_leave_the_gpu(leave):
    models = [on_gpu()]
    results(models[0], batch_of([9]))
    pool = weakref.ref(replay._replayer_and_weights([models[0].layers(), None])[0].pool)
    leave(models)
    gc.collect()
    assert pool() is None


@pytest.mark.emulated
def test_training_replays_each_step_and_never_waits_in_one(calls):
    waits, run = [], Recording.run

    def watched(*arguments):
        before = standin.waits
        result = run(*arguments)
        waits.append(standin.waits - before)
        return result

    with mock.patch.object(Recording, "run", watched):
        tinyct.train("simcse", TEXTS[:4] * 6, model=tiny_encoder(), device="cuda", batch_size=24, steps=4)
    # The loss is also checked before and after the run, with no backward pass.
    assert calls() == (3, 2 + 4) and not any(waits)


def test_adamws_launches_replay_with_the_next_steps_table():
    rng = np.random.default_rng(0)
    host = [rng.normal(size=(5, 7)), rng.normal(size=(5, 7)), np.zeros((5, 7)), np.zeros((5, 7))]
    device = [cupy.asarray(x, np.float32) for x in host]
    table = None
    tape = Tape(Pool(), [], HostBatch(np.zeros(1), None, None))
    for step in 1, 2, 3:
        settings = 0.1 / step, 0.9, 0.99, 1e-4, step, 1.0
        with mock.patch.object(adamw_kernel, "run", lambda *arguments: arguments):
            new_table, chunks = backend.kernel("adamw", device[0])([(*device, 0.1)], *settings)
        if table is None:
            table = tape.constant(new_table)
            token = RECORDING.set(tape)
            norm = adamw_kernel.run(table, chunks)
            RECORDING.reset(token)
        table[...] = new_table
        tape.replay()
        assert not tape.broken and float(norm) == pytest.approx(adamw([(*host, 0.1)], *settings), rel=1e-6)
        np.testing.assert_allclose(device[0].get(), host[0], atol=1e-5)
