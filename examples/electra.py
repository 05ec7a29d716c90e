"""ELECTRA: a small generator fills masked tokens, and the model says of each token if it is a guess."""

import numpy as np

import tinyct
from common import as_corpus, draw_curves, print_losses, read_texts, split, start, train
from tinyct.backend import to_host
from tinyct.nn.batch import Batch

options = start(__doc__)
texts, held_out = split(read_texts(options))
settings = {"max_length": 32, "vocab_size": 2000, "dropout": 0, "save_every": 250}
history = train(options, "electra", as_corpus(texts), 1500, eval=as_corpus(held_out), **settings)
print_losses(history, "replaced")
draw_curves(options, "electra", history, "replaced_loss", "replaced_baseline_loss")

# Play the generator: put a token of another held-out text into each, and ask the model which one it is.
model, rng, found = history.model, np.random.default_rng(0), []
sequences = [model.tokenizer.encode(text, 16) for text in held_out]
for ids, other in zip(sequences, sequences[1:]):
    place = rng.integers(1, len(ids) - 1)
    ids = [*ids[:place], rng.choice(other[1:-1]), *ids[place + 1 :]]
    with tinyct.no_grad():
        suspect = to_host(model.heads["discriminator"](model.transformer(Batch.pack([ids]))).data).argmax()
    found.append((suspect == place, 1 / (len(ids) - 2)))
    if len(found) <= 5:
        tokens = model.tokenizer.tokens(ids)
        print(*tokens, f"  planted: {tokens[place]}, suspected: {tokens[suspect]}")
print("It finds {:.0%} of the planted tokens, and chance would find {:.0%}.".format(*np.mean(found, axis=0)))
