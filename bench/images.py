"""A SimCLR step against PyTorch's on the same network, channels last: python bench/images.py DATA

Both make their two views within the timed step, a whole batch at a time. PyTorch's augmentation is the
cheaper one: one order of colour changes for the batch, and a rotation in YIQ for the hue.
"""

import argparse
import os
from functools import partial
from importlib.metadata import version
from pathlib import Path

import numpy as np

from harness import Workers, agreement, print_table, processor

STEPS = 4


def set_up(pixels: np.ndarray, size: str, batch_size: int):
    from tinyct.data.images import image_files
    from tinyct.nn import normal
    from tinyct.objectives import SimCLR
    from tinyct.objectives.base import Context, Example
    from tinyct.training.trainer import TrainConfig, Trainer

    objective, examples = SimCLR(), [Example(x, "") for x in pixels]
    objective.setup(
        Context(objective.new_model(image_files(pixels), size, 0, 0, 0), None, normal(1), examples)
    )
    return Trainer(objective, examples, TrainConfig(10**6, batch_size, 1e-3, weight_decay=0.05))


def tinyct_steps(pixels: np.ndarray, size: str, batch_size: int, threads: int):
    """The output is the first step's loss."""
    from tinyct import backend

    trainer, losses = set_up(pixels, size, batch_size), []

    def run():
        with backend.threads(threads):
            losses.extend(trainer.step()["loss"] for _ in range(STEPS))
        return losses[0]

    return run


def torch_steps(pixels: np.ndarray, network: dict, views: np.ndarray, threads: int):
    """`network` has tinyct's weights, and `views` are its first, so the output is the same loss."""
    import torch
    from torch import nn
    from torch.nn import functional

    torch.set_num_threads(threads)

    def unit(weight: np.ndarray, sliding: dict, relu: bool = False) -> nn.Module:
        if weight.ndim == 2:
            layer, norm, values = nn.Linear(*weight.shape[::-1], bias=False), nn.BatchNorm1d, weight
        else:
            layer = nn.Conv2d(*weight.shape[2:], weight.shape[:2], bias=False, **sliding)
            norm, values = nn.BatchNorm2d, weight.transpose(3, 2, 0, 1)
        layer.weight.data.copy_(torch.from_numpy(values))
        return nn.Sequential(layer, norm(len(values)), *[nn.ReLU(inplace=True)] * relu)

    class Block(nn.Module):
        def __init__(self, first, last, shortcut):
            super().__init__()
            self.f = nn.Sequential(unit(*first, True), unit(*last))
            self.shortcut = unit(*shortcut) if shortcut else nn.Identity()

        def forward(self, x):
            return self.f(x).add_(self.shortcut(x)).relu_()

    model = nn.Sequential(
        unit(*network["stem"], True),
        *(Block(*block) for block in network["blocks"]),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        unit(*network["head"][0], True),
        unit(*network["head"][1]),
    ).to(memory_format=torch.channels_last)
    optimizer = torch.optim.AdamW(model.parameters(), 1e-3, weight_decay=0.05, fused=True)
    images, N = torch.from_numpy(pixels).permute(0, 3, 1, 2), len(views)
    yiq = torch.tensor([[0.299, 0.587, 0.114], [0.596, -0.274, -0.322], [0.211, -0.523, 0.312]])

    def augment(x):
        u = torch.rand(11, N, 1, 1, 1)
        area, aspect = 0.2 + 0.8 * u[0].flatten(), (4 / 3) ** (2 * u[1].flatten() - 1)
        theta, sizes = (
            torch.zeros(N, 2, 3),
            torch.stack([area * aspect, area / aspect], 1).sqrt().clamp(max=1),
        )
        theta[:, 0, 0], theta[:, 1, 1] = sizes[:, 0] * (u[2].flatten() - 0.5).sign(), sizes[:, 1]
        theta[:, :, 2] = (1 - sizes) * (2 * u[3:5].flatten(1).T - 1)
        grid = functional.affine_grid(theta, x.shape, False)
        x = functional.grid_sample(x / 255, grid, padding_mode="border", align_corners=False)
        b, c, s, turn = (2 * u[5:9] - 1) * 0.4 * (u[9] < 0.8)

        def luma(x):
            return (yiq[:1] @ x.flatten(2)).view(N, 1, *x.shape[2:])

        x = (x * (1 + b)).clamp_(0, 1)
        x = torch.lerp(x, luma(x).mean((2, 3), keepdim=True), -c).clamp_(0, 1)
        x = torch.lerp(x, luma(x), -s).clamp_(0, 1)
        spin = torch.linalg.matrix_exp(turn[:, 0] * torch.tensor([[0, 0, 0], [0, 0, -1.57], [0, 1.57, 0]]))
        x = (yiq.inverse() @ spin @ yiq @ x.flatten(2)).view_as(x).clamp_(0, 1)
        return torch.where(u[10] < 0.2, luma(x), x)

    def loss(x):
        z = functional.normalize(model(((x - 0.5) * 4).contiguous(memory_format=torch.channels_last)))
        return functional.cross_entropy((z @ z.T / 0.2).fill_diagonal_(-1e9), torch.arange(N).roll(N // 2))

    output = loss(torch.from_numpy(views)).item()

    def run():
        for _ in range(STEPS):
            loss(augment(images[torch.randperm(len(images))[: N // 2].repeat(2)])).backward()
            nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            optimizer.zero_grad()
        return output

    return run


def row(pixels: np.ndarray, size: str, batch_size: int, threads: int) -> list[object]:
    def plain(unit):
        return unit and (unit.layer.weight.data, getattr(unit.layer, "sliding", {}))

    trainer = set_up(pixels, size, batch_size)
    resnet, head = trainer.objective.encoder.network, trainer.objective.projection
    blocks = [[*map(plain, (*b.layers, b.last, b.shortcut))] for stage in resnet.stages for b in stage]
    network = {"stem": plain(resnet.stem), "blocks": blocks, "head": [*map(plain, head.layers)]}
    jobs = {"tinyct": partial(tinyct_steps, pixels, size, batch_size, threads)}
    jobs["torch"] = partial(
        torch_steps, pixels, network, trainer.objective.views(trainer.prepare(), 2), threads
    )
    with Workers(list(jobs), pause=0.3) as workers:
        results = workers.compare(jobs, 5, warm=0)
    agreement(results, 1e-4)
    ours, theirs = results.values()
    memory = f"{ours.memory / 2**20:,.0f} / {theirs.memory / 2**20:,.0f}"
    return [
        f"{STEPS} steps, `{size}`, batch {batch_size}",
        ours,
        theirs,
        f"{theirs.median / ours.median:.2f}",
        memory,
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", type=Path, help="the folder of data sets")
    parser.add_argument("--threads", type=int, default=os.cpu_count())
    options = parser.parse_args()
    pixels = np.load(options.data / "cifar10/train.npz")["images"][:1024]
    print(f"{processor()}, {options.threads} threads; torch {version('torch')}", end="\n\n")
    header = ["Job", "tinyct", "PyTorch", "Speed-up", "Peak MiB, tinyct / baseline"]
    print_table(header, (row(pixels, *job, options.threads) for job in (("tiny", 256), ("small", 16))))


if __name__ == "__main__":
    main()
