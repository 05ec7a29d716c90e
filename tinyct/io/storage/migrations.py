"""Upgrade stored files from format 1 to format 2 as they are read. Most of the changes are renames.

A user's objective may have a setting or a tensor under one of the old names. So where the caller knows
the `current` names, those are left as they are.
"""

import re
from collections.abc import Container, Mapping
from typing import Any

HEADS = {"next": "nsp", "replaced": "discriminator", "formats": "gpt_task"}
SITES = {"attended": "attention_output", "fed": "mlp_output", "hidden": "mlp_hidden"}
CONFIG = {
    "hidden": "intermediate_size",
    "hidden_bias": "mlp_bias",
    "segments": "type_vocab_size",
    "letters": "char_dim",
    "side": "image_size",
}
SETTINGS = {"side": "image_size", "rate": "mask_rate"}
# By format, the objectives whose method has changed since. Such a run resumes with today's method.
CHANGED_METHODS = {
    1: ("CPC", "MoCo", "CogLTX", "ERNIEEntities", "StructBERT"),
    2: ("ERNIEEntities", "StructBERT"),
}
FIRST_FORMAT = "the format that the run began in"  # a key of the identity of some stored runs
CLASSIFIER_DROPOUT = {  # by model_type: the classifier's key, and the body's
    "distilbert": ("seq_classif_dropout", "dropout"),
    "albert": ("classifier_dropout_prob", "hidden_dropout_prob"),
    "xlnet": ("summary_last_dropout", "dropout"),
}

BLOCK = r"\b(blocks\.\d+)\."
TENSORS = [  # a pattern and its replacement; the first that matches is applied
    (BLOCK + r"expand\.", r"\1.mlp.up."),
    (BLOCK + r"contract\.", r"\1.mlp.down."),
    (BLOCK + r"output_norm\.", r"\1.mlp_norm."),
    (r"^(fusions\.\d+)\.output_norm\.", r"encoder.heads.entities.\1.mlp_norm."),
    (r"^(fusions\.\d+)\.expand\.", r"encoder.heads.entities.\1.up."),
    (r"^(fusions\.\d+)\.contract\.", r"encoder.heads.entities.\1.down."),
    (r"^fusions\.", "encoder.heads.entities.fusions."),
    (r"^added\.", "encoder.heads.task_vectors."),
    (r"^extract\.head\.", "projection."),  # but in CPC, that is its name still
    (r"\bnetwork\.cut\.", "network.patch_embed."),
    (BLOCK + r"look\.", r"\1.conv."),
    (BLOCK + r"mix\.", r"\1.pointwise."),
    *((rf"\b(tinyct|heads)\.{old}\.", rf"\1.{new}.") for old, new in HEADS.items()),
]
# In a gated MLP, format 1's `expand` was the product that is activated, and its `gate` the other one.
GATED = [(BLOCK + r"expand\.", r"\1.mlp.gate."), (BLOCK + r"gate\.", r"\1.mlp.up.")]


def is_format_1(config: Mapping[str, Any]) -> bool:
    return config.get("tinyct_format") == 1


def model_config(config: dict[str, Any]) -> dict[str, Any]:
    """Upgrade a config.json. Only tinyct's model types used the old names for their sizes."""
    if str(config.get("model_type")).startswith("tinyct-"):
        config = _renamed(config, CONFIG)
    if isinstance(config.get("tinyct_heads"), dict):
        config = config | {"tinyct_heads": _renamed(config["tinyct_heads"], HEADS)}
    if config.get("tinyct_texts") is not None:
        config = _trained_classifier(config)
    return config


def _trained_classifier(config: dict[str, Any]) -> dict[str, Any]:
    """Give a classifier the body's dropout and a softmax, which format 1 trained every one with."""
    ignored = "classifier_dropout", "sentence_transformers", "sbert_ce_default_activation_function"
    config = {key: value for key, value in config.items() if key not in ignored}
    if (model_type := str(config.get("model_type"))) in CLASSIFIER_DROPOUT:
        classifier_key, body_key = CLASSIFIER_DROPOUT[model_type]
        config[classifier_key] = config.get(body_key)
    return config


def weights(arrays: Mapping[str, Any], current: Container[str] = ()) -> dict[str, Any]:
    return {name if name in current else _tensor_name(name, arrays): x for name, x in arrays.items()}


def state_arrays(
    arrays: Mapping[str, Any], identity: Mapping[str, Any], current: Container[str]
) -> dict[str, Any]:
    """Upgrade a training state's arrays. Each name is the kind of array, a dot, and a weight's name."""
    first_moment = "exp_avg" if identity.get("optimizer") == "adamw" else "momentum_buffer"
    kinds = {"mean": first_moment, "square": "exp_avg_sq"}
    upgraded = {}
    for old, array in arrays.items():
        kind, _, name = old.partition(".")
        kind = kinds.get(kind, kind)
        if f"{kind}.{name}" not in current:
            name = _tensor_name(name, arrays, prefix="weights.")
        upgraded[f"{kind}.{name}"] = array
    return upgraded


def run_identity(identity: dict[str, Any], current: Mapping[str, Any], temperature: Any) -> dict[str, Any]:
    """Upgrade what a resumed run must find unchanged. `temperature` is the objective's default."""
    names = SETTINGS | {f"the model's {old}": f"the model's {new}" for old, new in CONFIG.items()}
    identity = _renamed(
        identity, {old: new for old, new in names.items() if old not in current and new in current}
    )
    if isinstance(sites := identity.get("the model's sites"), list):
        identity["the model's sites"] = [SITES.get(str(site), site) for site in sites]
    if identity.get("temperature", 0) is None and current.get("temperature") is not None:
        identity["temperature"] = temperature  # None stood for it
    return identity


def run_machine(machine: dict[str, Any]) -> dict[str, Any]:
    return {key: "reference ops" if value == "twins" else value for key, value in machine.items()}


def index_prompts(prompts: Mapping[str, str], default_name: str | None) -> tuple[str, str]:
    """Return the query and document prompts of an old index, which took its model's unless empty."""
    default = prompts.get(default_name or "", "")
    document = prompts.get("document") or prompts.get("passage") or prompts.get("corpus")
    return prompts.get("query") or default, document or default


def _tensor_name(name: str, others: Container[str], prefix: str = "") -> str:
    block = re.match(rf".*{BLOCK}", name)
    is_gated = block is not None and f"{prefix}{block[0]}gate.weight" in others
    for pattern, replacement in GATED + TENSORS if is_gated else TENSORS:
        if re.search(pattern, name):
            return re.sub(pattern, replacement, name)
    return name


def _renamed(values: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    return {names.get(key, key): value for key, value in values.items()}
