"""Rotary positions and sliding windows in config.json, as transformers 4 and 5 each state them.

Training changes none of these, so a save leaves their keys as they were.
"""

import math

from tinyct.io.storage.json_config import JsonConfig
from tinyct.models.checkpoints.families import LLAMA, MODERNBERT, Family
from tinyct.nn.config import Config

GLOBAL, LOCAL = "full_attention", "sliding_attention"


def read_positions(file: JsonConfig, family: Family, c: Config) -> None:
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
    """Global and local layers each have their own base."""
    _rope_type(file.section("rope_scaling", {}))
    by_layer = file.section("rope_parameters", {})
    by_layer.only([GLOBAL, LOCAL])

    def base(kind: str, older_key: str, default: float) -> float:
        rope = by_layer.section(kind, {})
        _rope_type(rope)
        return _positive(rope, "rope_theta", _positive(file, older_key, default))

    c.rope_base = base(GLOBAL, "global_rope_theta", c.rope_base)
    c.local_rope_base = base(LOCAL, "local_rope_theta", 10_000.0)
    c.window = _count(file, "local_attention", 128) // 2
    every = _count(file, "global_attn_every_n_layers", 3)
    c.local_layers = _local_layers(file, [LOCAL if n % every else GLOBAL for n in range(c.layers)])


def _read_rope(file: JsonConfig, c: Config) -> None:
    rope = file.section("rope_scaling" if file.values.get("rope_scaling") else "rope_parameters", {})
    for kind in GLOBAL, LOCAL:
        rope.choice(kind, None)
    c.rope_base = _positive(rope, "rope_theta", _positive(file, "rope_theta", c.rope_base))
    kind = _rope_type(rope, "linear", "llama3")
    if kind != "default":
        c.rope_slowdown = _positive(rope, "factor")
    if kind == "llama3":
        key = "original_max_position_embeddings"
        length = _count(file, key, _count(rope, key, c.positions))
        few, many = _positive(rope, "low_freq_factor"), _positive(rope, "high_freq_factor")
        if many <= few:
            raise rope.error("high_freq_factor should be above low_freq_factor")
        c.rope_ramp = length, few, many


def _read_qwen_window(file: JsonConfig, c: Config) -> None:
    """Its `sliding_window` counts the token itself."""
    slides = file.get("use_sliding_window", bool, False) and file.values.get("sliding_window", 1) is not None
    first = file.get("max_window_layers", int, 28) if slides else c.layers
    c.local_layers = _local_layers(file, [GLOBAL if n < first else LOCAL for n in range(c.layers)])
    if not c.local_layers:
        return
    if not slides:
        raise file.error(f"layer_types has {LOCAL}, which needs use_sliding_window and a sliding_window")
    if not c.causal:
        raise file.error("use_sliding_window is not supported with is_causal false")
    c.window = _count(file, "sliding_window", 4096) - 1


def _rope_type(rope: JsonConfig, *scalings: str) -> str:
    rope.choice("partial_rotary_factor", None, 1)
    key = "rope_type" if "rope_type" in rope.values else "type"
    return rope.choice(key, "default", *scalings, default="default")


def _local_layers(file: JsonConfig, usual: list[str]) -> tuple[int, ...]:
    kinds = file.get("layer_types", list, usual)
    for kind in kinds:
        if kind not in (GLOBAL, LOCAL):
            raise file.error(f"layer_types {kind!r:.60} is not supported")
    if len(kinds) != len(usual):
        raise file.error(f"layer_types has {len(kinds)} entries, and the model {len(usual)} layers")
    return tuple(n for n, kind in enumerate(kinds) if kind == LOCAL)


def _positive(section: JsonConfig, key: str, *default: float) -> float:
    value = section.get(key, float, *default)
    if not 0 < value < math.inf:
        raise section.error(f"{key} should be above 0, not {value}")
    return value


def _count(section: JsonConfig, key: str, default: int) -> int:
    value = section.get(key, int, default)
    if not 0 < value < 1 << 24:
        raise section.error(f"{key} {value} is out of range")
    return value
