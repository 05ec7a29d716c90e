"""Attention in three lines of NumPy, which the op agrees with. Then what a trained model's heads look at."""

import numpy as np

import tinyct
from common import picture, read_texts, start, train
from tinyct.autograd.attention import attention
from tinyct.backend import to_device, to_host

options = start(__doc__, model=True)
L, D = 5, 32  # tokens, and the size of a head
q, k, v = np.random.default_rng(0).standard_normal((3, L, D), np.float32)

# Query i sees key j when rank[j] <= rank[i]. That one rule gives both families.
for name, rank in ("BERT", np.zeros(L, int)), ("GPT", np.arange(L)):
    scores = np.where(rank <= rank[:, None], q @ k.T / D**0.5, -np.inf)  # (L, L)
    weights = np.exp(scores) / np.exp(scores).sum(axis=1, keepdims=True)
    by_hand = weights @ v  # (L, D)

    inputs = (tinyct.Tensor(to_device(x, options.device)) for x in (q, k, v))
    by_op = attention(*inputs, heads=1, offsets=np.array([0, L]), ranks=(rank, rank))
    assert np.allclose(by_hand, to_host(by_op.data), atol=1e-5)
    print(f"{name}'s weights, a row for each query:\n{weights.round(2)}")

texts = read_texts(options)
text = " ".join(min(texts[:50], key=lambda text: abs(len(text) - 60)).split()[:14])
if options.model:
    encoder = tinyct.Encoder.load(options.model, device=options.device)
else:
    for when, steps in ("Untrained", 0), ("Trained", 400):
        encoder = train(options, "gpt", texts, steps, max_length=32, vocab_size=2000).model
        largest = encoder.attention_weights(text).max(axis=-1).mean()
        print(f"{when}: a query's largest weight is {largest:.2f} on average")
tokens, maps = encoder.tokenizer.tokens(encoder.tokenizer.encode(text)), encoder.attention_weights(text)

with picture(options, "attention", (11, 3.1), 1, 4) as panels:
    for axes, (layer, head) in zip(panels, [(0, 0), (0, -1), (-1, 0), (-1, -1)]):
        axes.imshow(maps[layer, head], cmap="Blues", vmin=0)
        axes.set_title(f"Layer {layer % len(maps) + 1}, head {head % maps.shape[1] + 1}")
        axes.set_xticks(range(len(tokens)), tokens, rotation=90)
        axes.set_yticks(range(len(tokens)), tokens)
