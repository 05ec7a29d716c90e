"""A gradient three ways: by hand, by nudging, and by the autograd. Then gradient descent.

The model is as small as can be: a text's number of characters is w times its number of words, plus b.
"""

import numpy as np

import tinyct
from common import picture, read_texts, start
from tinyct import Tensor
from tinyct.backend import to_device

options = start(__doc__)
texts = read_texts(options)
words, characters = np.array([(len(text.split()), len(text)) for text in texts], float).T
scale = np.sqrt((words**2).mean())  # so that one rate of descent suits any texts
x, y = (Tensor(to_device(counts / scale, options.device)) for counts in (words, characters))
w, b = (Tensor(to_device(np.ones(1), options.device), requires_grad=True) for _ in range(2))


def loss(w: Tensor, b: Tensor) -> Tensor:
    return ((w * x + b - y) ** 2).mean()


print("by hand    ", (2 * (w * x + b - y) * x).mean().item())
print("by nudging ", (loss(w + 1e-6, b) - loss(w - 1e-6, b)).item() / 2e-6)
loss(w, b).backward()
print("by autograd", w.grad.item())
assert tinyct.gradcheck(loss, [w, b])  # the same nudging, along random directions

optimizer = tinyct.optim.SGD([w, b], lr=0.3)
for _ in range(300):
    optimizer.zero_grad()
    loss(w, b).backward()
    optimizer.step()
print(
    f"A word takes {w.item():.2f} characters; least squares says {np.polyfit(words, characters, 1)[0]:.2f}."
)


def draw(axes, node: Tensor, depth: int = 0, row: int = 0) -> None:
    """A tensor keeps its inputs, and the function that takes its gradient back to them."""
    op = node._backward.__qualname__.split(".")[0] if node._backward else ""
    name = op or {id(w): "w", id(b): "b", id(x): "x"}.get(id(node), "-y" if node.shape else "count")
    colour = "#cfe3f7" if op else "#ffd9a0" if node.requires_grad else "#eeeeee"
    box = {"boxstyle": "round,pad=0.4", "facecolor": colour, "edgecolor": "grey"}
    axes.text(-depth, -row, f"{name}\n{node.shape}", ha="center", va="center", bbox=box)
    for n, given in enumerate(node._inputs):
        arrow = {"arrowstyle": "->", "shrinkA": 28, "shrinkB": 28}
        axes.annotate("", (-depth, -row), (-depth - 1, -row - n), arrowprops=arrow)
        draw(axes, given, depth + 1, row + n)


with picture(options, "graph", (9, 2.2)) as axes:
    draw(axes, loss(w, b))
    axes.set(
        xlim=(-6.4, 0.4), ylim=(-1.4, 0.4), title="mean((w x + b - y)²); backward() goes from right to left"
    )
    axes.axis("off")
