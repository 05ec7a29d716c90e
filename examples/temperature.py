"""A contrastive loss pulls two views of a thing together, and pushes different things apart.

Here each text is a free point on a circle, and a view is that point with a little noise. They start crowded,
in five topics. At a high temperature all negatives push alike, so the topics part but stay in clumps. At a
low one the nearest push hardest, and the points fill the circle.
"""

import numpy as np
from tqdm import trange

import tinyct
from common import picture, read_texts, start
from tinyct import losses, nn, tasks
from tinyct.backend import to_device, to_host

options, rng = start(__doc__), np.random.default_rng(0)
texts = [set(text.lower().split()) for text in read_texts(options)[:200]]
vocabulary = sorted(set().union(*texts))
topics = tasks.kmeans([[(word in words) / len(words) ** 0.5 for word in vocabulary] for words in texts], 5)
angles = 0.5 * topics + rng.normal(0, 0.05, len(texts))
crowded = np.stack([np.cos(angles), np.sin(angles)], axis=1)  # (N, 2)


def spread(temperature: float) -> np.ndarray:
    points = tinyct.Tensor(to_device(crowded.copy(), options.device), requires_grad=True)
    optimizer = tinyct.optim.SGD([points], lr=0.1 * temperature * len(texts))  # the gradient goes as 1 / both
    for _ in trange(3 if options.quick else 200, desc=f"Temperature {temperature}"):
        a, b = (points + rng.normal(0, 0.02, crowded.shape) for _ in range(2))
        losses.nt_xent(a, b, temperature).backward()
        optimizer.step()
        optimizer.zero_grad()
        points.data = nn.normalize(points).data
    return to_host(points.data)


results = {"Start": crowded} | {f"Temperature {t}": spread(t) for t in (5, 1, 0.1)}
with picture(options, "temperature", (10, 3.2), 1, 4) as panels:
    for axes, (name, points) in zip(panels, results.items()):
        turns = np.sort(np.arctan2(points[:, 1], points[:, 0]))
        gap = np.degrees(np.diff(turns, append=turns[0] + 2 * np.pi).max())
        print(f"{name}: the widest gap is {gap:.0f} degrees")
        axes.plot(np.cos(around := np.linspace(0, 2 * np.pi)), np.sin(around), color="0.85", zorder=0)
        radii = rng.uniform(0.9, 1.1, len(points))  # only so that they can be told apart
        axes.scatter(*points.T * radii, c=topics, cmap="tab10", vmax=10, s=10)
        axes.set(title=f"{name}\nwidest gap {gap:.0f}°", xlim=(-1.3, 1.3), ylim=(-1.3, 1.3), aspect=1)
        axes.axis("off")
