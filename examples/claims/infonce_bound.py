"""InfoNCE: with K negatives, its bound on the mutual information stops at log(K + 1).

x and y are Gaussians that share 8 nats. The bound is log(K + 1) less the loss of a trained critic. The claim
is refuted if the bound falls 0.3 nat short of that ceiling, or comes within a nat of the truth; or if
independent pairs get as much.
"""

import numpy as np

import claim
import tinyct
from tinyct import nn
from verdict import Claim, Gap

NATS, WIDTH = 8, 8
RHO = np.sqrt(1 - np.exp(-2 * NATS / WIDTH))  # each pair of values shares -log(1 - rho²) / 2
COUNTS = {f"K = {k}": k + 1 for k in (3, 15, 63)}
ARMS = {"bound": RHO, "independent pairs": 0.0, "log(K + 1)": "ceiling", "truth": "truth"}
CHANCES = {}
CLAIMS = [
    Claim(
        "InfoNCE's bound stops at log(K + 1), where the truth is 8 nats",
        [*(Gap(name, "bound", "log(K + 1)", -0.3) for name in COUNTS), Gap("K = 63", "truth", "bound", 1)],
        positive_control=Gap("K = 63", "bound", "independent pairs", 1),
        is_demonstration=True,
    ),
]


def bound(options, rho, count, seed):
    rng = np.random.default_rng(seed)
    init = nn.normal(seed, 0.2)
    towers = [(nn.Linear(WIDTH, 64, init=init), nn.Linear(64, 16, init=init)) for _ in range(2)]
    optimizer = tinyct.optim.AdamW(
        [p for tower in towers for layer in tower for p in layer.parameters()], lr=3e-3
    )
    losses = []
    for _ in range(claim.sized(options, 1500)):  # each batch is new, so its loss is a held-out one
        x, noise = rng.standard_normal((2, count, WIDTH))
        y = rho * x + np.sqrt(1 - rho**2) * noise
        a, b = (top(nn.relu(first(tinyct.Tensor(np.float32(v))))) for (first, top), v in zip(towers, (x, y)))
        loss = tinyct.losses.info_nce(a, b, temperature=1, similarity="dot")
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        losses.append(loss.item())
    return np.log(count) - np.mean(losses[-300:])


def run(options, arm, seed):
    if arm == "truth":
        return dict.fromkeys(COUNTS, NATS)
    if arm == "ceiling":
        return {name: np.log(count) for name, count in COUNTS.items()}
    return {name: bound(options, arm, count, seed) for name, count in COUNTS.items()}


if __name__ == "__main__":
    claim.compare(claim.start(__doc__), run, ARMS, CLAIMS, CHANCES)
