"""A sentence encoder from scratch, in NumPy alone: python examples/from_scratch.py

It learns from Python's own docstrings, so there is nothing to download. A docstring's first sentence must
find the rest of that docstring among all the others. The book in docs/guide.md builds this file, chapter by
chapter.

Shapes: a batch is N sentences, with T tokens in all. One sentence has L tokens. C is the model's width.
"""

import ast
import re
import sysconfig
from collections import Counter
from pathlib import Path

import numpy as np

WIDTH, LAYERS, HEADS, MAX_LENGTH = 64, 2, 2, 24


def split_words(text):
    return re.findall(r"[a-z]+|[0-9]", text.lower())


def learn_vocabulary(texts, size):
    counts = Counter(word for text in texts for word in split_words(text))
    words = ["[UNK]"] + [word for word, _ in counts.most_common(size - 1)]
    return {word: index for index, word in enumerate(words)}


def tokenize(text, vocabulary):
    ids = [vocabulary.get(word, 0) for word in split_words(text)]  # 0 is [UNK], an unknown word
    return ids[:MAX_LENGTH] or [0]


class Tensor:
    """An array that remembers the op that made it: that op's inputs, and its backward function."""

    def __init__(self, data, inputs=(), backward_fn=None):
        self.data = data
        self.grad = 0.0  # d loss / d data
        self.inputs = inputs
        self.backward_fn = backward_fn  # takes this tensor's gradient, and returns one for each input

    def __add__(self, other):
        return Tensor(self.data + other.data, (self, other), lambda dy: (dy, dy))

    def __matmul__(self, other):
        a, b = self.data, other.data
        return Tensor(a @ b, (self, other), lambda dy: (dy @ b.T, a.T @ dy))

    def backward(self, gradient=1.0):
        self.grad = gradient
        for y in reversed(topological_order(self, [])):
            if y.inputs:
                for x, dx in zip(y.inputs, y.backward_fn(y.grad)):
                    x.grad = x.grad + dx  # a tensor that is used twice gets both gradients


def topological_order(y, order):
    """Append y to `order`, after every tensor that it was computed from."""
    if y not in order:
        for x in y.inputs:
            topological_order(x, order)
        order.append(y)
    return order


def embedding(table, ids):
    def backward(dy):
        dtable = np.zeros_like(table.data)
        np.add.at(dtable, ids, dy)  # `dtable[ids] += dy` would count a repeated id only once
        return (dtable,)

    return Tensor(table.data[ids], (table,), backward)


def softmax(scores):
    weights = np.exp(scores - scores.max(axis=1, keepdims=True))  # the shift cancels, and stops overflow
    return weights / weights.sum(axis=1, keepdims=True)


def attend(q, k, v, mask=0.0):
    """Return one head's attention over one sentence, and its backward function. All arrays are (L, D)."""
    scale = q.shape[1] ** -0.5
    p = softmax(q @ k.T * scale + mask)  # (L, L)

    def backward(dy):
        dv = p.T @ dy
        dp = dy @ v.T
        dscores = p * (dp - (dp * p).sum(axis=1, keepdims=True))
        return dscores @ k * scale, dscores.T @ q * scale, dv

    return p @ v, backward


def pack(sentences):
    """Lay lists of ids end to end. Return the ids (T,), their positions (T,), and the offsets (N + 1,)."""
    lengths = [len(ids) for ids in sentences]
    positions = np.concatenate([np.arange(length) for length in lengths])
    return np.concatenate(sentences), positions, np.cumsum([0] + lengths)


def attention(q, k, v, offsets, causal=False):
    """Multi-head attention: `attend` on each sentence's rows and each head's columns of q, k and v (T, C)."""
    y, parts = np.zeros_like(q.data), []
    D = q.data.shape[1] // HEADS
    for start, end in zip(offsets, offsets[1:]):
        mask = np.triu(np.full((end - start, end - start), -np.inf), 1) if causal else 0.0
        for head in range(HEADS):
            part = np.s_[start:end, head * D : (head + 1) * D]
            y[part], backward_fn = attend(q.data[part], k.data[part], v.data[part], mask)
            parts.append((part, backward_fn))

    def backward(dy):
        dq, dk, dv = np.zeros((3, *y.shape))
        for part, backward_fn in parts:
            dq[part], dk[part], dv[part] = backward_fn(dy[part])
        return dq, dk, dv

    return Tensor(y, (q, k, v), backward)


def layer_norm(x):
    std = np.sqrt(x.data.var(axis=1, keepdims=True) + 1e-5)
    y = (x.data - x.data.mean(axis=1, keepdims=True)) / std

    def backward(dy):
        return ((dy - dy.mean(axis=1, keepdims=True) - y * (dy * y).mean(axis=1, keepdims=True)) / std,)

    return Tensor(y, (x,), backward)


def relu(x):
    return Tensor(np.maximum(x.data, 0), (x,), lambda dy: (dy * (x.data > 0),))


def new_weights(vocab_size, rng):
    shapes = {"tokens": (vocab_size, WIDTH), "positions": (MAX_LENGTH, WIDTH)}
    for n in range(LAYERS):
        shapes |= {f"{name}{n}": (WIDTH, WIDTH) for name in ("query", "key", "value", "output")}
        shapes |= {f"up{n}": (WIDTH, 4 * WIDTH), f"down{n}": (4 * WIDTH, WIDTH)}
    return {name: Tensor(rng.normal(0, 0.02, shape)) for name, shape in shapes.items()}


def transformer(w, ids, positions, offsets, causal=False):
    x = layer_norm(embedding(w["tokens"], ids) + embedding(w["positions"], positions))  # (T, C)
    for n in range(LAYERS):
        mixed = attention(x @ w[f"query{n}"], x @ w[f"key{n}"], x @ w[f"value{n}"], offsets, causal)
        x = layer_norm(x + mixed @ w[f"output{n}"])
        x = layer_norm(x + relu(x @ w[f"up{n}"]) @ w[f"down{n}"])
    return x


def mean_pool(x, offsets):
    shares = np.zeros((len(offsets) - 1, len(x.data)))  # (N, T)
    for n, (start, end) in enumerate(zip(offsets, offsets[1:])):
        shares[n, start:end] = 1 / (end - start)
    return Tensor(shares @ x.data, (x,), lambda dy: (shares.T @ dy,))


def normalize(x):
    length = np.linalg.norm(x.data, axis=1, keepdims=True)
    y = x.data / length
    return Tensor(y, (x,), lambda dy: ((dy - y * (dy * y).sum(axis=1, keepdims=True)) / length,))


def encode(w, sentences):
    """Return a vector of unit length for each list of ids: (N, C)."""
    ids, positions, offsets = pack(sentences)
    return normalize(mean_pool(transformer(w, ids, positions, offsets), offsets))


def dot_products(a, b, scale=1.0):
    """Return the dot product of each row of a with each row of b, times `scale`."""
    return Tensor(a.data @ b.data.T * scale, (a, b), lambda dy: (dy @ b.data * scale, dy.T @ a.data * scale))


def cross_entropy(scores, targets):
    p = softmax(scores.data)
    one_hot = np.arange(p.shape[1]) == np.array(targets)[:, None]
    loss = -np.log(p[one_hot]).mean()
    return Tensor(loss, (scores,), lambda dy: (dy * (p - one_hot) / len(p),))


def info_nce(a, b, temperature=0.1):
    """Row i of a must pick row i of b. The rows have unit length, so their dot products are cosines."""
    return cross_entropy(dot_products(a, b, 1 / temperature), targets=range(len(a.data)))


class AdamW:
    def __init__(self, weights):
        self.weights = list(weights)
        self.means = [0.0] * len(self.weights)  # a moving average of each gradient
        self.squares = [0.0] * len(self.weights)  # and of its square
        self.steps = 0

    def step(self, lr, weight_decay=0.01):
        self.steps += 1
        for n, w in enumerate(self.weights):
            self.means[n] = 0.9 * self.means[n] + 0.1 * w.grad
            self.squares[n] = 0.999 * self.squares[n] + 0.001 * w.grad**2
            mean = self.means[n] / (1 - 0.9**self.steps)  # both averages start at 0, which this corrects
            square = self.squares[n] / (1 - 0.999**self.steps)
            w.data = w.data - lr * (mean / (np.sqrt(square) + 1e-8) + weight_decay * w.data)
            w.grad = 0.0


def train(w, pairs, steps, rng, batch_size=64, lr=3e-3):
    optimizer = AdamW(w.values())
    for step in range(steps):
        batch = [pairs[n] for n in rng.permutation(len(pairs))[:batch_size]]
        queries, documents = zip(*batch)
        loss = info_nce(encode(w, queries), encode(w, documents))
        loss.backward()
        optimizer.step(lr * min((step + 1) / 30, 1 - step / steps))  # warmup, then linear decay
        if step % 100 == 0:
            print(f"step {step}: loss {loss.data:.2f}")


def docstring_pairs():
    """Return pairs of a docstring's first sentence, and its function's name with the rest of it."""
    pairs = {}
    library = Path(sysconfig.get_path("stdlib"))
    for path in sorted([*library.glob("*.py"), *library.glob("*/*.py")]):
        if path.parent.name not in ("test", "idlelib", "site-packages"):
            for node in ast.walk(ast.parse(path.read_bytes())):
                if isinstance(node, ast.FunctionDef) and (docstring := ast.get_docstring(node)):
                    first, *rest = re.split(r"\.\s|\n\n", docstring, maxsplit=1)
                    pairs[" ".join(first.split())] = " ".join([path.stem, node.name, *rest])
    return list(pairs.items())


def report(w, vocabulary, held_out, pairs):
    def vectors(texts):
        return encode(w, [tokenize(text, vocabulary) for text in texts]).data

    queries, documents = zip(*held_out)
    cosines = vectors(queries) @ vectors(documents).T
    ranks = (cosines >= cosines.diagonal()[:, None]).sum(axis=1)  # 1 if the right document is the nearest
    print(f"recall@10 on {len(held_out)} held-out pairs: {(ranks <= 10).mean():.0%}")

    texts = [first for first, _ in pairs]
    index = np.vstack([vectors(texts[n : n + 500]) for n in range(0, len(texts), 500)])
    for query in "what is the day of the week", "is it time for the thread to stop", "put the files in a zip":
        nearest = texts[(index @ vectors([query])[0]).argmax()]
        print(f"  nearest to {query!r}: {nearest:.70}")


def main(steps=600):
    rng = np.random.default_rng(0)
    pairs = docstring_pairs()
    pairs = [pairs[n] for n in rng.permutation(len(pairs))]
    held_out, pairs = pairs[:500], pairs[500:]
    vocabulary = learn_vocabulary((text for pair in pairs for text in pair), size=3000)
    w = new_weights(len(vocabulary), rng)
    report(w, vocabulary, held_out, pairs)
    train(w, [[tokenize(text, vocabulary) for text in pair] for pair in pairs], steps, rng)
    report(w, vocabulary, held_out, pairs)


if __name__ == "__main__":
    main()
