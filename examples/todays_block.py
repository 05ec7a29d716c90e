"""Rotary positions make a score depend on distance alone, and a sliding window hides what is far."""

import numpy as np

from common import picture, start
from tinyct import Tensor
from tinyct.autograd.attention import attention
from tinyct.nn.config import Config
from tinyct.nn.rotary import Rotation

options = start(__doc__, data=None)
L, D = 24, 16
rotate = Rotation.at(np.arange(L), 10_000, Config(vocab_size=1, width=D, heads=1), "cpu")
query, key = np.random.default_rng(0).standard_normal((2, 1, D))
q, k = (rotate(Tensor(x.repeat(L, axis=0))) for x in (query, key))  # the same vector at every position
scores = (q @ k.T).data  # (L, L)
for i, j in (0, 3), (10, 13), (10, 20):
    print(f"query at {i:2}, key at {j:2}: {scores[i, j]:.3f}")

# With equal scores and one-hot values, attention's result shows what each query sees.
zeros, one_hot, positions = Tensor(np.zeros((L, L))), Tensor(np.eye(L)), np.arange(L)
rule = {"heads": 1, "offsets": np.array([0, L]), "window": 3}
PANELS = {
    "Rotary scores": scores,
    "A window of 3": attention(zeros, zeros, one_hot, **rule).data > 0,
    "The same, and causal": attention(zeros, zeros, one_hot, ranks=(positions, positions), **rule).data > 0,
}

with picture(options, "todays-block", (9, 3.2), 1, 3) as panels:
    for axes, (title, values) in zip(panels, PANELS.items()):
        axes.imshow(values, cmap="Blues")
        axes.set(title=title, xlabel="Key's position", ylabel="Query's position")
