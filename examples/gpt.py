"""GPT predicts each token from those before it, so it can write: draw a token, append it, and go on."""

from common import as_corpus, draw_curves, print_losses, read_texts, split, start, train
from tinyct import tasks

options = start(__doc__)
texts, held_out = split(read_texts(options))
settings = {"max_length": 32, "vocab_size": 2000, "dropout": 0, "save_every": 200}
history = train(options, "gpt", as_corpus(texts), 1000, eval=as_corpus(held_out), **settings)

print_losses(history, "next")
prompt = " ".join(held_out[0].split()[:2])[:30]
for name, how in ("greedy", {"greedy": True}), ("cool", {"temperature": 0.6}), ("hot", {"temperature": 1.5}):
    print(f"{name:<7}{prompt}{tasks.generate(history.model, prompt, max_tokens=20, seed=0, **how)}")
draw_curves(options, "gpt", history, "next_loss", "next_baseline_loss")
