"""Search inside an application, with NumPy alone: build an index once, then open it and ask.

With no labels, the two halves of a text make a pair to train on. A checkpoint needs no training:
try --model sentence-transformers/all-MiniLM-L6-v2, which needs the extra `hub`.
"""

import os
import sys

import tinyct
from common import read_texts, split, start, train

os.environ["TINYCT_KERNELS"] = "off"  # as if Numba were not installed
options = start(__doc__, model=True)
texts, held_out = split(read_texts(options))


def halves(texts: list[str]) -> list[tuple[str, str]]:
    return [(" ".join(x[: len(x) // 2]), " ".join(x[len(x) // 2 :])) for x in map(str.split, texts) if x[1:]]


def build() -> None:
    if options.model:
        encoder = tinyct.Encoder.load(options.model, device=options.device)
    else:
        settings = {"max_length": 32, "vocab_size": 4000, "lr": 3e-3, "eval": halves(held_out)}
        history = train(options, "instance", halves(texts), 200, **settings)
        print(
            f"Held-out nDCG@10: {history[0]['ndcg@10']:.1f} untrained, {history[-1]['ndcg@10']:.1f} trained"
        )
        encoder = history.model
    index = tinyct.Index(encoder)
    index.add(texts)
    index.save(options.out / "index")  # the texts, their vectors and the model


def serve() -> None:
    index = tinyct.Index.load(options.out / "index", device=options.device)
    for query in held_out[:3]:
        print(f"\n{query:.100}")
        for hit in index.search(query, top=3):
            print(f"  {hit.score:.2f}  {hit.text:.90}")


build()
serve()
assert not {"torch", "numba"} & set(sys.modules)
