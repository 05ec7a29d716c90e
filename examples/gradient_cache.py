"""The gradient cache: a batch embedded in chunks has the same loss and gradient, in far less memory."""

import os
import tracemalloc

import numpy as np

import tinyct
from common import picture, start

os.environ["TINYCT_KERNELS"] = "off"  # so that all that is counted is the step's own arrays
options = start(__doc__, data=None)
rng = np.random.default_rng(0)
texts = [" ".join(rng.choice(list("abcdefghijklmnopqrstuvwxyz"), 14)) for _ in range(512)]
sizes = [16, 32] if options.quick else [16, 64, 128, 256, 512]


def one_step(batch_size: int, chunk_size: int) -> float:
    """The most megabytes that it held."""
    tracemalloc.start()
    (record,) = tinyct.train(
        "simcse", texts[:batch_size], steps=1, batch_size=batch_size, chunk_size=chunk_size
    )
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    result = f"loss {record['loss']:.4f}, gradient norm {record['grad_norm']:.4f}"
    print(f"{batch_size} texts in chunks of {chunk_size}: {result}, {peak:.0f} MB")
    return peak


whole, chunked = zip(*((one_step(size, size), one_step(size, 16)) for size in sizes))
with picture(options, "gradient-cache", (6, 3.2)) as axes:
    axes.plot(sizes, whole, "o-", label="The whole batch at once")
    axes.plot(sizes, chunked, "o-", label="In chunks of 16")
    axes.set(title="One SimCSE step of a tiny model", xlabel="Texts in the batch", ylabel="Peak memory (MB)")
    axes.set(xticks=sizes, ylim=(0, None))
    axes.legend()
