"""A contrastive loss pulls two views of a thing together, and pushes different things apart.

Here a view is a random half of a text's words, and a vector has two dimensions, so it lies on a circle. The
temperature decides the balance: a low one pushes hardest on the nearest neighbours, and fills the circle.
"""

from collections import Counter

import numpy as np
from tqdm import trange

import tinyct
from common import picture, read_texts, start
from tinyct import losses, nn
from tinyct.backend import to_device, to_host

options = start(__doc__)
texts = [set(text.lower().split()) for text in read_texts(options)[:256]]
vocabulary = sorted(Counter(word for words in texts for word in words))[:4000]
bags = np.array([[word in words for word in vocabulary] for words in texts], np.float32)  # (N, V)


class Circle(nn.Module):
    def __init__(self) -> None:
        init = nn.normal(seed=0, std=0.1)
        self.hidden, self.output = nn.Linear(len(vocabulary), 64, init=init), nn.Linear(64, 2, init=init)

    def forward(self, bags: np.ndarray) -> tinyct.Tensor:
        x = tinyct.Tensor(to_device(bags, options.device))
        return nn.normalize(self.output(nn.relu(self.hidden(x))))


with picture(options, "temperature", (9, 3.4), 1, 3) as panels:
    for axes, temperature in zip(panels, [5, 0.5, 0.05]):
        model, rng = Circle().to(options.device), np.random.default_rng(0)
        optimizer = tinyct.optim.AdamW(model.parameters(), lr=3e-3)
        for _ in trange(3 if options.quick else 400, desc=f"temperature {temperature}"):
            a, b = (model(bags * (rng.random(bags.shape, np.float32) < 0.5)) for _ in range(2))
            losses.nt_xent(a, b, temperature).backward()
            optimizer.step()
            optimizer.zero_grad()

        points = model(bags)
        scores = f"alignment {losses.alignment(a, b).item():.2f}, uniformity {losses.uniformity(points).item():.2f}"
        print(f"temperature {temperature}: {scores}")
        axes.scatter(*to_host(points.data).T * rng.uniform(0.92, 1.08, len(texts)), s=10, alpha=0.6)
        axes.set(title=f"Temperature {temperature}\n{scores}", xlim=(-1.2, 1.2), ylim=(-1.2, 1.2), aspect=1)
        axes.axis("off")
