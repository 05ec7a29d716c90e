"""SimCSE, with the training loop written out: encode each text twice, and let dropout be the only difference.

`tinyct.train("simcse", texts)` does the same, with checkpoints. The test is whether the first half of a
held-out text finds its second half. SimCSE repairs a pretrained model's vectors. It makes an untrained one
worse here, so without --model a tiny BERT is pretrained first. An untrained model is a strong baseline, since
halves share words, and so small a run may well end below it.
"""

import numpy as np
from tqdm import trange

import tinyct
from common import as_corpus, draw_curves, picture, read_texts, split, start, train
from tinyct.backend import to_host

options = start(__doc__, model=True)
texts, held_out = split(read_texts(options))
halves = [(" ".join(x[: len(x) // 2]), " ".join(x[len(x) // 2 :])) for x in map(str.split, held_out) if x[1:]]


def score(when: str, encoder: tinyct.Encoder) -> None:
    mrr = tinyct.tasks.evaluate_retrieval(encoder, halves)["mrr@10"]
    print(f"{when}: the other half's mean reciprocal rank is {mrr:.1f}")


if options.model:
    encoder = tinyct.Encoder.load(options.model, device=options.device)
else:
    score("Untrained", train(options, "simcse", texts, 0, max_length=32, vocab_size=2000).model)
    encoder = train(options, "bert", as_corpus(texts), 400, max_length=32, vocab_size=2000).model
encoder.max_seq_length = 32


def cosines() -> np.ndarray:
    """(N, N): each held-out text's first view against every second view."""
    with tinyct.no_grad():
        a, b = (tinyct.nn.normalize(encoder(held_out[:16], dropout_seed=seed)) for seed in (0, 1))
        return to_host((a @ b.T).data)


score("Before SimCSE", encoder)
matrices = {"Before SimCSE": cosines()}

optimizer = tinyct.optim.AdamW(encoder.parameters(), lr=3e-5 if options.model else 1e-3, max_grad_norm=1)
rng, history = np.random.default_rng(0), []
for step in trange(3 if options.quick else 200):
    batch = [texts[n] for n in rng.permutation(len(texts))[:64]]
    a, b = encoder(batch, dropout_seed=2 * step), encoder(batch, dropout_seed=2 * step + 1)  # (N, D) each
    loss = tinyct.losses.info_nce(a, b, temperature=0.05)  # row i of a must pick row i of b
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    history.append({"step": step, "loss": loss.item(), "uniformity": tinyct.losses.uniformity(a).item()})

score("After SimCSE", encoder)
draw_curves(options, "simcse", history, "loss", "uniformity")

matrices["After SimCSE"] = cosines()
with picture(options, "similarity", (8, 3.8), 1, 2) as panels:
    for axes, (name, matrix) in zip(panels, matrices.items()):
        diagonal = np.eye(len(matrix), dtype=bool)
        means = f"positives {matrix[diagonal].mean():.2f}, negatives {matrix[~diagonal].mean():.2f}"
        image = axes.imshow(matrix, cmap="RdBu", vmin=-1, vmax=1)
        axes.set(title=f"{name}\n{means}", ylabel="First view of text i", xlabel="Second view of text j")
        axes.set(xticks=range(0, len(matrix), 5), yticks=range(0, len(matrix), 5))
    axes.figure.colorbar(image, ax=panels, label="Cosine", shrink=0.9)
