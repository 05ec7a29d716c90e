"""PyTorch at its best on a GPU: bfloat16, `torch.compile`, CUDA graphs, and batches grouped by length.

The mode "reduce-overhead" records a CUDA graph for each shape, so lengths are rounded up to keep those few.
Each job pools by the mean, as the models of gpu_step.py do.
"""

import numpy as np
import torch
from torch.nn import functional

from encoder_jobs import load_torch

MULTIPLE = 8  # of a padded length; tensor cores like it too


class MeanPooled(torch.nn.Module):
    def __init__(self, body: torch.nn.Module) -> None:
        super().__init__()
        self.body = body

    def forward(self, ids: torch.Tensor, mask: torch.Tensor) -> torch.Tensor:
        states = self.body(input_ids=ids, attention_mask=mask).last_hidden_state.float()
        return (states * mask[..., None]).sum(dim=1) / mask.sum(dim=1, keepdim=True)


class Peer:
    def __init__(self, model: str, length: int, device: str, compiled: bool) -> None:
        encoder = load_torch(model, 4, device)
        self.tokenizer, self.length, self.device = encoder.tokenizer, length, device
        self.eager = MeanPooled(encoder[0].auto_model)
        self.model = (
            torch.compile(self.eager, mode="reduce-overhead", dynamic=True) if compiled else self.eager
        )

    def tokenize(self, texts: list[str]) -> list[list[int]]:
        return self.tokenizer(texts, truncation=True, max_length=self.length)["input_ids"]

    def embed(self, model: torch.nn.Module, sequences: list[list[int]], batch_size: int) -> torch.Tensor:
        """Sort the sequences by length, and pad each batch to its own longest. Nothing waits for the GPU."""
        order = np.argsort([len(ids) for ids in sequences], kind="stable")
        vectors = []
        for start in range(0, len(order), batch_size):
            batch = [sequences[n] for n in order[start : start + batch_size]]
            ids, mask = both = np.zeros((2, len(batch), -(-len(batch[-1]) // MULTIPLE) * MULTIPLE), np.int64)
            for row, sequence in enumerate(batch):
                ids[row, : len(sequence)] = sequence
                mask[row, : len(sequence)] = 1
            vectors.append(model(*self.upload(both)).clone())  # the next replay overwrites a graph's output
        return torch.cat(vectors)[self.upload(order.argsort())]

    def upload(self, array: np.ndarray) -> torch.Tensor:
        host = torch.from_numpy(array)
        return host.pin_memory().cuda(non_blocking=True) if self.device == "cuda" else host

    def measured(self, run):
        if self.device == "cuda":
            run.memory = torch.cuda.max_memory_reserved
        return run


def encode(model: str, calls: list[list[str]], length: int, device: str, batch_size: int, compiled: bool):
    """One run encodes each list of texts, and brings its unit vectors to the host."""
    peer = Peer(model, length, device, compiled)
    peer.eager.eval().bfloat16()

    @torch.no_grad()
    def call(texts: list[str]) -> np.ndarray:
        torch.compiler.cudagraph_mark_step_begin()
        return functional.normalize(peer.embed(peer.model, peer.tokenize(texts), batch_size)).cpu().numpy()

    return peer.measured(lambda: np.concatenate([call(texts) for texts in calls]))


def steps(model: str, batches: list[list[str]], length: int, device: str, groups: int, compiled: bool):
    """One run is a SimCSE step on each batch. The output is a loss without dropout, as in `tinyct_steps`."""
    peer = Peer(model, length, device, compiled)
    optimizer = torch.optim.AdamW(peer.eager.parameters(), 3e-5, weight_decay=0, fused=True)

    def loss(model: torch.nn.Module, sequences: list[list[int]]) -> torch.Tensor:
        with torch.autocast(device, torch.bfloat16):
            vectors = peer.embed(model, sequences, len(sequences) // groups)
        a, b = functional.normalize(vectors).chunk(2)
        return functional.cross_entropy(a @ b.T / 0.05, torch.arange(len(a), device=device))

    with torch.no_grad():
        output = loss(peer.eager.eval(), peer.tokenize(batches[0] + batches[1])).item()
    peer.eager.train()

    def run() -> float:
        for batch in batches:
            torch.compiler.cudagraph_mark_step_begin()
            value = loss(peer.model, peer.tokenize(batch) * 2)
            value.backward()
            torch.nn.utils.clip_grad_norm_(peer.eager.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
            value.item()
        return output

    return peer.measured(run)
