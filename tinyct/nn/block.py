"""One layer of the Transformer. Shapes: T tokens, each C wide."""

from typing import Any

from tinyct.autograd import Tensor, basic, layers
from tinyct.autograd.attention import attention
from tinyct.autograd.noise import Noise
from tinyct.errors import TinyctError
from tinyct.nn.config import Config
from tinyct.nn.layers import ACTIVATIONS, Init, LayerNorm, Linear, RMSNorm
from tinyct.nn.module import Module
from tinyct.nn.relative import Pairs, Sinusoids

SITES = "weights", "attended", "fed", "hidden", "final", "cross weights", "cross attended"


class Dropouts:
    """Sites are numbered by depth, not by block, so a block that is applied twice draws twice."""

    def __init__(self, config: Config, keys: Any, depth: int) -> None:
        self.config, self.keys, self.depth = config, keys, depth

    def __call__(self, site: str) -> Noise | None:
        c, kind = self.config, site.removeprefix("cross ")
        rate = c.attention_dropout if kind == "weights" else c.dropout * (kind in c.sites)
        return Noise.at(self.keys, 16 * self.depth + SITES.index(site), rate)


def drop(x: Tensor, noise: Noise | None) -> Tensor:
    return layers.dropout(x, noise=noise) if noise else x


def new_norm(config: Config, width: int) -> LayerNorm | RMSNorm:
    return (RMSNorm if config.rms else LayerNorm)(width, config.eps)


class MultiHeadAttention(Module):
    def __init__(self, c: Config, init: Init, relative: bool = False):
        if c.heads < 1 or (c.width % c.heads and not c.head_size):
            raise TinyctError(f"a width of {c.width} does not divide into {c.heads} heads")
        inner = c.heads * c.head_size or c.width
        self.query, self.key, self.value = (Linear(c.width, inner, c.attention_bias, init) for _ in range(3))
        self.output = Linear(inner, c.width, c.attention_bias, init)
        self.relative = Sinusoids(c.width, inner, init) if relative else None
        self.heads, self.scale = c.heads, None if c.scale_scores else 1.0

    def forward(
        self, x: Tensor, context: Tensor | None, past: list[Tensor] | None = None, **rule: Any
    ) -> Tensor:
        """Queries come from x, and keys and values from `context`, which may be x itself.

        `past` holds the keys and values of earlier tokens, if there were any, and the new ones join them.
        """
        q, kv = self.query(x), [] if context is None else [self.key(context), self.value(context)]
        if past is not None:
            kv = past[:] = [*map(basic.concatenate, past, kv)] if past and kv else past or kv
        return self.output(self.mix(q, kv[0], kv[1], **rule))

    def mix(
        self, q: Tensor, k: Tensor, v: Tensor, added: Any = (), pairs: Pairs | None = None, **rule: Any
    ) -> Tensor:
        """`added` is the op's table and bias."""
        if self.relative:
            q, bias = self.relative(q, pairs, self.heads)
            added = None, bias
        return attention(q, k, v, *added, heads=self.heads, scale=self.scale, **rule)


class Block(Module):
    """Attend, then think. Each sublayer f gives norm(x + dropout(f(x))), or x + dropout(f(norm(x)))."""

    def __init__(self, c: Config, init: Init):
        self.config = c
        self.attention, self.attention_norm = MultiHeadAttention(c, init, c.relative), new_norm(c, c.width)
        if c.cross:
            self.cross, self.cross_norm = MultiHeadAttention(c, init), new_norm(c, c.width)
        self.expand = Linear(c.width, c.hidden, c.hidden_bias, init)
        self.gate = Linear(c.width, c.hidden, c.hidden_bias, init) if c.gated else None
        self.contract, self.output_norm = Linear(c.hidden, c.width, c.hidden_bias, init), new_norm(c, c.width)

    def attend(self, x: Tensor, noise: Dropouts, context: Tensor | None = None, **rule: Any) -> Tensor:
        """`context` is x with its memory."""
        asking = self.before(self.attention_norm, x)
        context = asking if context is None else self.before(self.attention_norm, context)
        mixed = self.attention(asking, context, noise=noise("weights"), **rule)
        return self.add(self.attention_norm, x, mixed, noise("attended"))

    def consult(self, x: Tensor, noise: Dropouts, source: Tensor | None, **rule: Any) -> Tensor:
        """Cross-attention: `source` is an encoder's output, or None if its keys and values are known."""
        mixed = self.cross(self.before(self.cross_norm, x), source, noise=noise("cross weights"), **rule)
        return self.add(self.cross_norm, x, mixed, noise("cross attended"))

    def think(self, x: Tensor, noise: Dropouts, extra: Tensor | None = None) -> tuple[Tensor, Tensor]:
        """The feed-forward sublayer's result, and its hidden units, to whose inputs `extra` is added."""
        given = self.before(self.output_norm, x)
        inputs = self.expand(given, bias=False)
        hidden = ACTIVATIONS[self.config.activation](inputs + extra if extra else inputs, self.expand.bias)
        hidden = drop(hidden * self.gate(given) if self.gate else hidden, noise("hidden"))
        return self.add(self.output_norm, x, self.contract(hidden), noise("fed")), hidden

    def before(self, norm: Module, x: Tensor) -> Tensor:
        return norm(x) if self.config.pre_norm else x

    def add(self, norm: Module, x: Tensor, y: Tensor, noise: Noise | None) -> Tensor:
        return x + drop(y, noise) if self.config.pre_norm else norm(y, residual=x, noise=noise)
