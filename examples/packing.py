"""A padded batch beside a packed one, and who sees whom in the packed one. A word is a token here."""

import numpy as np

from common import picture, start
from tinyct.nn.batch import Batch, sequence_ids

options = start(__doc__, data=None)
sentences = [text.split() for text in ("dogs bark", "the old grey horse eats hay", "it rains now")]
vocabulary = sorted({word for sentence in sentences for word in sentence})
batch = Batch.pack([[vocabulary.index(word) for word in sentence] for sentence in sentences])
words = [vocabulary[n] for n in batch.ids]  # (T,)
sequence = sequence_ids(batch.offsets)  # (T,)
N = len(sentences)
L = max(map(len, sentences))
T = len(words)
print(f"ids {batch.ids}\noffsets {batch.offsets}\npositions {batch.positions}")


def cell(axes, column: int, row: int, word: str, colour: str) -> None:
    axes.bar(column, 1, 1, row, align="edge", color=colour, alpha=0.35, edgecolor="w", linewidth=2)
    axes.text(column + 0.5, row + 0.5, word, ha="center", va="center")


with picture(options, "packing", (10, 2.1)) as axes:
    for n, sentence in enumerate(sentences):
        for position in range(len(sentence), L):
            cell(axes, position, n, "pad", "0.7")
    for t, word in enumerate(words):
        cell(axes, batch.positions[t], sequence[t], word, f"C{sequence[t]}")
        cell(axes, L + 1 + t, 1, word, f"C{sequence[t]}")
    for offset in batch.offsets:
        axes.plot([L + 1 + offset] * 2, [1, 2.25], color="k")
        axes.text(L + 1 + offset, 2.35, offset, ha="center", va="top")
    axes.text(L / 2, -0.3, f"Padded: {N} × {L} = {N * L} tokens", ha="center", size=11)
    axes.text(L + 1 + T / 2, -0.3, f"Packed: {T} tokens, and {N + 1} offsets", ha="center", size=11)
    axes.set(xlim=(0, L + T + 1.3), ylim=(N, -0.8))
    axes.axis("off")

ranks = {"BERT: all ranks are equal": np.zeros(T), "GPT: the rank is the position": batch.positions}
with picture(options, "masks", (7.6, 4.1), 1, 2) as panels:
    for axes, (name, rank) in zip(panels, ranks.items()):
        visible = (sequence == sequence[:, None]) & (rank <= rank[:, None])  # (T, T)
        axes.pcolormesh(range(T), range(T), visible, cmap="Blues", vmin=-0.1, vmax=1.3, edgecolor="w")
        axes.set(title=name, ylabel="This query", xlabel="sees this key", ylim=(T - 0.5, -0.5), aspect=1)
        axes.set_xticks(range(T), words, rotation=90)
        axes.set_yticks(range(T), words)
