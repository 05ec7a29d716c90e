"""The rank rule, in the op and the Transformer. float64 takes the reference op, float32 the kernel."""

import numpy as np
import pytest

from helpers import TEXTS, tiny_encoder
from tinyct import Tensor, TinyctError
from tinyct.autograd.attention import attention
from tinyct.autograd.noise import fold
from tinyct.nn.batch import Batch

pytestmark = pytest.mark.parametrize("dtype", [np.float64, np.float32])


def weights(dtype, count, **rule):
    """With Q = 0 a query takes the mean of the values that it sees, and one-hot values show which."""
    zero, one_hot = Tensor(np.zeros((count, count), dtype)), Tensor(np.eye(count, dtype=dtype))
    table = rule.pop("table", None)
    return attention(zero, one_hot, one_hot, table, heads=1, **{"offsets": np.array([0, count])} | rule).data


def assert_sees(actual, rows):
    visible = np.array([[int(digit) for digit in row] for row in rows.split()])
    np.testing.assert_array_equal(actual > 0, visible)
    np.testing.assert_allclose(actual, visible / np.maximum(visible.sum(1, keepdims=True), 1), atol=1e-6)


def test_masks(dtype):
    position, order = np.arange(4), np.array([4, 2, 1, 3])  # the order 3, 2, 4, 1
    assert_sees(weights(dtype, 4), "1111 1111 1111 1111")
    assert_sees(weights(dtype, 4, offsets=np.array([0, 1, 1, 4])), "1000 0111 0111 0111")
    assert_sees(weights(dtype, 4, ranks=(position, position)), "1000 1100 1110 1111")
    assert_sees(weights(dtype, 4, ranks=(order, order)), "1111 0110 0010 0111")
    assert_sees(weights(dtype, 4, ranks=(order - 1, order)), "0111 0010 0000 0110")
    partial = np.array([-1, 0, 2, 1])  # memory, a non-target, two targets
    assert_sees(weights(dtype, 4, ranks=(partial - 1, partial)), "0000 1000 1101 1100")
    assert_sees(
        weights(dtype, 4, offsets=np.array([0, 1, 4]), key_offsets=np.array([0, 3, 4])), "1110 0001 0001 0001"
    )


def test_a_window_reaches_as_far_to_either_side(dtype):
    position = np.arange(4)
    assert np.flatnonzero(weights(dtype, 12, window=3)[5]).tolist() == [*range(2, 9)]
    assert_sees(weights(dtype, 4, window=1), "1100 1110 0111 0011")
    assert_sees(weights(dtype, 4, window=1, ranks=(position, position)), "1000 1100 0110 0011")
    far = abs(np.arange(600) - np.arange(600)[:, None])
    np.testing.assert_array_equal(weights(dtype, 600, window=150) > 0, far <= 150)


def test_a_group_of_query_heads_shares_its_keys_and_values(dtype):
    rng, rule = np.random.default_rng(0), {"heads": 4, "offsets": np.array([0, 5])}
    q, (k, v) = rng.normal(size=(5, 8)).astype(dtype), rng.normal(size=(2, 5, 4)).astype(dtype)
    copies = [0, 1, 0, 1, 2, 3, 2, 3]
    expected = attention(Tensor(q), Tensor(k[:, copies]), Tensor(v[:, copies]), **rule).data
    np.testing.assert_allclose(
        attention(*map(Tensor, (q, k, v)), kv_heads=2, **rule).data, expected, atol=1e-6
    )
    with pytest.raises(TinyctError, match="4 heads do not divide into 3 groups"):
        attention(*map(Tensor, (q, k, v)), kv_heads=3, **rule)


def test_with_a_window_a_very_long_sequence_is_quick_and_small(dtype):
    """Its 10^10 pairs would take minutes."""
    x = Tensor(np.ones((100_000, 2), dtype), True)
    y = attention(x, x, x, heads=1, offsets=np.array([0, len(x)]), window=2)
    np.testing.assert_allclose(y.data, 1, atol=1e-6)


def test_the_table_goes_by_key_position_less_query_position(dtype):
    table = Tensor(np.array([[-2000, 0, 0, -2000, -2000]], dtype))  # this key and the one before it
    assert_sees(weights(dtype, 4, table=table), "1000 1100 0110 0011")


def test_scores_are_scaled_by_the_head_size(dtype):
    q, k, v = np.random.default_rng(0).normal(size=(3, 5, 8)).astype(dtype)
    y = attention(Tensor(q), Tensor(k), Tensor(v), heads=2, offsets=np.array([0, 5]))
    p = np.exp(q[:, 4:] @ k[:, 4:].T / 2)
    np.testing.assert_allclose(y.data[:, 4:], p / p.sum(1, keepdims=True) @ v[:, 4:], atol=1e-6)


def test_a_query_that_sees_nothing_gives_zero_and_no_gradient(dtype):
    q, k, v = (Tensor(x, True) for x in np.random.default_rng(0).normal(size=(3, 3, 4)).astype(dtype))
    y = attention(q, k, v, heads=2, offsets=np.array([0, 3]), ranks=(np.arange(3) - 1, np.arange(3)))
    y[0].sum().backward()
    assert y.data[1].all() and not any(x.any() for x in (y.data[0], q.grad, k.grad, v.grad))


def test_wrong_offsets_are_refused_before_a_kernel_sees_them(dtype):
    for offsets in ([0, 5], [1, 4], [0, 3, 2, 4]):
        with pytest.raises(TinyctError, match="offsets"):
            weights(dtype, 4, offsets=np.array(offsets))


def test_a_causal_model_ignores_later_tokens(dtype):
    model = tiny_encoder(dtype=dtype, causal=True).transformer
    a, b = (model(Batch.pack([ids])).data for ids in ([5, 6, 7, 8], [5, 6, 9, 10]))
    np.testing.assert_array_equal(a[:2], b[:2])
    assert np.abs(a[2] - b[2]).max() > 0.01


def test_shuffling_tokens_with_their_positions_shuffles_the_states(dtype):
    model, batch, shuffle = tiny_encoder(dtype=dtype).transformer, Batch.pack([[5, 6, 7, 8]]), [2, 0, 3, 1]
    shuffled = batch._replace(ids=batch.ids[shuffle], positions=batch.positions[shuffle])
    np.testing.assert_allclose(model(shuffled).data, model(batch).data[shuffle], atol=1e-5)


def test_with_dropout_a_batch_in_two_halves_equals_the_whole(dtype):
    encoder = tiny_encoder(dtype=dtype, dropout=0.5, attention_dropout=0.5)
    ids, keys = [encoder.tokenizer.encode(text) for text in TEXTS], fold(7, np.arange(len(TEXTS)))
    whole = encoder.embed(Batch.pack(ids, keys)).data
    halves = [encoder.embed(Batch.pack(ids[half], keys[half])).data for half in (slice(5), slice(5, None))]
    np.testing.assert_allclose(np.concatenate(halves), whole, atol=100 * np.finfo(dtype).eps)
    assert np.abs(encoder.embed(Batch.pack(ids, keys + 1)).data - whole).max(axis=1).min() > 0.1
