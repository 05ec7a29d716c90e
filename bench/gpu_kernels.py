"""Attention and NT-Xent on a GPU, forward plus backward: tinyct against PyTorch and its reference op.

    PYTHONPATH=.:kernels python bench/gpu_kernels.py

tinyct is called as a user calls it, from Python. PyTorch replays a CUDA graph, so that only its kernels are
timed, and its padding and masks are made beforehand. Memory is what a call takes beyond its inputs.
"""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from harness import Result, Workers, agreement, print_table

TOKENS, ROWS, WIDTH = 16384, 32768, 128  # of a batch for attention; of NT-Xent's two views together
REPEATS, ROUNDS = 30, 5  # calls in a timing, and timings
PRODUCTS = 5  # large ones in a timing
BACKENDS = {"flash": "FLASH_ATTENTION", "cuDNN": "CUDNN_ATTENTION", "efficient": "EFFICIENT_ATTENTION"}
PEERS = *BACKENDS, "varlen"


@dataclass(frozen=True)
class Case:
    lengths: tuple[int, int]  # the least and the most
    heads: int
    size: int
    rule: str = ""  # "causal" or "two-stream"
    dropout: float = 0.0
    dtype: str = "bfloat16"

    def __str__(self) -> str:
        lengths = " to ".join(f"{n:,}" for n in sorted(set(self.lengths)))
        notes = self.rule, "dropout" * bool(self.dropout), "float32" * (self.dtype == "float32")
        return ", ".join([lengths, f"{self.heads} x {self.size}", *filter(None, notes)])

    @property
    def ragged(self) -> bool:
        return self.lengths[0] < self.lengths[1]

    def peers(self) -> tuple[str, ...]:
        if self.dtype == "float32":
            return ("efficient",)
        if self.rule == "two-stream":
            return "cuDNN", "efficient"  # flash takes no mask
        return ("cuDNN", "efficient", "varlen") if self.ragged else tuple(BACKENDS)

    def sequences(self) -> list[tuple[np.ndarray, np.ndarray]]:
        """The ranks of each sequence's queries and keys."""
        rng, (least, most), ranks = np.random.default_rng(0), self.lengths, []
        for length in rng.integers(least, most + 1, 2 * TOKENS // (least + most)):
            keys = queries = np.arange(length) * (self.rule == "causal")
            if self.rule == "two-stream":  # XLNet: a sixth of the tokens are targets, and ask a second time
                order = np.arange(length // 6)
                keys[rng.permutation(length)[order]] = order + 1
                queries = np.concatenate([keys, order])
            ranks.append((queries, keys))
        return ranks

    def arrays(self) -> list[np.ndarray]:
        """q, k, v and dy, packed."""
        queries, keys = (sum(map(len, side)) for side in zip(*self.sequences()))
        return [
            normal(n, rows, self.heads * self.size) for n, rows in enumerate([queries, keys, keys, queries])
        ]

    def operations(self) -> int:
        """Seven products over the pairs that are not hidden."""
        pairs = sum(int(np.sort(k).searchsorted(q, "right").sum()) for q, k in self.sequences())
        return 14 * pairs * self.heads * self.size


CASES = [
    *(Case((n, n), 1024 // size, size) for size in (64, 128) for n in (128, 256, 512, 1024, 2048)),
    Case((256, 256), 12, 32),
    Case((1024, 1024), 16, 64, "causal"),
    Case((512, 512), 16, 64, dropout=0.1),
    Case((16, 512), 16, 64),
    Case((5, 32), 16, 64),
    Case((512, 512), 16, 64, "two-stream"),
    Case((512, 512), 16, 64, dtype="float32"),
    Case((5, 32), 16, 64, dtype="float32"),
]


@functools.cache
def random_values(seed: int) -> np.ndarray:
    return np.random.default_rng(seed).standard_normal(TOKENS * 1280, np.float32)


def normal(seed: int, rows: int, width: int) -> np.ndarray:
    return random_values(seed)[: rows * width].reshape(rows, width)


def timed(step: Callable[[], Any], wait: Callable[[], Any], repeats: int, sample: Any, memory: int) -> Any:
    def run() -> np.ndarray:
        for _ in range(repeats):
            step()
        wait()
        return sample

    run.memory = lambda: memory  # type: ignore[attr-defined]
    return run


def ours(case: Case | None, reference: bool) -> Any:
    """Attention, or without a case NT-Xent."""
    import cupy
    import ml_dtypes

    import tinyct
    from tinyct.autograd.attention import attention
    from tinyct.autograd.noise import Noise
    from tinyct.autograd.tensor import record

    os.environ["TINYCT_KERNELS"] = "off" if reference else ""
    dtype = np.float32 if case and case.dtype == "float32" else ml_dtypes.bfloat16
    arrays = [cupy.asarray(x).astype(dtype) for x in (case.arrays() if case else views())]
    if case:
        sides = list(zip(*case.sequences()))
        offsets, key_offsets = (np.cumsum([0, *map(len, side)]) for side in sides)
        ranks = tuple(map(np.concatenate, sides)) if case.rule else None
        settings = {"heads": case.heads, "offsets": offsets, "key_offsets": key_offsets, "ranks": ranks}
        noise = Noise.at(np.arange(offsets[-1], dtype=np.uint32), 0, case.dropout)

    def step(training: bool = True) -> list[Any]:
        inputs = [tinyct.Tensor(x, requires_grad=True) for x in arrays[:3]]
        if case:
            y = attention(*inputs, **settings, noise=noise if training else None)
            # dy comes as from the next layer. y.backward(dy) would begin by copying it.
            record(arrays[3][0, 0], [y], lambda _: [arrays[3]]).backward()
        else:
            y = tinyct.losses.nt_xent(*inputs, temperature=0.1)
            y.backward()
        return [y.data, *(x.grad for x in inputs)]

    pool = cupy.cuda.MemoryPool()
    with cupy.cuda.using_allocator(pool.malloc):
        results = step(training=False)
    sample = corners([x.astype(np.float32) for x in results])
    return timed(
        step, cupy.cuda.Device().synchronize, 1 if reference else REPEATS, sample, pool.total_bytes()
    )


def corners(results: list[Any]) -> np.ndarray:
    """The first and last rows of each result, against its largest element. A loss is taken against 10."""
    parts = [x[[0, 1, -2, -1]] / abs(x).max() if x.ndim else x / 10 for x in results]
    return np.concatenate([np.ravel(part.tolist()) for part in parts])


def views() -> list[np.ndarray]:
    a = normal(0, ROWS // 2, WIDTH)
    return [a, a + normal(1, ROWS // 2, WIDTH)]


def graphed(step: Callable[[], Any], sample: np.ndarray) -> Any:
    import torch

    before = torch.cuda.memory_allocated()
    torch.cuda.reset_peak_memory_stats()
    step()
    memory, graph = torch.cuda.max_memory_allocated() - before, torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        step()
    replay = functools.partial(lambda _: graph.replay(), step)  # `step` keeps the graph's inputs alive
    return timed(replay, torch.cuda.synchronize, REPEATS, sample, memory)


def their_attention(case: Case, peer: str) -> Any:
    import torch
    from torch.nn.attention import SDPBackend, sdpa_kernel
    from torch.nn.attention.varlen import varlen_attn

    dtype, sequences = getattr(torch, case.dtype), case.sequences()
    arrays = [torch.from_numpy(x).cuda().to(dtype).view(-1, case.heads, case.size) for x in case.arrays()]
    lengths = [torch.tensor([len(ranks) for ranks in side]).cuda() for side in zip(*sequences)]
    longest = [int(each.max()) for each in lengths]
    exists = [torch.arange(most).cuda() < each[:, None] for most, each in zip(longest, lengths)]
    places, mask = [exists[side] for side in (0, 1, 1, 0)], None
    offsets = torch.nn.functional.pad(lengths[0].cumsum(0), (1, 0)).int()
    if peer != "varlen":
        padded = [x.new_zeros(*place.shape, *x.shape[1:]) for x, place in zip(arrays, places)]
        arrays = [
            out.index_put_((place,), x).transpose(1, 2) for out, x, place in zip(padded, arrays, places)
        ]
    if case.ragged or case.rule == "two-stream":
        seen = exists[1][:, None]
        if case.rule:
            seen = torch.from_numpy(np.stack([k <= q[:, None] for q, k in sequences])).cuda()
        mask = torch.where(seen, 0, -torch.inf).to(dtype)[:, None]

    def step(dropout: float = case.dropout) -> list[Any]:
        inputs = [x.detach().requires_grad_() for x in arrays[:3]]
        if peer == "varlen":
            y = varlen_attn(*inputs, offsets, offsets, *longest)
        else:
            with sdpa_kernel(getattr(SDPBackend, BACKENDS[peer])):
                y = torch.nn.functional.scaled_dot_product_attention(
                    *inputs, mask, dropout, case.rule == "causal"
                )
        return [y.detach(), *torch.autograd.grad(y, inputs, arrays[3])]

    results = step(dropout=0.0)  # the two libraries drop different pairs
    if peer != "varlen":
        results = [x.transpose(1, 2)[exists[side]] for x, side in zip(results, (0, 0, 1, 1))]
    return graphed(step, corners([x.flatten(1).float() for x in results]))


def their_nt_xent() -> Any:
    import torch
    from torch.nn import functional

    arrays = [torch.from_numpy(x).cuda().bfloat16() for x in views()]
    targets = torch.arange(ROWS).roll(ROWS // 2).cuda()

    def step() -> list[Any]:
        inputs = [x.detach().requires_grad_() for x in arrays]
        rows = functional.normalize(torch.cat(inputs))
        logits = rows * 10 @ rows.T
        with torch.no_grad():  # these get no gradient anyway, and autograd would copy the matrix to say so
            logits.fill_diagonal_(-torch.inf)
        loss = functional.cross_entropy(logits, targets)
        return [loss.detach(), *torch.autograd.grad(loss, inputs)]

    return graphed(step, corners([x.float() for x in step()]))


def large_product(dtype: str) -> Any:
    import torch

    a, b = torch.randn(2, 8192, 8192, device="cuda", dtype=getattr(torch, dtype))
    return timed(lambda: a @ b, torch.cuda.synchronize, PRODUCTS, torch.cuda.get_device_name(), 0)


def measure(workers: Workers, case: Case | None, peers: dict[str, Any]) -> dict[str, Result]:
    """The seconds of one call, by worker. The reference, which can take a second, is timed apart."""
    results = workers.compare({"tinyct": functools.partial(ours, case, False), **peers}, ROUNDS)
    for result in results.values():
        result.seconds = [seconds / REPEATS for seconds in result.seconds]
    results = workers.compare({"reference": functools.partial(ours, case, True)}, rounds=2, warm=0) | results
    agreement(results, 2e-5 if case and case.dtype == "float32" else 2**-5)
    return results


def cells(results: dict[str, Result], peers: tuple[str, ...], share: float) -> list[Any]:
    """`share` is the seconds that the useful operations would take at the speed of a large product."""
    mine = results["tinyct"]
    best = min((results[name] for name in peers if name in results), key=lambda result: result.median)
    times = [results.get(name, "") for name in ("tinyct", *peers, "reference")]
    memory = f"{mine.memory / 2**20:,.0f} / {best.memory / 2**20:,.0f}"
    return [*times, f"{best.median / mine.median:.2f}x", memory, f"{share / mine.median:.0%}"]


def main() -> None:
    figures = (
        "Reference op",
        "Speed against the fastest peer",
        "MiB, tinyct / that peer",
        "Share of a large product",
    )
    with Workers(["tinyct", "reference", *PEERS]) as workers:
        rate = {}
        for dtype in "bfloat16", "float32":
            result = workers.compare({"flash": functools.partial(large_product, dtype)}, ROUNDS)["flash"]
            rate[dtype] = PRODUCTS * 2 * 8192**3 / result.median
            print(f"{result.output}: a large {dtype} product runs at {rate[dtype] / 1e12:.0f} TFLOP/s.\n")

        loss = measure(workers, None, {"flash": their_nt_xent})
        row = cells(loss, ("flash",), 6 * ROWS**2 * WIDTH / rate["bfloat16"])
        print_table(
            ["NT-Xent", "tinyct", "Dense PyTorch", *figures], [[f"{ROWS:,} x {WIDTH}, bfloat16", *row]]
        )

        def attention(case: Case) -> list[Any]:
            peers = {name: functools.partial(their_attention, case, name) for name in case.peers()}
            return [case, *cells(measure(workers, case, peers), PEERS, case.operations() / rate[case.dtype])]

        print(
            f"Attention on about {TOKENS:,} tokens, bfloat16 unless noted. Varlen is flash on packed rows.\n"
        )
        print_table(["Lengths, heads", "tinyct", *PEERS, *figures], map(attention, CASES))


if __name__ == "__main__":
    main()
