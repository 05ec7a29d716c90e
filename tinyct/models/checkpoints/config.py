"""Reads a Config from transformers' config.json, and writes it back."""

import dataclasses
from typing import Any

from tinyct.io.storage.json_config import COUNTS, JsonConfig
from tinyct.models.checkpoints.families import ELECTRA, T5, Family
from tinyct.nn.config import Config

FORMAT = 2  # is written where it is enough, so that earlier releases open the folder
NEWEST_FORMAT = 3  # adds int8 weights and static models
INT8_TYPE = "tinyct-int8"  # as the model_type, it keeps other libraries from taking the codes for weights
STALE = (
    "_name_or_path",
    "transformers_version",
    "torch_dtype",
    "num_labels",
    "_num_labels",
    "tinyct_texts",
    "tinyct_heads",
    "tinyct_instruction",
    "transformers_weights",
    "sentence_transformers",  # these two hold a classifier's activation, which the classifier writes
    "sbert_ce_default_activation_function",
)

# Settings that would change the computation, and the values that tinyct computes.
REQUIRED: dict[str, tuple[Any, ...]] = {
    "add_cross_attention": (None, False),
    "pruned_heads": (None, {}),
    "quantization_config": (None,),
    "auto_map": (None,),  # the model is defined by code that came with it
}

# An activation's Hugging Face names -> its name in tinyct. The first of each is the one that is written.
ACTIVATIONS = {
    **dict.fromkeys(("gelu", "gelu_python"), "gelu"),
    **dict.fromkeys(("gelu_new", "gelu_fast", "gelu_pytorch_tanh", "gelu_accurate"), "gelu_tanh"),
    **dict.fromkeys(("silu", "swish"), "silu"),
    "relu": "relu",
}
GATED = {"gated-gelu": "gelu_tanh", "gated-relu": "relu", "gated-silu": "silu"}
RANGES = {  # the settings that have another range than COUNTS
    **dict.fromkeys(("layers", "decoder_layers", "groups"), range(1, 1001)),
    **dict.fromkeys(("pad_id", "char_dim", "type_vocab_size"), range(1 << 24)),
    "buckets": range(4, 1 << 16),
    "max_distance": range(1, 1 << 16),
}


def read_fraction(file: JsonConfig, key: str, *default: float) -> float:
    value = file.get(key, float, *default)
    if not 0 <= value < 1:
        raise file.error(f"{key} should be at least 0 and below 1, not {value}")
    return value


def check_supported(file: JsonConfig, family_required: dict[str, Any]) -> None:
    for key, supported in REQUIRED.items():
        file.choice(key, *supported)
    for key, value in family_required.items():
        file.choice(key, None, value)


def read_config(file: JsonConfig, family: Family) -> Config:
    check_supported(file, family.required)
    c = Config(30522, **family.defaults)
    c.tied = file.get("tie_word_embeddings", bool, c.tied)
    c.scale_logits = family is T5 and c.tied
    for name, key in family.settings.items():
        if file.values.get(key) is not None:
            _read_setting(file, key, c, name)
    if family is T5:
        _read_t5_activation(file, c)
    _read_is_causal(file, family, c)
    if c.width % c.heads and not c.head_size:
        raise file.error(f"a width of {c.width} does not divide into {c.heads} heads")
    if c.kv_heads and c.heads % c.kv_heads:
        raise file.error(f"num_key_value_heads {c.kv_heads} does not divide the {c.heads} heads")
    if c.rope_base:
        from tinyct.models.checkpoints.rotary_config import read_positions

        read_positions(file, family, c)
    else:
        file.choice("position_embedding_type", None, "absolute")
    if c.max_distance <= c.buckets // 2 or c.longest < 1 or (c.relative and c.width % 2):
        raise file.error("the settings for positions do not fit each other")
    if c.layers and not c.intermediate_size:  # GPT-2 may leave it open
        c.intermediate_size = 4 * c.width
    if c.decoder_layers == c.layers:
        c.decoder_layers = 0
    if family is ELECTRA and c.embedding_width == c.width:  # it projects only if it must
        c.embedding_width = 0
    return c


def _read_setting(file: JsonConfig, key: str, c: Config, name: str) -> None:
    kind = float if name == "classifier_dropout" else type(getattr(c, name))
    value = file.get(key, kind)
    if name == "activation" and not c.gated:  # unless the family always has a gate, this may add one
        c.gated = value in GATED
        value = (ACTIVATIONS | GATED)[file.choice(key, *ACTIVATIONS, *GATED)]
    elif name in ("activation", "head_activation"):
        value = ACTIVATIONS[file.choice(key, *ACTIVATIONS)]
    elif name == "share":
        file.choice(key, "", "attention", "feed-forward")
    elif kind is int:
        file.count(key, allowed=RANGES.get(name, COUNTS))
    elif kind is float:
        read_fraction(file, key)
    setattr(c, name, value)


def _read_t5_activation(file: JsonConfig, c: Config) -> None:
    """Read is_gated_act and dense_act_fn, each of which overrules its half of feed_forward_proj."""
    c.gated = file.get("is_gated_act", bool, c.gated)
    if hf_name := file.choice("dense_act_fn", None, *ACTIVATIONS):
        c.activation = ACTIVATIONS[hf_name]


def _read_is_causal(file: JsonConfig, family: Family, c: Config) -> None:
    """Read is_causal, which lifts a decoder's causal mask. transformers adds one only without padding."""
    is_causal = file.get("is_causal", bool, None)
    if is_causal is None:
        return
    if is_causal and not c.causal:
        raise file.error("is_causal true is not supported in a model that is not a decoder")
    if family is T5 and file.values.get("architectures") != ["T5EncoderModel"]:
        raise file.error("is_causal false is not supported in T5's decoder")
    c.causal = is_causal


def written_config(c: Config, family: Family, original: dict[str, Any]) -> dict[str, Any]:
    """Return the contents of config.json. Keys of the `original` that tinyct does not read are kept."""
    activation = _hf_activation(c.activation)
    names_gate = c.gated and not family.defaults.get("gated")
    values = dataclasses.asdict(c) | {
        "activation": "gated-" + activation.removesuffix("_new") if names_gate else activation,
        "head_activation": _hf_activation(c.head_activation or c.activation),
        "head_size": c.head_width,
        "kv_heads": c.kv_heads or c.heads,
        "embedding_width": c.token_width,
        "decoder_layers": c.decoder_layers or c.layers,
    }
    config = {
        **{key: value for key, value in original.items() if key not in STALE},
        **{key: values[name] for name, key in family.settings.items()},
        "model_type": family.model_type,
        "tie_word_embeddings": c.tied,
    }
    if c.layers != original.get("num_hidden_layers", c.layers) and (c.window or "layer_types" in original):
        kinds = ("sliding" if n in c.local_layers else "full" for n in range(c.layers))  # of a student
        config["layer_types"] = [f"{kind}_attention" for kind in kinds]
    if family is T5:
        config |= {"dense_act_fn": activation, "is_gated_act": c.gated}
    return config


def _hf_activation(name: str) -> str:
    return next(hf_name for hf_name, own_name in ACTIVATIONS.items() if own_name == name)
