"""A Config to and from transformers' config.json."""

import dataclasses
from typing import Any

from tinyct.io.section import Section
from tinyct.models.families import ELECTRA, T5, Family
from tinyct.nn.config import Config

FORMAT = 2
STALE = (
    "_name_or_path",
    "transformers_version",
    "torch_dtype",
    "num_labels",
    "_num_labels",
    "tinyct_texts",
    "tinyct_heads",
)

# Settings that would change the computation, and the values that tinyct computes.
REQUIRED: dict[str, tuple[Any, ...]] = {
    "position_embedding_type": (None, "absolute"),
    "add_cross_attention": (None, False),
    "pruned_heads": (None, {}),
    "quantization_config": (None,),
    "auto_map": (None,),  # the model is defined by code that came with it
}

# Their names for an activation, and whether it is gated. The first of each is the one that is written.
ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), ("gelu", False)),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate"), ("gelu_tanh", False)),
    "relu": ("relu", False),
    "gated-gelu": ("gelu_tanh", True),
    "gated-relu": ("relu", True),
}
RANGES = {  # of whole numbers, where it is not 1 to 2**24
    **dict.fromkeys(("layers", "decoder_layers", "groups"), range(1, 1001)),
    **dict.fromkeys(("pad_id", "char_dim"), range(1 << 24)),
    "buckets": range(4, 1 << 16),
    "max_distance": range(1, 1 << 16),
}


def read_config(file: Section, family: Family) -> Config:
    for key, supported in REQUIRED.items():
        file.choice(key, *supported)
    for key, value in family.required.items():
        file.choice(key, None, value)
    c = Config(30522, **family.defaults, tied=file.get("tie_word_embeddings", bool, True))
    c.scale_logits = family is T5 and c.tied
    for name, key in family.settings.items():
        value = file.get(key, type(getattr(c, name)), None)
        if value is None:
            continue
        if name == "activation":
            value, c.gated = ACTIVATIONS[file.choice(key, *ACTIVATIONS)]
        elif name == "share":
            file.choice(key, "", "attention", "feed-forward")
        elif type(value) is int and value not in RANGES.get(name, range(1, 1 << 24)):
            raise file.error(f"{key} {value} is out of range")
        elif type(value) is float and not 0 <= value < 1:
            raise file.error(f"{key} should be at least 0 and below 1, not {value}")
        setattr(c, name, value)
    if c.width % c.heads and not c.head_size:
        raise file.error(f"a width of {c.width} does not divide into {c.heads} heads")
    if c.max_distance <= c.buckets // 2 or c.longest < 1 or (c.relative and c.width % 2):
        raise file.error("the settings for positions do not fit each other")
    if c.layers and not c.intermediate_size:  # GPT-2 may leave it open
        c.intermediate_size = 4 * c.width
    if c.decoder_layers == c.layers:
        c.decoder_layers = 0
    if family is ELECTRA and c.embedding_width == c.width:  # it projects only if it must
        c.embedding_width = 0
    return c


def written_config(c: Config, family: Family, original: dict[str, Any]) -> dict[str, Any]:
    """Keys of the `original` that tinyct does not read are kept."""
    values = dataclasses.asdict(c) | {
        "activation": next(name for name, ours in ACTIVATIONS.items() if ours == (c.activation, c.gated)),
        "embedding_width": c.token_width,
        "decoder_layers": c.decoder_layers or c.layers,
    }
    return {
        **{key: value for key, value in original.items() if key not in STALE},
        **{key: values[name] for name, key in family.settings.items()},
        "model_type": family.model_type,
        "tie_word_embeddings": c.tied,
        "dtype": "float32",  # transformers computes in this, however the weights are stored
        "tinyct_format": FORMAT,
    }
