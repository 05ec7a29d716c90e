"""Reads and writes a Transformer and its heads as transformers' config.json and model.safetensors."""

import dataclasses
import re
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.backend import to_host
from tinyct.errors import warn
from tinyct.io.folder import Folder, read_extra_files, write_extra_files, write_json
from tinyct.io.storage import migrations
from tinyct.io.storage.json_config import JsonConfig
from tinyct.io.storage.safetensors import read_weights
from tinyct.models.checkpoints.config import FORMAT, INT8_TYPE, NEWEST_FORMAT, read_config, written_config
from tinyct.models.checkpoints.families import ELMO, FAMILIES, MODERNBERT, Family, SourceCheckpoint, as_saved
from tinyct.models.checkpoints.weights import Weights, assign_weights, hf_layout, write_weights
from tinyct.models.heads import HEADS, HEADS_WITH_OPTIONS, new_head
from tinyct.nn.config import Config
from tinyct.nn.layers import Init, meta_init
from tinyct.nn.module import Module, walk
from tinyct.nn.transformer import Transformer

# Buffers, copies of the token embeddings, and a table that old T5 files hold and nothing reads.
UNUSED = re.compile(r"embeddings\.(position|token_type)_ids|embed_tokens|EncDecAttention\.relative_attention")


def new_body(family: Family, config: Config, init: Init) -> Any:
    if family is ELMO:
        from tinyct.models.architectures.elmo import BiLM

        return BiLM(config, init)
    return Transformer(config, init)


def hf_name(name: str, family: Family, config: Config, head: str = "") -> str:
    """Return the Hugging Face name of a tensor. A head that the family lacks is filed under "tinyct"."""
    if head and head not in family.heads:
        return f"tinyct.{head}.{name}"
    if not family.names:
        return name
    name = map_name(name, family.heads[head].names if head else family.names)
    return name.replace(".wi.", ".wi_1.") if config.gated else name  # a gated T5 numbers its two products


def map_name(name: str, names: dict[str, str], **fields: int) -> str:
    """Look up a tensor, or else its layer, in a family's `names`, where {} stands for a block's number."""
    pattern = re.sub(r"\d+", "{}", name)
    layer, _, part = pattern.rpartition(".")
    template = names[pattern] if pattern in names else f"{names[layer]}.{part}"
    return template.format(*re.findall(r"\d+", name), **fields)


def read_config_file(folder: Folder) -> JsonConfig:
    """Read config.json, and migrate it to the current format."""
    file = folder.config("config.json")
    file.check_format(NEWEST_FORMAT)
    if file.values.get("model_type") == INT8_TYPE:
        file.values["model_type"] = file.get("tinyct_int8_of", str)
    if migrations.is_format_1(file.values):
        file.values = migrations.model_config(file.values)
    if file.values.get("model_type") in ("nomic_bert", "new", "gte"):
        from tinyct.models.checkpoints.remote_code import translated

        file.values = translated(file)
    return file


def read_model_weights(folder: Folder, file: JsonConfig) -> Weights:
    """Read the weights beside that config.json, and migrate them to the current names."""
    weights = read_weights(folder, file.get("transformers_weights", str, None))
    if file.values.pop("tinyct_int8_of", None):
        from tinyct.models.checkpoints.int8 import with_int8_arrays

        return with_int8_arrays(weights, folder.name)
    return migrations.weights(weights) if migrations.is_format_1(file.values) else weights


def read_transformer(folder: Folder) -> tuple[Transformer, dict[str, Module], SourceCheckpoint]:
    file = read_config_file(folder)
    family = FAMILIES[file.choice("model_type", *FAMILIES)]
    config = read_config(file, family)
    weights = {}
    for name, values in read_model_weights(folder, file).items():
        name = name.removeprefix(family.prefix).removeprefix(family.older_prefix)
        weights[name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")] = values
    weights = family.conversion.read(weights)
    if folder.has("adapter_config.json"):
        from tinyct.models.checkpoints.adapter import merge

        merge(folder, weights, family, file)
    family = as_saved(family, file.values)
    tied_names = _settle_ties(weights, family, config)
    shared = family.pooler or family.transform
    pooler = {name: w for name, w in weights.items() if shared and name.startswith(shared + ".")}
    used = set(pooler) | tied_names

    def load_weights(module: Module, head: str = "") -> Any:
        """Give the module its weights. A stray weight under one of its top-level names is an error."""
        names = {name: hf_name(name, family, config, head) for name, _ in walk(module)}
        roots = {_root(name) for name in names.values() if not head or name.startswith("decoder.")}
        strays = {name for name in weights if _root(name) in roots and not UNUSED.search(name)}
        found = {name: w for name, w in weights.items() if name in strays or name in names.values()}
        used.update(found)
        return assign_weights(module, found, folder.name, names, partial(hf_layout, heads=config.heads))

    heads = {}
    head_options = file.section("tinyct_heads", {})
    head_options.only(HEADS)
    for kind in HEADS:
        options = _head_options(kind, file, family, weights)
        if options is None:
            continue
        try:
            head = new_head(kind, family, config, meta_init, **options)
        except (TypeError, ValueError) as error:
            raise head_options.error(f"{kind}: {error}") from None
        own = [hf_name(name, family, config, kind) for name, _ in walk(head) if name != "table"]
        # A head that is tied to the embeddings may have no weight of its own to show that it is there.
        # An embedding model may have dropped a table that is not tied.
        has_table = config.tied or any(name in weights for name in tied_names)
        is_named = kind in head_options.values or (not own and has_table and _is_language_model(file))
        if is_named or any(name in weights and name not in pooler for name in own):
            heads[kind] = load_weights(head, kind)
    if "entities" in heads:
        heads["entities"].read_table(folder)
    body = load_weights(new_body(family, config, meta_init))
    skipped = {_root(name) for name in weights if name not in used and not UNUSED.search(name)}
    files = read_extra_files(folder, ["generation_config.json"])
    if family is MODERNBERT:
        summary = file.choice("classifier_pooling", "cls", "mean", default="cls")
        family = dataclasses.replace(family, summary=summary)
    return body, heads, SourceCheckpoint(family, file.values, pooler, files, tuple(sorted(skipped)))


def _is_language_model(file: JsonConfig) -> bool:
    classes = str(file.values.get("architectures", "LMHead"))
    return "LMHead" in classes or "ForCausalLM" in classes


def _root(name: str) -> str:
    return name.split(".")[0]


def _settle_ties(weights: Weights, family: Family, config: Config) -> set[str]:
    """Tie the output layers to the token embeddings, and return the names under which a file repeats them."""
    # A file may hold either name of a tied pair. If it holds both, the output layer's own is in force.
    tokens = hf_name("tokens.weight", family, config)
    tied_names = set()
    for names in (head.names for head in family.heads.values() if "table" in head.names):
        table = names["table"]
        own_bias = table.removesuffix("weight") + "bias"
        tied_names |= {table, own_bias}
        if "bias" in names and own_bias in weights:
            weights[names["bias"]] = weights[own_bias]
        if config.tied and table in weights:
            config.tied = np.array_equal(weights.setdefault(tokens, weights[table]), weights[table])
    if "encoder.embed_tokens.weight" in weights:
        weights.setdefault(tokens, weights["encoder.embed_tokens.weight"])
    return tied_names


def _head_options(kind: str, file: JsonConfig, family: Family, weights: Weights) -> dict[str, Any] | None:
    """Return a head's options, or None if the model cannot have it. Two heads may have the same names."""
    if kind in HEADS_WITH_OPTIONS:
        return file.section("tinyct_heads", {}).get(kind, dict, None)
    classes = str(file.values.get("architectures"))
    if kind == "tagger":
        biases = weights.get(hf_name("output.bias", family, Config(0), kind))
        if biases is None or (kind in family.heads and "TokenClass" not in classes):
            return None
        return {"labels": read_labels(file, biases.size)}
    if kind != "classifier":
        return {}
    is_hf_classifier = "classifier" in family.heads and "SequenceClass" in classes
    if "tinyct_texts" not in file.values and not is_hf_classifier:
        return None
    output = weights.get(hf_name("output.weight", family, Config(0), "classifier"), np.empty(0))
    return {
        "labels": read_labels(file, output.shape[0] if output.ndim else 0),
        **(
            {"tinyct_instruction": file.get("tinyct_instruction", str)}
            if "tinyct_instruction" in file.values
            else {}
        ),
        "tinyct_texts": file.choice("tinyct_texts", None, 1, 2),
        "problem_type": file.get("problem_type", str, None),
        **_cross_encoder_entries(file),
    }


def read_labels(file: JsonConfig, count: int) -> list[str]:
    id2label = file.section("id2label", {}).values
    return [str(id2label.get(str(n), f"LABEL_{n}")) for n in range(count)]


def label_entries(labels: list[str]) -> dict[str, Any]:
    return {"id2label": dict(enumerate(labels)), "label2id": {label: n for n, label in enumerate(labels)}}


def _cross_encoder_entries(file: JsonConfig) -> dict[str, Any]:
    """Return the activation that sentence-transformers gives the logits, under the newer of its two keys."""
    older = file.get("sbert_ce_default_activation_function", str, None)
    activation = file.section("sentence_transformers", {}).get("activation_fn", str, older)
    return {} if activation is None else {"sentence_transformers": {"activation_fn": activation}}


def write_transformer(encoder: Any, directory: Path, dtype: str, **more: Any) -> None:
    """Write a TextEncoder's body and heads. `more` goes into config.json."""
    transformer, heads, origin = encoder.transformer, encoder.heads, encoder.origin
    family = origin.family
    c = transformer.config
    known = [family.heads[kind] for kind in family.heads if kind in heads]
    config = written_config(c, family, origin.config) | more
    config["architectures"] = [family.name + (known[0].architecture if known else family.body)]
    if head := heads.get("classifier"):
        config |= head.config_entries
    if head := heads.get("classifier", heads.get("tagger")):
        config |= label_entries(head.labels)
    if head_options := {kind: heads[kind].options for kind in HEADS_WITH_OPTIONS if kind in heads}:
        config["tinyct_heads"] = head_options

    weights = dict(origin.pooler) if family.pooler else {}
    for kind, module in {"": transformer, **heads}.items():
        for own_name, tensor in walk(module):  # a shared weight is written under each of its names
            name = hf_name(own_name, family, c, kind)
            weights[name] = hf_layout(name, to_host(tensor.data), c.heads)
    for names in (head.names for head in known if "bias" in head.names and not c.tied):
        weights[names["table"].removesuffix("weight") + "bias"] = weights[names["bias"]]
    weights = family.conversion.written(weights)
    if known:  # beside a head, the body's weights take the family's prefix
        body = {_root(name) for name in (*family.names.values(), family.pooler)}
        weights = {family.prefix + name if _root(name) in body else name: w for name, w in weights.items()}
    if "entities" in heads:
        heads["entities"].write_table(directory)
    write_checkpoint(config, weights, origin, directory, dtype)


def write_checkpoint(config: dict, weights: Weights, origin: Any, directory: Path, dtype: str) -> None:
    """Write the files of a text or an image model, with the extra files of the checkpoint it came from."""
    config["dtype"] = "float32"  # transformers computes in this, however the weights are stored
    config["tinyct_format"] = FORMAT
    if dtype == "int8":
        config |= {
            "model_type": INT8_TYPE,
            "tinyct_int8_of": config["model_type"],
            "tinyct_format": NEWEST_FORMAT,
        }
    write_json(directory / "config.json", dict(sorted(config.items())))
    write_weights(weights, directory, dtype)
    write_extra_files(origin.files, directory)
    if origin.skipped:
        lost = ", ".join(origin.skipped)
        warn(f"saving as {config['architectures'][0]}, without the heads that tinyct does not load: {lost}")
