"""Reads a Config from transformers' config.json, and writes it back."""

import dataclasses
import math
from typing import Any

from tinyct.io.storage.json_config import JsonConfig
from tinyct.models.checkpoints.families import ELECTRA, LLAMA, MODERNBERT, T5, Family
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
INT_RANGE = range(1, 1 << 24)
RANGES = {  # the settings that have another range than INT_RANGE
    **dict.fromkeys(("layers", "decoder_layers", "groups"), range(1, 1001)),
    **dict.fromkeys(("pad_id", "char_dim"), range(1 << 24)),
    "buckets": range(4, 1 << 16),
    "max_distance": range(1, 1 << 16),
}
GLOBAL, LOCAL = "full_attention", "sliding_attention"


def read_int(file: JsonConfig, key: str, *default: int, allowed: range = INT_RANGE) -> int:
    value = file.get(key, int, *default)
    if value not in allowed:
        raise file.error(f"{key} {value} is out of range")
    return value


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
        _read_positions(file, family, c)
        c.kv_heads = 0 if c.kv_heads == c.heads else c.kv_heads  # one Config, whether or not these are given
        c.head_size = 0 if c.head_size * c.heads == c.width else c.head_size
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
        read_int(file, key, allowed=RANGES.get(name, INT_RANGE))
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
        config["layer_types"] = [
            LOCAL if n in c.local_layers else GLOBAL for n in range(c.layers)
        ]  # distilled
    if family is T5:
        config |= {"dense_act_fn": activation, "is_gated_act": c.gated}
    return config


def _hf_activation(name: str) -> str:
    return next(hf_name for hf_name, own_name in ACTIVATIONS.items() if own_name == name)


# RoPE and sliding windows, as transformers 4 and 5 each write them. Training changes none of these, so a save
# leaves their keys as they were.


def _read_positions(file: JsonConfig, family: Family, c: Config) -> None:
    if c.head_width % 2:
        raise file.error(f"rotary positions need heads of an even size, not {c.head_width}")
    file.choice("partial_rotary_factor", None, 1)
    if family is MODERNBERT:
        _read_modernbert(file, c)
        return
    _read_rope(file, c)
    if family is not LLAMA:
        _read_qwen_window(file, c)


def _read_modernbert(file: JsonConfig, c: Config) -> None:
    """Read ModernBERT's window, and its two RoPE bases: one for global layers and one for local ones."""
    _rope_type(file.section("rope_scaling", {}))
    by_layer = file.section("rope_parameters", {})
    by_layer.only([GLOBAL, LOCAL])

    def base(kind: str, older_key: str, default: float) -> float:
        rope = by_layer.section(kind, {})
        _rope_type(rope)
        return _read_positive(rope, "rope_theta", _read_positive(file, older_key, default))

    c.rope_base = base(GLOBAL, "global_rope_theta", c.rope_base)
    c.local_rope_base = base(LOCAL, "local_rope_theta", 10_000.0)
    c.window = read_int(file, "local_attention", 128) // 2
    every = read_int(file, "global_attn_every_n_layers", 3)
    c.local_layers = _local_layers(file, [LOCAL if n % every else GLOBAL for n in range(c.layers)])


def _read_rope(file: JsonConfig, c: Config) -> None:
    rope = file.section("rope_scaling" if file.values.get("rope_scaling") else "rope_parameters", {})
    for kind in GLOBAL, LOCAL:
        rope.choice(kind, None)
    c.rope_base = _read_positive(rope, "rope_theta", _read_positive(file, "rope_theta", c.rope_base))
    kind = _rope_type(rope, "linear", "llama3")
    if kind != "default":
        c.rope_slowdown = _read_positive(rope, "factor")
    if kind == "llama3":
        key = "original_max_position_embeddings"
        length = read_int(file, key, read_int(rope, key, c.positions))
        few = _read_positive(rope, "low_freq_factor")
        many = _read_positive(rope, "high_freq_factor")
        if many <= few:
            raise rope.error("high_freq_factor should be above low_freq_factor")
        c.rope_ramp = length, few, many


def _read_qwen_window(file: JsonConfig, c: Config) -> None:
    """Read Qwen's sliding window, whose size in config.json counts the token itself."""
    slides = file.get("use_sliding_window", bool, False) and file.values.get("sliding_window", 1) is not None
    first = file.get("max_window_layers", int, 28) if slides else c.layers
    c.local_layers = _local_layers(file, [GLOBAL if n < first else LOCAL for n in range(c.layers)])
    if not c.local_layers:
        return
    if not slides:
        raise file.error(f"layer_types has {LOCAL}, which needs use_sliding_window and a sliding_window")
    if not c.causal:
        raise file.error("use_sliding_window is not supported with is_causal false")
    c.window = read_int(file, "sliding_window", 4096) - 1


def _rope_type(rope: JsonConfig, *scalings: str) -> str:
    rope.choice("partial_rotary_factor", None, 1)
    key = "rope_type" if "rope_type" in rope.values else "type"
    return rope.choice(key, "default", *scalings, default="default")


def _local_layers(file: JsonConfig, default_kinds: list[str]) -> tuple[int, ...]:
    kinds = file.get("layer_types", list, default_kinds)
    for kind in kinds:
        if kind not in (GLOBAL, LOCAL):
            raise file.error(f"layer_types {kind!r:.60} is not supported")
    if len(kinds) != len(default_kinds):
        raise file.error(f"layer_types has {len(kinds)} entries, and the model {len(default_kinds)} layers")
    return tuple(n for n, kind in enumerate(kinds) if kind == LOCAL)


def _read_positive(section: JsonConfig, key: str, *default: float) -> float:
    value = section.get(key, float, *default)
    if not 0 < value < math.inf:
        raise section.error(f"{key} should be above 0, not {value}")
    return value
