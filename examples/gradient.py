"""A gradient three ways: by hand, by nudging, and by the autograd. Then gradient descent.

The model is as small as can be: a text's number of characters is w times its number of words, plus b.
"""

import numpy as np

import tinyct
from common import picture, read_texts, start
from tinyct import Tensor
from tinyct.autograd import record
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

untrained = loss(w, b).item()
optimizer = tinyct.optim.SGD([w, b], lr=0.3)
for _ in range(300):
    optimizer.zero_grad()
    loss(w, b).backward()
    optimizer.step()
print(f"Loss: {untrained:.2f} untrained, {loss(w, b).item():.2f} trained")
print(
    f"A word takes {w.item():.2f} characters; least squares says {np.polyfit(words, characters, 1)[0]:.2f}."
)

# The graph of a loss of three numbers. Only a leaf keeps its gradient, so `watched` notes the others'.
values, gradients = {}, {}


def watched(name: str, node: Tensor) -> Tensor:
    def backward(dy: np.ndarray) -> tuple[np.ndarray]:
        gradients[name] = dy.item()
        return (dy,)

    values[name] = node.item()
    return record(node.data, (node,), backward)


w, x, b = (watched(name, Tensor(value, True)) for name, value in {"w": 2.0, "x": 3.0, "b": -4.0}.items())
e = watched("e = p + b", watched("p = w * x", w * x) + b)
watched("loss = e * e", e * e).backward()

at = dict(zip(values, [(0, 1), (0, 0), (1, -0.4), (1, 0.6), (2, 0.1), (3, 0.1)]))  # w, x, b, p, e, loss
places = list(at.values())
slopes = [(0, 3, "x", 0), (1, 3, "w", 0), (3, 4, "1", 0), (2, 4, "1", 0), (4, 5, "e", 1), (4, 5, "e", -1)]
with picture(options, "graph", (8.5, 3.1)) as axes:
    for name, (left, up) in at.items():
        box = {"boxstyle": "round,pad=0.5", "fc": "#cfe3f7" if "=" in name else "#ffe6bf", "ec": "grey"}
        axes.text(left, up, f"{name:^16}\nvalue {values[name]:g}\n", ha="center", va="center", bbox=box)
        axes.text(left, up - 0.14, f"grad {gradients[name]:g}", ha="center", va="center", color="C3")
    for source, target, slope, lane in slopes:
        tail = np.add(places[source], (0.23, 0.1 * lane))
        head = np.add(places[target], (-0.23, 0.1 * lane))
        axes.annotate("", head, tail, arrowprops={"arrowstyle": "->"})
        axes.text(*(head + tail) / 2, f"× {slope}", color="C3", ha="center", va="center", backgroundcolor="w")
    axes.set(xlim=(-0.3, 3.3), ylim=(-0.75, 1.35))
    axes.set_title("Values follow the arrows. Gradients (red) go back, times the slope on each arrow.")
    axes.axis("off")
