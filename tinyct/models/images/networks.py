"""The networks that read images (N, S, S, 3). Each gives its last feature maps, finest first."""

import collections
from dataclasses import dataclass
from itertools import islice, pairwise
from typing import Any, NamedTuple

import numpy as np

from tinyct.autograd import Tensor, image
from tinyct.autograd.basic import concatenate
from tinyct.errors import TinyctError
from tinyct.nn.attention import AttentionMask
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.convolution import NORMS, BatchStats, Convolution, Normed, ProjectionHead
from tinyct.nn.dropouts import Dropouts
from tinyct.nn.layers import Init
from tinyct.nn.module import Module
from tinyct.nn.transformer import Transformer
from tinyct.vision.preprocessing import interpolation

# A ResNet's blocks in each stage, by its depth. From 50 on they are bottlenecks.
STAGES = {
    8: (0, 1, 1, 1),
    10: (1, 1, 1, 1),
    18: (2, 2, 2, 2),
    34: (3, 4, 6, 3),
    50: (3, 4, 6, 3),
    101: (3, 4, 23, 3),
    152: (3, 8, 36, 3),
}
RANGES = {"image_size": (8, 2048), "depth": (1, 200), "width": (1, 8192), "dilation": (1, 8)}


@dataclass
class ImageConfig:
    network: str
    image_size: int  # the side of the square that an image is scaled to
    depth: int
    width: int  # of the first maps
    norm: str = "batch"
    selective: bool = False
    dilation: int = 1  # of a selective kernel's second branch
    patch: int = 0  # if the network reads patches of this side, half overlapping, one at a time

    def __post_init__(self) -> None:
        for name, known in ("network", NETWORKS), ("norm", NORMS):
            if getattr(self, name) not in known:
                raise TinyctError(f"the {name} is one of {', '.join(known)}, not {getattr(self, name)!r}")
        for name, (low, high) in RANGES.items():
            if not low <= getattr(self, name) <= high:
                raise TinyctError(f"{name} should be from {low} to {high:,}, not {getattr(self, name)}")
        if self.patch and not 2 <= self.patch <= self.image_size:
            raise TinyctError(
                f"patch should be 0, or from 2 to the image size, {self.image_size}, not {self.patch}"
            )
        if self.network == "multiscale" and (self.patch or self.image_size) < 16:
            raise TinyctError("the multiscale encoder needs images, or patches, of at least 16 pixels")
        if self.selective and self.network != "resnet":
            raise TinyctError("only a ResNet has selective kernels")


class ResNetLayout(NamedTuple):
    """The shape of a ResNet. A checkpoint's config.json gives it; for a new network, its ImageConfig does."""

    blocks: tuple[int, ...]  # in each stage
    widths: tuple[int, ...]  # of each stage's output
    bottleneck: bool  # whether a block narrows to a quarter of that inside
    large: bool  # whether the stem has a wide window and pools, and so divides the side by four

    @classmethod
    def of(cls, c: ImageConfig) -> "ResNetLayout":
        if c.depth not in STAGES:
            raise TinyctError(f"a ResNet's depth is one of {', '.join(map(str, STAGES))}, not {c.depth}")
        bottleneck = c.depth >= 50
        first = 4 * c.width if bottleneck else c.width
        return cls(STAGES[c.depth], tuple(first * 2**n for n in range(4)), bottleneck, c.image_size > 64)


class PatchLayout(NamedTuple):
    """The shape of a Vision Transformer. It comes from config.json, or for a new network, its ImageConfig."""

    square: int  # the side of a token, in pixels
    grid: int  # learned positions along a side
    heads: int
    intermediate_size: int
    activation: str = "gelu"
    eps: float = 1e-6
    layer_scale: bool = False
    class_token: bool = False

    @classmethod
    def of(cls, c: ImageConfig) -> "PatchLayout":
        side = c.patch or c.image_size
        square = min(max(side // 8, 2), 16)
        heads = c.width // 64 if c.width % 64 == 0 else 1
        return cls(square, side // square, heads, 4 * c.width)


def conv_norm(
    c: ImageConfig, init: Init, inputs: int, outputs: int, size: int, relu: bool = True, **sliding: int
) -> Normed:
    """Return a convolution followed by its norm and a ReLU."""
    return Normed(Convolution(inputs, outputs, (size, size), init, **sliding), c.norm, relu)


class Selective(Module):
    """Selective kernels (Li et al. 2019): each channel of each image chooses between two convolutions."""

    def __init__(self, c: ImageConfig, init: Init, inputs: int, width: int, stride: int):
        self.branches = [
            conv_norm(c, init, inputs, width, 3, stride=stride, padding=n, dilation=n)
            for n in (1, c.dilation)
        ]
        self.choose = ProjectionHead([width, max(width // 16, 32), 2 * width], init, c.norm)

    def forward(self, x: Tensor, batch_stats: BatchStats) -> Tensor:
        u1, u2 = (branch(x, batch_stats) for branch in self.branches)
        logits = self.choose((u1 + u2).mean((1, 2)), batch_stats).reshape(len(x), 2, 1, 1, -1)
        share = ((logits[:, 0] - logits[:, 1]) / 2).tanh() / 2 + 0.5  # a softmax over the two branches
        return u2 + (u1 - u2) * share


class Residual(Module):
    """A residual block computes ReLU(f(x) + x). Where f changes the shape, x is projected to fit."""

    def __init__(self, c: ImageConfig, init: Init, inputs: int, outputs: int, stride: int, bottleneck: bool):
        width = outputs // 4 if bottleneck else outputs
        middle = width if bottleneck else inputs
        self.layers: list[Module] = [conv_norm(c, init, inputs, width, 1)] if bottleneck else []
        if c.selective:
            self.layers.append(Selective(c, init, middle, width, stride))
        else:
            self.layers.append(conv_norm(c, init, middle, width, 3, stride=stride, padding=1))
        size = 1 if bottleneck else 3
        self.last = conv_norm(c, init, width, outputs, size, padding=size // 2)
        fits = (inputs, stride) == (outputs, 1)
        self.shortcut = None if fits else conv_norm(c, init, inputs, outputs, 1, stride=stride, relu=False)

    def forward(self, x: Tensor, batch_stats: BatchStats) -> Tensor:
        residual = x if self.shortcut is None else self.shortcut(x, batch_stats)
        for layer in self.layers:
            x = layer(x, batch_stats)
        return self.last(x, batch_stats, residual)


class ResNet(Module):
    """The residual network (He et al. 2015). Each later stage halves the side and doubles the width."""

    def __init__(self, c: ImageConfig, init: Init, layout: ResNetLayout | None = None):
        layout = layout or ResNetLayout.of(c)
        self.large = layout.large
        size = 7 if self.large else 3
        stride = 2 if self.large or c.depth < 18 else 1
        self.stem = conv_norm(c, init, 3, c.width, size, stride=stride, padding=size // 2)
        self.stages: list[list[Residual]] = [[] for _ in layout.blocks]
        inputs = c.width
        for n, (count, outputs) in enumerate(zip(layout.blocks, layout.widths)):
            for k in range(count):
                stride = 2 if n > 0 and k == 0 else 1
                self.stages[n].append(Residual(c, init, inputs, outputs, stride, layout.bottleneck))
                inputs = outputs
        self.widths = list(layout.widths[-2:])

    def forward(self, x: Tensor, batch_stats: BatchStats) -> list[Tensor]:
        x = self.stem(x, batch_stats)
        if self.large:
            x = image.max_pool(x, size=3, stride=2, padding=1)
        maps = []
        for stage in self.stages:
            for block in stage:
                x = block(x, batch_stats)
            maps.append(x)
        return maps[-2:]


class UnpaddedResidual(Module):
    """A residual block with no padding. After its one wide convolution come `depth` of 1 x 1."""

    def __init__(self, c: ImageConfig, init: Init, inputs: int, width: int, size: int, stride: int):
        self.window = {"size": size, "stride": stride}
        self.conv = conv_norm(c, init, inputs, width, size, stride=stride)
        self.shortcut = Convolution(inputs, width, (1, 1), init) if inputs != width else None
        self.pointwise = [conv_norm(c, init, width, width, 1) for _ in range(c.depth)]

    def forward(self, x: Tensor, batch_stats: BatchStats) -> Tensor:
        residual = image.average_pool(x, **self.window)
        x = self.conv(x, batch_stats)
        if self.shortcut is not None:
            residual = self.shortcut(residual)
        for layer in self.pointwise:
            x = residual = layer(x, batch_stats, residual)
        return x


class Multiscale(Module):
    """AMDIM's encoder: maps of 7 x 7, 5 x 5 and 1 x 1. With no padding, no feature can tell where it is."""

    def __init__(self, c: ImageConfig, init: Init):
        self.stem = conv_norm(c, init, 3, c.width, 4, stride=2)
        side = (c.patch or c.image_size) // 2 - 1
        plan = []  # of each block: its width in multiples of the first, its window and its stride
        while side >= 15:
            side = (side - 1) // 2
            plan.append((2 if side < 15 else 1, 3, 2))
        if side > 7 or not plan:
            plan.append((2, side - 6, 1))  # down to 7 x 7
        plan += [(2, 3, 1), (4, 3, 1), (8, 3, 1)]  # 5 x 5, 3 x 3, 1 x 1
        widths = [c.width, *(c.width * times for times, _, _ in plan)]
        self.blocks = [
            UnpaddedResidual(c, init, inputs, outputs, size, stride)
            for (inputs, outputs), (_, size, stride) in zip(pairwise(widths), plan)
        ]
        self.widths = [widths[n] for n in (-4, -3, -1)]

    def forward(self, x: Tensor, batch_stats: BatchStats) -> list[Tensor]:
        maps = [self.stem(x, batch_stats)]
        for block in self.blocks:
            maps.append(block(maps[-1], batch_stats))
        return [maps[n] for n in (-4, -3, -1)]


class ClassTokenSequence(Module):
    """A learned class token, then the patches, each with a learned vector for its position."""

    def __init__(self, width: int, grid: int, init: Init):
        self.grid = grid
        self.patch_bias = Tensor(np.zeros(width, np.float32), requires_grad=True)
        self.class_token = Tensor(init(width), requires_grad=True)
        self.positions = Tensor(init(1 + grid * grid, width), requires_grad=True)  # the class token's first

    def forward(self, patches: Tensor) -> Tensor:
        """Turn a grid of patches (N, S, S, C) into sequences (N, 1 + S*S, C)."""
        N, S, _, C = patches.shape
        patches = patches + (self.patch_bias + self.patch_positions(S))
        first = self.class_token + self.positions[0]
        copies = first * np.ones((N, 1, 1), np.float32)  # (N, 1, C)
        return concatenate(copies, patches.reshape(N, S * S, C), axis=1)

    def patch_positions(self, S: int) -> Tensor:
        """Return the position vectors (S, S, C). Those learned on another grid are interpolated."""
        G = self.grid
        table = self.positions[1:].reshape(G, G, -1)
        if S == G:
            return table
        matrix = interpolation(G, S)  # (S, G)
        rows = (matrix @ table.reshape(G, -1)).reshape(S, G, -1)
        return matrix @ rows


class PatchTransformer(Module):
    """The one Transformer, with squares of pixels for its tokens (Dosovitskiy et al. 2020)."""

    def __init__(self, c: ImageConfig, init: Init, layout: PatchLayout | None = None):
        layout = layout or PatchLayout.of(c)
        self.patch_embed = Convolution(3, c.width, (layout.square,) * 2, init, stride=layout.square)
        self.sequence = ClassTokenSequence(c.width, layout.grid, init) if layout.class_token else None
        shape = Config(
            vocab_size=0,
            width=c.width,
            layers=c.depth,
            heads=layout.heads,
            intermediate_size=layout.intermediate_size,
            positions=0 if layout.class_token else layout.grid**2,
            type_vocab_size=0,
            activation=layout.activation,
            pre_norm=True,
            layer_scale=layout.layer_scale,
            embedding_norm=False,
            eps=layout.eps,
        )
        self.transformer = Transformer(shape, init)
        self.widths = [c.width] * 2
        del self.transformer.tokens

    def forward(self, x: Tensor, batch_stats: BatchStats) -> list[Tensor]:
        """Return the last two layers' patches. A class token comes after them, as a map of 1 x 1."""
        x = self.patch_embed(x)
        N, H, W, C = x.shape
        tokens = x.reshape(N, H * W, C) if self.sequence is None else self.sequence(x)  # (N, L, C)
        batch = Batch.pack([np.zeros(tokens.shape[1])] * N)
        states = collections.deque(self.transformer.states(batch, inputs=tokens.reshape(-1, C)), maxlen=2)
        if self.sequence is None:
            return [layer.reshape(x.shape) for layer in states]
        before, last = (layer.reshape(tokens.shape) for layer in states)
        return [before[:, 1:].reshape(x.shape), last[:, 1:].reshape(x.shape), last[:, :1].reshape(N, 1, 1, C)]

    def class_vectors(self, x: Tensor) -> Tensor:
        """Return only the class token, (N, C). In the last layer the patches are just keys and values."""
        assert self.sequence is not None
        tokens = self.sequence(self.patch_embed(x))
        N, L, C = tokens.shape
        batch = Batch.pack([np.zeros(L)] * N)
        *lower, last = self.transformer.layers()
        states = next(islice(self.transformer.states(batch, inputs=tokens.reshape(-1, C)), len(lower), None))
        one_query_each = AttentionMask(np.arange(N + 1), key_offsets=batch.offsets)
        h = last(states[::L], one_query_each, Dropouts(), with_mems=states)
        return self.transformer.apply_final_norm(h, batch)


NETWORKS: dict[str, Any] = {"resnet": ResNet, "multiscale": Multiscale, "transformer": PatchTransformer}

# For each --size: the longest side by default, and each network's depth and width.
SHAPES = {
    "tiny": (32, {"resnet": (8, 32), "multiscale": (1, 32), "transformer": (2, 128)}),
    "small": (64, {"resnet": (18, 64), "multiscale": (2, 64), "transformer": (4, 256)}),
    "base": (224, {"resnet": (50, 64), "multiscale": (8, 128), "transformer": (12, 768)}),
    "large": (224, {"resnet": (152, 64), "multiscale": (10, 256), "transformer": (24, 1024)}),
}
