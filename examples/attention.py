"""Attention in three lines of NumPy, which the op agrees with. Then how it tells the two senses of "bank"."""

import numpy as np

import tinyct
from common import picture, start
from tinyct.autograd.attention import attention

options = start(__doc__, data=None)
L, D = 5, 32  # tokens, and the size of a head
q, k, v = np.random.default_rng(0).standard_normal((3, L, D), np.float32)

# Query i sees key j when rank[j] <= rank[i]. That one rule gives both families.
for name, rank in ("BERT", np.zeros(L, int)), ("GPT", np.arange(L)):
    scores = np.where(rank <= rank[:, None], q @ k.T / D**0.5, -np.inf)  # (L, L)
    weights = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    by_hand = weights @ v  # (L, D)

    inputs = (tinyct.Tensor(x) for x in (q, k, v))
    by_op = attention(*inputs, heads=1, offsets=np.array([0, L]), ranks=(rank, rank))
    assert np.allclose(by_hand, by_op.data, atol=1e-5)
    print(f"{name}'s weights, a row for each query:\n{weights.round(2)}")

meanings = {"the": [0, 0], "river": [2, 0], "loan": [0, 2], "bank": [1, 1]}  # water, and money
with picture(options, "attention", (7, 3.4), 1, 2) as panels:
    for axes, sentence in zip(panels, ["the river bank", "the bank loan"]):
        words = sentence.split()
        x = np.array([meanings[word] for word in words], float)
        weights = np.exp(x @ x.T / 2**0.5)
        weights /= weights.sum(axis=1, keepdims=True)
        axes.imshow(weights, cmap="Blues", vmin=0, vmax=1.3)
        for (row, column), weight in np.ndenumerate(weights):
            axes.text(column, row, f"{weight:.0%}", ha="center", va="center")
        axes.set(title=sentence, ylabel="This query", xlabel="attends to this key")
        axes.set_xticks(range(3), words)
        axes.set_yticks(range(3), words)
