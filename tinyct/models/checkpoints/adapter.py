"""Opens a LoRA adapter (Hu et al. 2021) in PEFT's format, merged into its base model as that is read.

weight += B A alpha / rank,   where A is (rank, inputs) and B is (outputs, rank)
"""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder
from tinyct.io.storage import safetensors
from tinyct.io.storage.json_config import JsonConfig
from tinyct.io.storage.pickles import refuse_pickle
from tinyct.models.checkpoints.families import FAMILIES, GTE, NOMIC_BERT, Family
from tinyct.models.checkpoints.weights import NO_MATCH, Weights

CONFIG, WEIGHTS = "adapter_config.json", "adapter_model.safetensors"
READ = """peft_type base_model_name_or_path revision task_type lora_alpha alpha_pattern use_rslora
init_lora_weights"""
# These say how the adapter was trained, or what its weights' names and shapes say too.
IGNORED = """r rank_pattern target_modules exclude_modules layers_to_transform layers_pattern modules_to_save
bias fan_in_fan_out lora_dropout inference_mode auto_mapping peft_version megatron_core qalora_group_size
eva_config"""
TASKS = {"SEQ_CLS": "ForSequenceClassification", "TOKEN_CLS": "ForTokenClassification"}
FACTOR = re.compile(r"(.+)\.lora_(embedding_)?A(\.weight)?")
# For these families, transformers names the layers otherwise than their files do.
PARTS = {f"self_attn.{part[0]}_proj": f"attention.{part}" for part in ("query", "key", "value", "output")}
PARTS |= {f"mlp.{part}_proj": f"mlp.{part}" for part in ("gate", "up", "down")}


@dataclass(frozen=True)
class OverBase(Folder):
    """An adapter's folder, in which a file that it lacks is that of its base model."""

    base: Any = None

    def find(self, relative: str) -> Path | None:
        return super().find(relative) or self.base.find(relative)

    def has(self, relative: str) -> bool:
        return super().has(relative) or self.base.has(relative)

    def sub(self, relative: str) -> Folder:
        if not relative:
            return self
        is_own = Folder(self.name, self.root).has("modules.json")
        return (Folder(self.name, self.root) if is_own else self.base).sub(relative)

    @property
    def is_from_hub(self) -> bool:
        return False


def over_base(folder: Folder, **hub_options: Any) -> Folder:
    """Find the base model: in the adapter's own folder, or else where its config says."""
    config = folder.config(CONFIG)
    config.choice("peft_type", "LORA")
    config.only([*READ.split(), *IGNORED.split()])
    # Any other start changes the base model's weights too.
    config.choice("init_lora_weights", None, True, False, "gaussian", "eva", "orthogonal")
    base = folder
    has_weights = folder.has(safetensors.WEIGHTS) or folder.has(safetensors.INDEX)
    if not (folder.has("config.json") and has_weights):
        name = config.get("base_model_name_or_path", str)
        try:
            base = Folder.open(name, revision=config.get("revision", str, None), **hub_options)
        except TinyctError as error:
            raise config.error(f"its base model cannot be opened: {error}") from None
        if base.has(CONFIG):
            raise config.error(f"its base model {name} is an adapter too, which is not supported")
    base.config("config.json").choice("model_type", *FAMILIES, "new")
    return OverBase(folder.name, folder.root, base=base)


def merge(folder: Folder, weights: Weights, family: Family, file: JsonConfig) -> None:
    """Change the base model's `weights`, which are named as its family names them, and its config `file`."""
    if not isinstance(folder, OverBase):
        raise TinyctError(f"{folder.name}: an adapter is supported only at the top of a model's folder")
    config = folder.config(CONFIG)
    path = folder.find(WEIGHTS)
    if path is None:
        refuse_pickle(folder, "adapter_model.bin", WEIGHTS)
    stored = {
        name.removeprefix("base_model.model."): x for name, x in safetensors.read_safetensors(path)[0].items()
    }
    if task := TASKS.get(config.get("task_type", str, "")):
        file.values["architectures"] = [family.name + task]
    is_tied = file.get("tie_word_embeddings", bool, family.defaults.get("tied", True))
    has_output = re.search("LM|PreTraining|Generation", str(file.values.get("architectures")))

    factors = [found for name in stored if (found := FACTOR.fullmatch(name))]
    pairs = [(found, stored.pop(found[0]), stored.pop(_name_of_b(found), None)) for found in factors]
    for name, values in stored.items():  # whole weights, such as a new classifier's
        if "lora_" in name:
            raise config.error(f"its weight {name} is not supported")
        weights |= family.conversion.read({_in_file(name.replace(".base_layer.", "."), family): values})
    for found, a, b in pairs:
        layer, is_embedding = found[1], bool(found[2])
        if b is None or a.ndim != 2 or b.ndim != 2 or len(a) != b.shape[1] or not len(a):
            raise config.error(f"{layer} needs a lora_A and a lora_B of one rank")
        if is_embedding and is_tied and has_output:
            raise config.error(f"{layer} is tied to the output layer, so an adapter cannot be merged into it")
        rank = math.sqrt(len(a)) if config.get("use_rslora", bool, False) else len(a)
        change = b.astype(np.float32) @ a.astype(np.float32) * (_alpha(config, layer) / rank)
        whole = {_in_file(f"{layer}.weight", family): change.T if is_embedding else change}
        for name, part in family.conversion._replace(transposed=NO_MATCH).read(whole).items():
            if name not in weights or weights[name].shape != part.shape:
                raise config.error(f"the base model has no weight {name} of shape {part.shape}")
            weights[name] = weights[name] + part


def _name_of_b(a: re.Match[str]) -> str:
    return f"{a[1]}.lora_{a[2] or ''}B{a[3] or ''}"


def _in_file(name: str, family: Family) -> str:
    """Return the name under which a weight of transformers' class is known in the family's table."""
    name = name.removeprefix(family.prefix).removeprefix(family.older_prefix)
    found = re.fullmatch(r"layers\.(\d+)\.(.+)\.(\w+)", name)
    if (family is NOMIC_BERT or family is GTE) and found and found[2] in PARTS:
        return f"{family.names['blocks.{}.' + PARTS[found[2]]].format(found[1])}.{found[3]}"
    return name


def _alpha(config: JsonConfig, layer: str) -> float:
    """Each key of alpha_pattern is a regular expression for the end of a layer's name."""
    patterns = config.section("alpha_pattern", {})
    for pattern in patterns.values:
        if len(re.findall(r"[*+?{]", pattern)) > 4 or re.search(r"\)[*+{]", pattern):  # it might never end
            raise patterns.error(f"{pattern!r:.60} repeats too much")
        try:
            if re.fullmatch(rf"(.*\.)?({pattern})", layer):
                return patterns.get(pattern, float)
        except re.error as error:
            raise patterns.error(f"{pattern!r:.60} is no regular expression ({error})") from None
    return config.get("lora_alpha", float, 8.0)
