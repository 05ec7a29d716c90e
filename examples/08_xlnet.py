"""XLNet predicts tokens in a random order, and masks none. Each target has two rows in the Transformer.

The content row knows its token, for later targets to read. The query row knows only its position, and makes
the prediction. Both masks come from the one rule: a row sees the keys whose rank is at most its own.
"""

import numpy as np

from common import as_corpus, picture, print_losses, read_texts, split, start, train
from tinyct.objectives.pretraining.xlnet import two_streams

options = start(__doc__)
order = np.array([3, 2, 4, 1]) - 1
streams = two_streams(np.arange(4), order, memory=np.arange(0), blank=0).extra
sees = streams.key_ranks[:4] <= streams.query_ranks[:, None]  # (4 content rows + 4 query rows, 4 keys)
masks = {"Content stream": sees[:4], "Query stream": sees[4:][order.argsort()]}

with picture(options, "two-streams", (6, 3.4), 1, 2) as panels:
    for axes, (name, mask) in zip(panels, masks.items()):
        print(f"{name}, for the order 3, 2, 4, 1:\n{mask * 1}")
        axes.pcolormesh(range(1, 5), range(1, 5), mask * 1, cmap="Blues", vmin=-0.1, vmax=1.3, edgecolor="w")
        axes.set(title=name, ylabel="This position", xlabel="sees this one", ylim=(4.5, 0.5), aspect=1)
        axes.set(xticks=range(1, 5), yticks=range(1, 5))

texts, held_out = split(read_texts(options))
settings = {"max_length": 32, "vocab_size": 2000, "dropout": 0}
print_losses(train(options, "xlnet", as_corpus(texts), 600, eval=as_corpus(held_out), **settings), "permuted")
