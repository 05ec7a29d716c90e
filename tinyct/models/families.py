"""Checkpoint families. Each is a map of settings and of weight names onto the one Transformer."""

import re
from dataclasses import dataclass, field
from typing import Any

from tinyct.nn.transformer import Config


@dataclass(frozen=True)
class Family:
    model_type: str  # in config.json, and the prefix of the weights in a checkpoint with a head
    architecture: str
    settings: dict[str, str]  # a field of Config -> its key in config.json
    names: dict[str, str]  # a layer of ours -> theirs; {} is the number of a block
    tied: str  # a head's weight that is the token embedding under another name
    defaults: dict[str, Any] = field(default_factory=dict)  # where they are not those of Config

    def their_name(self, name: str) -> str:
        layer, kind = name.rsplit(".", 1)
        return self.names[re.sub(r"\d+", "{}", layer)].format(*re.findall(r"\d+", layer)) + "." + kind


BERT = Family(
    "bert",
    "BertModel",
    settings={
        "vocab_size": "vocab_size",
        "width": "hidden_size",
        "layers": "num_hidden_layers",
        "heads": "num_attention_heads",
        "hidden": "intermediate_size",
        "positions": "max_position_embeddings",
        "segments": "type_vocab_size",
        "activation": "hidden_act",
        "eps": "layer_norm_eps",
        "causal": "is_decoder",
        "dropout": "hidden_dropout_prob",
        "attention_dropout": "attention_probs_dropout_prob",
    },
    names={
        "tokens": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "segments": "embeddings.token_type_embeddings",
        "norm": "embeddings.LayerNorm",
        "blocks.{}.attention.query": "encoder.layer.{}.attention.self.query",
        "blocks.{}.attention.key": "encoder.layer.{}.attention.self.key",
        "blocks.{}.attention.value": "encoder.layer.{}.attention.self.value",
        "blocks.{}.attention.output": "encoder.layer.{}.attention.output.dense",
        "blocks.{}.attention_norm": "encoder.layer.{}.attention.output.LayerNorm",
        "blocks.{}.expand": "encoder.layer.{}.intermediate.dense",
        "blocks.{}.contract": "encoder.layer.{}.output.dense",
        "blocks.{}.output_norm": "encoder.layer.{}.output.LayerNorm",
    },
    tied="cls.predictions.decoder.weight",
)

DISTILBERT = Family(
    "distilbert",
    "DistilBertModel",
    settings={
        "vocab_size": "vocab_size",
        "width": "dim",
        "layers": "n_layers",
        "heads": "n_heads",
        "hidden": "hidden_dim",
        "positions": "max_position_embeddings",
        "activation": "activation",
        "dropout": "dropout",
        "attention_dropout": "attention_dropout",
    },
    names={
        "tokens": "embeddings.word_embeddings",
        "positions": "embeddings.position_embeddings",
        "norm": "embeddings.LayerNorm",
        "blocks.{}.attention.query": "transformer.layer.{}.attention.q_lin",
        "blocks.{}.attention.key": "transformer.layer.{}.attention.k_lin",
        "blocks.{}.attention.value": "transformer.layer.{}.attention.v_lin",
        "blocks.{}.attention.output": "transformer.layer.{}.attention.out_lin",
        "blocks.{}.attention_norm": "transformer.layer.{}.sa_layer_norm",
        "blocks.{}.expand": "transformer.layer.{}.ffn.lin1",
        "blocks.{}.contract": "transformer.layer.{}.ffn.lin2",
        "blocks.{}.output_norm": "transformer.layer.{}.output_layer_norm",
    },
    tied="vocab_projector.weight",
    defaults={"segments": 0, "drop_attention_output": False, "layers": 6},
)

FAMILIES = {family.model_type: family for family in (BERT, DISTILBERT)}

# transformers' names for the activations of nn/layers.py. The first of each is the one that is written.
ACTIVATION_NAMES = {
    "gelu": "gelu",
    "gelu_python": "gelu",
    "gelu_new": "gelu_tanh",
    "gelu_fast": "gelu_tanh",
    "gelu_pytorch_tanh": "gelu_tanh",
    "gelu_accurate": "gelu_tanh",
    "relu": "relu",
}

# Models trained from scratch: (layers, width), with heads of 64 and a feed-forward layer four times as wide.
SIZES = {"tiny": (2, 128), "small": (4, 256), "base": (12, 768), "large": (24, 1024)}


def sized(size: str, vocab_size: int, positions: int) -> Config:
    layers, width = SIZES[size]
    return Config(vocab_size, width, layers, heads=width // 64, hidden=4 * width, positions=positions)
