"""Reads RoPE and sliding windows from config.json, as transformers 4 and 5 each write them.

Training changes none of these settings, so a save leaves their keys as they were.
"""

import math

from tinyct.io.storage.json_config import JsonConfig
from tinyct.models.checkpoints.families import GEMMA3, MODERNBERT, QWEN2, QWEN3, Family
from tinyct.nn.config import Config

GLOBAL, LOCAL = "full_attention", "sliding_attention"


def read_positions(file: JsonConfig, family: Family, c: Config) -> None:
    if c.head_width % 2:
        raise file.error(f"rotary positions need heads of an even size, not {c.head_width}")
    file.choice("partial_rotary_factor", None, 1)
    if family is MODERNBERT:
        _read_modernbert(file, c)
    elif family is GEMMA3:
        _read_gemma(file, c)
    else:
        _read_rope(file, c)
    if family is QWEN2 or family is QWEN3:
        _read_qwen_window(file, c)
    c.kv_heads = 0 if c.kv_heads == c.heads else c.kv_heads  # one Config, whether or not these are given
    c.head_size = 0 if c.head_size * c.heads == c.width else c.head_size


def _rope_of(file: JsonConfig, kind: str, is_scaled: bool) -> JsonConfig:
    """Return the RoPE settings of one kind of layer. If it `is_scaled`, rope_scaling overrules them."""
    by_layer = file.section("rope_parameters", {})
    by_layer.only([GLOBAL, LOCAL])
    own = by_layer.section(kind, {})
    scaling = file.section("rope_scaling", {})
    if not is_scaled or not scaling.values:
        return own
    _rope_type(own, "linear")
    others = {key: value for key, value in own.values.items() if key not in ("rope_type", "type")}
    return JsonConfig(others | scaling.values, scaling.where)


def _read_modernbert(file: JsonConfig, c: Config) -> None:
    """Read ModernBERT's window, and its two RoPE bases: one for global layers and one for local ones."""

    def base(kind: str, older_key: str, default: float) -> float:
        rope = _rope_of(file, kind, is_scaled=True)
        _rope_type(rope)
        return _read_positive(rope, "rope_theta", _read_positive(file, older_key, default))

    c.rope_base = base(GLOBAL, "global_rope_theta", c.rope_base)
    c.local_rope_base = base(LOCAL, "local_rope_theta", 10_000.0)
    c.window = file.count("sliding_window", file.count("local_attention", 128) // 2, allowed=range(1 << 24))
    every = file.count("global_attn_every_n_layers", 3)
    c.local_layers = _local_layers(file, [LOCAL if n % every else GLOBAL for n in range(c.layers)])


def _read_gemma(file: JsonConfig, c: Config) -> None:
    """Read Gemma's two RoPE bases, and its window, which looks to both sides in EmbeddingGemma."""
    rope, local = _rope_of(file, GLOBAL, is_scaled=True), _rope_of(file, LOCAL, is_scaled=False)
    if _rope_type(rope, "linear") == "linear":
        c.rope_slowdown = _read_positive(rope, "factor")
    _rope_type(local)
    c.rope_base = _read_positive(rope, "rope_theta", _read_positive(file, "rope_theta", c.rope_base))
    c.local_rope_base = _read_positive(
        local, "rope_theta", _read_positive(file, "rope_local_base_freq", c.local_rope_base)
    )
    if not c.causal:
        raise file.error("is_causal false is not supported here: set use_bidirectional_attention")
    c.causal = not file.get("use_bidirectional_attention", bool, False)
    span = file.count("sliding_window", 4096)
    c.window = span - 1 if c.causal else span // 2
    every = file.count("sliding_window_pattern", 6)
    c.local_layers = _local_layers(file, [LOCAL if (n + 1) % every else GLOBAL for n in range(c.layers)])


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
        length = file.count(key, rope.count(key, c.positions))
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
    c.window = file.count("sliding_window", 4096) - 1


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
