"""BERT hides some tokens and predicts them from both sides. `tinyct show bert "a text"` prints such an input.

On held-out text it should beat the baseline, which knows only how common each token is. Only the masked
positions are scored: BERT is shown some of its targets unchanged, and copying those takes no learning.
"""

from common import as_corpus, draw_curves, print_losses, read_texts, split, start, train
from tinyct import tasks

options = start(__doc__)
texts, held_out = split(read_texts(options))
settings = {"max_length": 32, "vocab_size": 2000, "dropout": 0, "save_every": 250}
history = train(options, "bert", as_corpus(texts), 1500, eval=as_corpus(held_out), **settings)

print_losses(history, "mlm_masked")
for text in held_out[:5]:
    words = text.split()[:10]
    words[len(words) // 2] = "[MASK]"
    candidates = tasks.fill_mask(history.model, " ".join(words), top=3).candidates[0]
    print(*words, "->", ", ".join(token for token, _ in candidates))
draw_curves(options, "bert", history, "mlm_masked_loss", "mlm_masked_baseline_loss")
