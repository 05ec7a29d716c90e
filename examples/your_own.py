"""An op, a loss and an objective of your own, from public names alone."""

import itertools
import math
from dataclasses import dataclass

import numpy as np

import tinyct
from common import picture, split, start
from tinyct import Tensor, nn
from tinyct.autograd import record
from tinyct.backend import array_module


def log_cosh(x):
    xp = array_module(x.data)  # NumPy, or CuPy on a GPU
    y = xp.logaddexp(x.data, -x.data) - math.log(2)

    def backward(dy):
        return (dy * xp.tanh(x.data),)  # one gradient for each input

    return record(y, (x,), backward)


def soft_nearest_neighbour(x, labels, temperature):
    x = nn.normalize(x)  # (M, D)
    itself = np.eye(len(x), dtype=bool)  # masks are plain arrays: they need no gradient
    same = labels[:, None] == labels[None, :]  # (M, M)
    scores = x @ x.T / temperature + np.where(itself, -np.inf, 0)
    p = nn.softmax(scores, axis=1)  # of picking each other row
    return -(p * same).sum(axis=1).log().mean()


@dataclass(eq=False)
class Neighbours(tinyct.Objective):
    temperature: float = 0.1  # a field is a setting

    layouts = ("labelled text",)  # each row of the data is (text, label)

    def loss(self, embeddings, batch):
        a, b = embeddings  # two dropout views of each text, (N, D) each
        labels = [item.label for item in batch]
        return soft_nearest_neighbour(nn.concatenate(a, b), np.array(labels + labels), self.temperature)


options = start(__doc__, data=None)

x = Tensor(np.linspace(-3, 3, 61), requires_grad=True)
assert tinyct.gradcheck(log_cosh, x)
log_cosh(x).sum().backward()
nudged = (log_cosh(x + 1e-6) - log_cosh(x - 1e-6)).data / 2e-6
with picture(options, "own-op", (6, 3.2)) as axes:
    axes.plot(x.data, log_cosh(x).data, label="log_cosh(x)")
    axes.plot(x.data, x.grad, label="Its slope, by backward")
    axes.plot(x.data[::4], nudged[::4], "k.", label="Its slope, by nudging x")
    axes.set(xlabel="x")
    axes.grid(color="0.9")
    axes.legend(loc="upper center")

# Only the verb decides a sentence's label.
WHO = ["The dog", "A small cat", "My neighbour", "The old grey horse", "A child", "Our teacher", "The king"]
WHERE = ["at home", "under the tree", "in June", "by the river", "every day", "at night", "in the rain"]
VERBS = {"eating": ["eats", "chews", "dines"], "moving": ["runs", "walks", "jumps"]}
VERBS["resting"] = ["sleeps", "naps", "rests"]
rows = [
    (f"{a} {b} {c}.", label) for label in VERBS for a, b, c in itertools.product(WHO, VERBS[label], WHERE)
]
known, held_out = split([rows[n] for n in np.random.default_rng(0).permutation(len(rows))])
texts, labels = map(np.array, zip(*held_out))

with picture(options, "own-objective", (7.6, 3.5), 1, 2) as panels:
    for axes, steps in zip(panels, [0, 3 if options.quick else 150]):
        model = tinyct.train(Neighbours, known, steps=steps, batch_size=32).model
        vectors = model.encode(texts.tolist(), normalize_embeddings=True)
        loss = soft_nearest_neighbour(Tensor(vectors), labels, 0.1)
        print(f"Held-out loss after {steps} steps: {loss.item():.2f}")
        points = tinyct.tasks.pca(vectors)
        for label in VERBS:
            axes.scatter(*points[labels == label].T, s=20, alpha=0.7, label=label)
        axes.set(title=f"Held-out sentences after {steps} steps", xticks=[], yticks=[])
    axes.legend()
