"""Mean pooling is a matrix product: a row of weights for each sentence, times the tokens' states."""

import numpy as np

from common import picture, start
from tinyct import Tensor
from tinyct.models.pooling import Pooling

options = start(__doc__, data=None)
words = ["dogs", "bark", "the", "old", "grey", "horse", "eats", "hay", "it", "rains", "now"]
offsets = np.array([0, 2, 8, 11])
T = len(words)
C = 6
states = np.random.default_rng(0).standard_normal((T, C))

pool = Pooling(("mean",))
weights = pool([Tensor(np.eye(T))], offsets).data  # (N, T): pooling one-hot rows shows the weights
vectors = pool([Tensor(states)], offsets).data  # (N, C)
assert np.allclose(weights @ states, vectors)
print(weights.round(2))

with picture(options, "pooling", (9, 3.6)) as axes:
    drawn = [("Weights (N, T)", weights, 0, 4), ("States (T, C)", states, 15, 0)]
    drawn.append(("Vectors (N, C)", vectors, 23, 4))
    for title, matrix, left, top in drawn:
        rows, columns = matrix.shape
        edges = left + np.arange(columns + 1), top + np.arange(rows + 1)
        axes.pcolormesh(*edges, matrix, cmap="RdBu", vmin=-2, vmax=2, edgecolor="w")
        axes.text(left + columns / 2, top - 0.4, title, ha="center", size=11)
    for t, word in enumerate(words):
        n = weights[:, t].argmax()
        axes.text(t + 0.5, 4.5 + n, f"1/{1 / weights[n, t]:.0f}", ha="center", va="center", size=8)
        axes.text(t + 0.5, 7.2, word, ha="center", va="top", rotation=90, color=f"C{n}")
        axes.text(14.8, t + 0.5, word, ha="right", va="center", color=f"C{n}")
    axes.hlines(offsets[1:-1], 15, 15 + C, color="k")
    axes.text(12, 5.5, "@", ha="center", va="center", size=14)
    axes.text(22, 5.5, "=", ha="center", va="center", size=14)
    axes.set(ylim=(T, -1.2), aspect=1)
    axes.axis("off")
