"""A Transformer and its heads to and from transformers' files: config.json and model.safetensors."""

import dataclasses
import re
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.backend import to_host
from tinyct.errors import TinyctError, warn
from tinyct.io.folder import Folder, read_extra_files, write_extra_files, write_json
from tinyct.io.storage import migrations
from tinyct.io.storage.json_config import JsonConfig
from tinyct.io.storage.safetensors import read_weights
from tinyct.models.checkpoints.config import FORMAT, read_config, written_config
from tinyct.models.checkpoints.families import ELMO, FAMILIES, MODERNBERT, Family, SourceCheckpoint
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
    """Of a tensor of the body or of a head. A head that the family lacks is filed under "tinyct"."""
    if head and head not in family.heads:
        return f"tinyct.{head}.{name}"
    if not family.names:
        return name
    names = family.heads[head].names if head else family.names
    pattern = re.sub(r"\d+", "{}", name)  # any number in a name is a block's
    layer, _, part = pattern.rpartition(".")
    theirs = names[pattern] if pattern in names else f"{names[layer]}.{part}"
    if config.gated:  # T5 then numbers its two products
        theirs = theirs.replace(".wi.", ".wi_1.")
    return theirs.format(*re.findall(r"\d+", name))


def read_config_file(folder: Folder) -> JsonConfig:
    """config.json, in today's format."""
    file = folder.config("config.json")
    file.check_format(FORMAT)
    if migrations.is_old(file.values):
        file.values = migrations.model_config(file.values)
    return file


def read_model_weights(folder: Folder, file: JsonConfig) -> Weights:
    """The weights beside that config.json, under today's names."""
    weights = read_weights(folder)
    return migrations.weights(weights) if migrations.is_old(file.values) else weights


def read_transformer(folder: Folder) -> tuple[Transformer, dict[str, Module], SourceCheckpoint]:
    if folder.has("adapter_config.json"):
        raise TinyctError(
            f"{folder.name} has an adapter (adapter_config.json), which is not supported: merge it into the "
            "weights with peft's merge_and_unload(), and save the result to a new folder"
        )
    file = read_config_file(folder)
    family = FAMILIES[file.choice("model_type", *FAMILIES)]
    config = read_config(file, family)
    weights = {}
    for name, values in read_model_weights(folder, file).items():
        name = name.removeprefix(family.prefix)
        weights[name.replace("Norm.gamma", "Norm.weight").replace("Norm.beta", "Norm.bias")] = values
    weights = family.conversion.read(weights)
    _settle_ties(weights, family, config)
    shared = family.pooler or family.transform
    pooler = {name: w for name, w in weights.items() if shared and name.startswith(shared + ".")}
    placed = set(pooler) | _tied_names(family)

    def filled(module: Module, head: str = "") -> Any:
        """Under each top-level name of the module, every weight must find its place."""
        names = {name: hf_name(name, family, config, head) for name, _ in walk(module)}
        roots = {_root(name) for name in names.values() if not head or name.startswith("decoder.")}
        strays = {name for name in weights if _root(name) in roots and not UNUSED.search(name)}
        mine = {name: w for name, w in weights.items() if name in strays or name in names.values()}
        placed.update(mine)
        return assign_weights(module, mine, folder.name, names, config.heads)

    heads = {}
    stated = file.section("tinyct_heads", {})
    stated.only(HEADS)
    for kind in HEADS:
        options = _head_options(kind, file, family, weights)
        if options is None:
            continue
        try:
            head = new_head(kind, family, config, meta_init, **options)
        except (TypeError, ValueError) as error:
            raise stated.error(f"{kind}: {error}") from None
        own = [hf_name(name, family, config, kind) for name, _ in walk(head) if name != "table"]
        # A head that is tied to the embeddings may have no weight of its own to show that it is there.
        named = kind in stated.values or (not own and _is_language_model(file))
        if named or any(name in weights and name not in pooler for name in own):
            heads[kind] = filled(head, kind)
    if "entities" in heads:
        heads["entities"].read_table(folder)
    body = filled(new_body(family, config, meta_init))
    skipped = {_root(name) for name in weights if name not in placed and not UNUSED.search(name)}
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


def _tied_names(family: Family) -> set[str]:
    """Those under which a file may repeat the token embeddings, and the bias that goes with them."""
    tables = {head.names["table"] for head in family.heads.values() if "table" in head.names}
    return tables | {table.removesuffix("weight") + "bias" for table in tables}


def _settle_ties(weights: Weights, family: Family, config: Config) -> None:
    """Of a tied pair a file may hold either name. If it holds both, the output layer's own is in force."""
    tokens = hf_name("tokens.weight", family, config)
    for names in (head.names for head in family.heads.values() if "table" in head.names):
        table = names["table"]
        own_bias = table.removesuffix("weight") + "bias"
        if "bias" in names and own_bias in weights:
            weights[names["bias"]] = weights[own_bias]
        if config.tied and table in weights:
            config.tied = np.array_equal(weights.setdefault(tokens, weights[table]), weights[table])
    if "encoder.embed_tokens.weight" in weights:
        weights.setdefault(tokens, weights["encoder.embed_tokens.weight"])


def _head_options(kind: str, file: JsonConfig, family: Family, weights: Weights) -> dict[str, Any] | None:
    """None if the model cannot have this head. That of another task may have the same names."""
    if kind in HEADS_WITH_OPTIONS:
        return file.section("tinyct_heads", {}).get(kind, dict, None)
    classes = str(file.values.get("architectures"))
    if kind == "tagger":
        biases = weights.get(hf_name("output.bias", family, Config(0), kind))
        if biases is None or (kind in family.heads and "TokenClass" not in classes):
            return None
        return {"labels": _labels(file, biases.size)}
    if kind != "classifier":
        return {}
    if "tinyct_texts" not in file.values and not (
        "classifier" in family.heads and "SequenceClass" in classes
    ):
        return None
    logits = weights.get(hf_name("output.bias", family, Config(0), "classifier"), ())
    return {
        "labels": _labels(file, np.size(logits)),
        "tinyct_texts": file.choice("tinyct_texts", None, 1, 2),
        "problem_type": file.get("problem_type", str, None),
        **_cross_encoder_facts(file),
    }


def _labels(file: JsonConfig, count: int) -> list[str]:
    named = file.section("id2label", {}).values
    return [str(named.get(str(n), f"LABEL_{n}")) for n in range(count)]


def _cross_encoder_facts(file: JsonConfig) -> dict[str, Any]:
    """The activation that sentence-transformers gives the logits, under the newer of its two keys."""
    older = file.get("sbert_ce_default_activation_function", str, None)
    activation = file.section("sentence_transformers", {}).get("activation_fn", str, older)
    return {} if activation is None else {"sentence_transformers": {"activation_fn": activation}}


def write_transformer(
    transformer: Transformer,
    heads: dict[str, Any],
    origin: SourceCheckpoint,
    directory: Path,
    dtype: str,
    **more: Any,
) -> None:
    """`more` goes into config.json."""
    family = origin.family
    c = transformer.config
    known = [family.heads[kind] for kind in family.heads if kind in heads]
    config = written_config(c, family, origin.config) | more
    config["architectures"] = [family.name + (known[0].architecture if known else family.body)]
    if head := heads.get("classifier"):
        config |= head.config_entries
    if head := heads.get("classifier", heads.get("tagger")):
        config["id2label"] = dict(enumerate(head.labels))
        config["label2id"] = {label: n for n, label in enumerate(head.labels)}
    if stated := {kind: heads[kind].options for kind in HEADS_WITH_OPTIONS if kind in heads}:
        config["tinyct_heads"] = stated
    write_json(directory / "config.json", dict(sorted(config.items())))

    weights = dict(origin.pooler) if family.pooler else {}
    for kind, module in {"": transformer, **heads}.items():
        for ours, tensor in walk(module):  # a shared weight is written under each of its names
            name = hf_name(ours, family, c, kind)
            weights[name] = hf_layout(name, to_host(tensor.data), c.heads)
    for names in (head.names for head in known if "bias" in head.names and not c.tied):
        weights[names["table"].removesuffix("weight") + "bias"] = weights[names["bias"]]
    weights = family.conversion.written(weights)
    if known:  # beside a head, the body's weights take the family's prefix
        body = {_root(name) for name in (*family.names.values(), family.pooler)}
        weights = {family.prefix + name if _root(name) in body else name: w for name, w in weights.items()}
    write_weights(weights, directory, dtype)
    if "entities" in heads:
        heads["entities"].write_table(directory)
    write_extra_files(origin.files, directory)
    if origin.skipped:
        lost = ", ".join(origin.skipped)
        warn(f"saving as {config['architectures'][0]}, without the heads that tinyct does not load: {lost}")
