"""Heads: what turns a Transformer's states into predictions. They are saved with the encoder."""

import dataclasses
import pkgutil
from collections.abc import Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor, basic, layers
from tinyct.autograd.layers import ACTIVATIONS
from tinyct.autograd.noise import Noise
from tinyct.backend import to_host
from tinyct.errors import TinyctError, check_count
from tinyct.models.checkpoints.families import Family, SourceCheckpoint
from tinyct.nn.batch import Batch
from tinyct.nn.block import Encoded
from tinyct.nn.config import Config
from tinyct.nn.dropouts import HEAD_SITE
from tinyct.nn.kv_cache import Cache
from tinyct.nn.layers import Embedding, Init, LayerNorm, Linear, drop
from tinyct.nn.module import Module, walk
from tinyct.nn.transformer import Transformer


class LinearActivation(Linear):
    """A linear layer followed by an activation."""

    def __init__(self, in_features: int, out_features: int, activation: str, init: Init, bias: bool = True):
        super().__init__(in_features, out_features, bias, init)
        self.activation = activation

    def __call__(self, x: Tensor) -> Tensor:
        return ACTIVATIONS[self.activation](self.forward(x, bias=False), self.bias)


def new_dense(c: Config, init: Init, width: int, activation: str = "") -> LinearActivation:
    """Return the dense layer that a head begins with."""
    activation = activation or c.head_activation or c.activation
    return LinearActivation(c.width, width, activation, init, c.head_bias)


def classifier_dropout(c: Config) -> float:
    return c.dropout if c.classifier_dropout is None else c.classifier_dropout


class LinearHead(Module):
    """Logits over the vocabulary: E h + c, where E is the token embeddings unless the head has its own."""

    def __init__(self, c: Config, init: Init, width: int = 0, bias: bool = True):
        width = width or c.width
        tied = c.tied and width == c.token_width
        self.table = None if tied else Tensor(init(c.vocab_size, width), requires_grad=True)
        self.bias = Tensor(np.zeros(c.vocab_size, np.float32), requires_grad=True) if bias else None

    def forward(self, x: Tensor, tokens: Embedding) -> Tensor:
        table = tokens.weight if self.table is None else self.table  # (V, C)
        return layers.linear(x, table, self.bias)


class MaskedHead(LinearHead):
    """BERT's masked language model head computes E LN(GELU(W h + b)) + c."""

    def __init__(self, c: Config, init: Init, activation: str = ""):
        super().__init__(c, init, c.token_width)
        self.dense = new_dense(c, init, c.token_width, activation)
        self.norm = LayerNorm(c.token_width, c.eps, c.norm_bias)

    def forward(self, x: Tensor, tokens: Embedding) -> Tensor:
        return super().forward(self.norm(self.dense(x)), tokens)


class ReluHead(LinearHead):
    """Two plain layers, tied to nothing: W2 ReLU(W1 h + b) + c."""

    def __init__(self, c: Config, init: Init):
        super().__init__(dataclasses.replace(c, tied=False), init)
        self.dense = LinearActivation(c.width, c.width, "relu", init)

    def forward(self, x: Tensor, tokens: Embedding) -> Tensor:
        return super().forward(self.dense(x), tokens)


class Decoder(LinearHead):
    """A second, causal Transformer that reads the first one's output and predicts each next token."""

    def __init__(self, c: Config, init: Init, bias: bool = True):
        super().__init__(c, init, bias=bias)
        layers = c.decoder_layers or c.layers
        self.stack = Transformer(dataclasses.replace(c, layers=layers, causal=True, cross=True), init)
        self.scale = c.width**-0.5 if c.scale_logits else 1

    def states(self, batch: Batch, encoded: Encoded, tokens: Embedding, cache: Cache | None = None) -> Tensor:
        x = self.stack(batch, encoded.states.dtype, inputs=tokens(batch.ids), encoded=encoded, cache=cache)
        return x * self.scale


class Classifier(Module):
    """Logits over a few labels, W2 f(W1 h + b1) + b2, for a sequence's summary or for each token."""

    def __init__(
        self,
        c: Config,
        init: Init,
        labels: Sequence[str] = ("0", "1"),
        activation: str = "tanh",
        norm: bool = False,
        drops_input: bool = False,
        bare: bool = False,
        **config_entries: Any,
    ):
        """`config_entries` go to config.json: how many texts an example has, and what the logits mean.

        RoBERTa's head `drops_input` as well as its hidden layer. A decoder's is `bare`: W h, and nothing
        else.
        """
        self.dense = None if bare else new_dense(c, init, c.width, activation)
        self.drops_input = drops_input
        self.norm = LayerNorm(c.width, c.eps, c.norm_bias) if norm else None  # ModernBERT's
        self.output = Linear(c.width, len(labels), not bare, init)
        self.config = c
        self.labels = list(labels)
        self.config_entries = config_entries

    def forward(self, x: Tensor, keys: np.ndarray | None = None) -> Tensor:
        h = basic.widen(x)
        if self.dense is None:
            return self.output(h)
        h = self.dense(drop(h, Noise.at(keys, HEAD_SITE + 1, self.dropout * self.drops_input)))
        if self.norm is not None:
            h = self.norm(h)
        return self.output(drop(h, Noise.at(keys, HEAD_SITE, self.dropout)))

    @property
    def dropout(self) -> float:
        return self.config.dropout


class SequenceClassifier(Classifier):
    """The classifier that is fine-tuned on labels. Most families give it a dropout rate of its own."""

    @property
    def dropout(self) -> float:
        return 0.0 if self.dense is None else classifier_dropout(self.config)


class Tagger(Module):
    """Logits over a few tags, W h + b, for each token."""

    def __init__(self, c: Config, init: Init, labels: Sequence[str], transform: bool = False):
        """With `transform`, h first goes through a dense layer and a norm, as in ModernBERT."""
        self.dense = new_dense(c, init, c.width) if transform else None
        self.norm = LayerNorm(c.width, c.eps, c.norm_bias) if transform else None
        self.output = Linear(c.width, len(labels), init=init)
        self.config = c
        self.labels = list(labels)

    def forward(self, x: Tensor, keys: np.ndarray | None = None) -> Tensor:
        noise = Noise.at(keys, HEAD_SITE, classifier_dropout(self.config))
        h = basic.widen(x)
        if self.dense is not None and self.norm is not None:
            h = self.norm(self.dense(h))
        return self.output(drop(h, noise))


class VectorClassifier(Module):
    """Logits over a few labels, W u + b, for a sentence vector u of unit length."""

    def __init__(self, c: Config, init: Init, labels: list[str], width: int):
        if not isinstance(labels, list) or not all(isinstance(label, str) for label in labels):
            raise TypeError("labels should be a list of texts")
        self.output = Linear(check_count("width", width, 1), len(labels), init=init)
        self.labels = labels
        self.width = width
        self.config_entries = {"tinyct_texts": 1}

    @property
    def options(self) -> dict[str, Any]:
        return {"labels": self.labels, "width": self.width}

    def logits(self, vectors: np.ndarray) -> np.ndarray:
        """(N, D) -> (N, labels), on the host."""
        if vectors.shape[1] != self.width:
            raise TinyctError(f"the classifier takes vectors of {self.width} values, not {vectors.shape[1]}")
        weight, bias = (to_host(x) for x in self.output.state_dict().values())
        return vectors @ weight.T + bias


class TaskVectors(Embedding):
    """A vector for each of ERNIE's tasks or roles, to be added to every token's. The first never is."""

    def __init__(self, c: Config, init: Init, names: list[str]):
        """A vector that is not trained has the name ""."""
        if not isinstance(names, list) or not all(isinstance(name, str) for name in names):
            raise TypeError("names should be a list of texts")
        super().__init__(len(names), c.token_width, init)
        self.options = {"names": names}


# Each kind of head, and what builds it. One that only a single paper has is named, and imported on use.
HEADS: dict[str, Any] = {
    "classifier": SequenceClassifier,
    "tagger": Tagger,
    "nsp": Classifier,  # whether a second segment follows the first
    "discriminator": lambda c, init: Classifier(c, init, ["replaced"], c.activation),  # ELECTRA's
    "mlm": MaskedHead,
    "mlm-relu": ReluHead,
    "mlm-linear": LinearHead,
    "lm": LinearHead,
    "decoder": Decoder,
    "words": lambda c, init: LinearHead(dataclasses.replace(c, tied=False), init, c.width // 2),  # ELMo's
    "span": lambda c, init: Linear(c.width, 2, init=init),  # whether an answer starts or ends at a token
    "gpt_task": "tinyct.models.architectures.gpt_task:GPTTask",
    "judge": "tinyct.models.architectures.cogltx:Judge",
    "long": "tinyct.models.architectures.long_classifier:LongText",
    "vector_classifier": VectorClassifier,
    "entities": "tinyct.models.architectures.ernie_entities:Entities",
    "task_vectors": TaskVectors,
}
PREDICTION_HEADS = {"classifier", "tagger", "span", "gpt_task", "vector_classifier"}  # `predict` uses these
# config.json holds the `options` of these.
HEADS_WITH_OPTIONS = "gpt_task", "judge", "long", "vector_classifier", "entities", "task_vectors"


def new_head(kind: str, family: Family, config: Config, init: Init, **options: Any) -> Any:
    family_options = family.heads[kind].options if kind in family.heads else {}
    build = HEADS[kind]
    if isinstance(build, str):
        build = pkgutil.resolve_name(build)
    return build(config, init, **family_options, **options)


def get_head(
    heads: dict[str, Any], kind: str, origin: SourceCheckpoint, config: Config, init: Init, **options: Any
) -> Any:
    """Return the head of that kind among a model's `heads`. If there is none, add a new one."""
    if kind not in heads:
        family = origin.family
        heads[kind] = new_head(kind, family, config, init, **options)
        names = family.heads[kind].names if kind in family.heads else {}
        for name, tensor in walk(heads[kind]):  # a head that reads the pooler starts from it
            layer, _, part = name.rpartition(".")
            if (values := origin.pooler.get(f"{names.get(layer)}.{part}")) is not None:
                tensor.data = np.array(values, np.float32)
    return heads[kind]


def keep_head(heads: dict[str, Any], kind: str, new: Any) -> Any:
    """Return the model's own head if it has the options of `new`; or else replace it with `new`."""
    if kind not in heads or heads[kind].options != new.options:
        heads[kind] = new
    return heads[kind]
