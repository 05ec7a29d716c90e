"""XLNet predicts tokens in a random order, and masks none. Each target has two rows in the Transformer.

The content row knows its token, for later targets to read. The query row knows only its position, and makes
the prediction. Both masks come from the one rule: a row sees the keys whose rank is at most its own.
"""

import numpy as np

from common import as_corpus, picture, print_losses, read_texts, split, start, train
from tinyct.objectives.pretraining.xlnet import two_streams

options = start(__doc__)
words, order = np.array(["I", "flew", "to", "New", "York"]), np.array([4, 3])  # "York" is predicted first
streams = two_streams(np.arange(5), order, memory=np.arange(0), blank=0).extra
sees = streams.key_ranks[:5] <= streams.query_ranks[:, None]  # (5 content rows + 2 query rows, 5 keys)
masks = {"Content stream": (words, sees[:5]), "Query stream": (words[order], sees[5:])}

with picture(options, "two-streams", (7, 3.4), 1, 2) as panels:
    for axes, (name, (rows, mask)) in zip(panels, masks.items()):
        print(f"{name}, with rows for {', '.join(rows)}:\n{mask * 1}")
        axes.pcolormesh(
            range(5), range(len(rows)), mask * 1, cmap="Blues", vmin=-0.1, vmax=1.3, edgecolor="w"
        )
        axes.set(title=name, ylabel="The state at this token", xlabel="sees the blue tokens", aspect=1)
        axes.set_xticks(range(5), words)
        axes.set_yticks(range(len(rows)), rows)
        axes.invert_yaxis()

texts, held_out = split(read_texts(options))
settings = {"max_length": 32, "vocab_size": 2000, "dropout": 0}
print_losses(train(options, "xlnet", as_corpus(texts), 600, eval=as_corpus(held_out), **settings), "permuted")
