"""Nomic BERT and GTE were published with code of their own, which config.json names. None of it is run.

Their settings are translated to those of the classes that transformers has since gained. A setting that would
make the published code compute anything else is refused. A saved model then opens with no remote code.
"""

from typing import Any

from tinyct.io.storage.json_config import JsonConfig

NOMIC_KEYS = {  # the published key -> that of transformers
    "n_embd": "hidden_size",
    "n_layer": "num_hidden_layers",
    "n_head": "num_attention_heads",
    "n_inner": "intermediate_size",
    "layer_norm_epsilon": "layer_norm_eps",
    "resid_pdrop": "hidden_dropout_prob",
    "attn_pdrop": "attention_probs_dropout_prob",
    "rotary_emb_base": "rope_theta",
}
NOMIC_REQUIRED = {
    **dict.fromkeys(["prenorm", "parallel_block", "causal", "use_rms_norm", "moe_every_n_layers"], False),
    **dict.fromkeys(["qkv_proj_bias", "mlp_fc1_bias", "mlp_fc2_bias"], False),
    **dict.fromkeys(["rotary_emb_interleaved", "rotary_emb_scale_base"], False),
    "rotary_emb_fraction": 1,
    "activation_function": "swiglu",
}
GTE_REQUIRED = {
    "position_embedding_type": "rope",
    "layer_norm_type": "layer_norm",
    "logn_attention_scale": False,
    "pack_qkv": True,
}


def translated(file: JsonConfig) -> dict[str, Any]:
    values = _nomic(file) if file.values["model_type"] == "nomic_bert" else _gte(file)
    return {key: value for key, value in values.items() if key != "auto_map"}


def _check(file: JsonConfig, required: dict[str, Any]) -> None:
    for key, value in required.items():
        file.choice(key, None, value)


def _nomic(file: JsonConfig) -> dict[str, Any]:
    _check(file, NOMIC_REQUIRED)
    values = dict(file.values)
    for published, key in NOMIC_KEYS.items():
        if values.get(published) is not None:
            values.setdefault(key, values[published])
        values.pop(published, None)
    if values.get("rotary_scaling_factor"):  # the frequencies would change with a longer text's length
        values["max_position_embeddings"] = file.count("max_trained_positions", 2048)
    elif "n_positions" in values:
        values["max_position_embeddings"] = file.count("n_positions")
    return values


def _gte(file: JsonConfig) -> dict[str, Any]:
    _check(file, GTE_REQUIRED)
    if file.values["model_type"] == "gte":
        return file.values
    file.choice("position_embedding_type", "rope")  # "new" is too plain a name to go by alone
    base = file.get("rope_theta", float, 10_000.0)
    rope: dict[str, Any] = {"rope_type": "default", "rope_theta": base}
    if (scaling := file.section("rope_scaling", {})).values:
        scaling.choice("type", "ntk")
        scaling.choice("mixed_b", None)
        factor = scaling.get("factor", float)
        if not factor >= 1:
            raise scaling.error(f"factor should be at least 1, not {factor}")
        # NTK scaling multiplies the base, and then slows every frequency a little more.
        exponent = 2 * file.count("num_attention_heads", 12) / file.count("hidden_size", 768)
        rope = {"rope_type": "linear", "rope_theta": base * factor, "factor": factor**exponent}
    values = {key: value for key, value in file.values.items() if key not in ("rope_theta", "rope_scaling")}
    return values | {"model_type": "gte", "rope_parameters": rope}
