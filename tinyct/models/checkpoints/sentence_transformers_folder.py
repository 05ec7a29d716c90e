"""An encoder to and from sentence-transformers' folder: a checkpoint, a tokenizer and modules.json.

Folders of any version are read. What is written is the older layout, which every version opens.
"""

from pathlib import Path
from typing import Any

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_json
from tinyct.io.storage.json_config import JsonConfig
from tinyct.models.checkpoints import sentence_transformers_modules
from tinyct.models.checkpoints.families import WORDS
from tinyct.models.checkpoints.transformers_folder import read_transformer, write_transformer
from tinyct.models.checkpoints.weights import finite_output
from tinyct.models.pooling import Pooling
from tinyct.nn.transformer import Transformer
from tinyct.text.tokenizer import Tokenizer

SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
MIX = "WeightedLayerPooling"
# By the folder's model_type: what its Transformer does, its output, and the name that it gives that output.
TASKS = {
    "SentenceTransformer": ("feature-extraction", "last_hidden_state", "token_embeddings"),
    "CrossEncoder": ("sequence-classification", "logits", "scores"),
}


def read_encoder(folder: Folder) -> dict[str, Any]:
    """Give the fields of a TextEncoder. A folder that states no pooling gets the default one."""
    general = folder.config("config_sentence_transformers.json", {})
    model_type = general.choice("model_type", *TASKS, default="SentenceTransformer")
    (_, home), *modules = _list_modules(folder, model_type)
    transformer, heads, origin = read_transformer(home)
    tokenizer = Tokenizer.from_folder(home)
    config = transformer.config
    if tokenizer.vocab_size > config.vocab_size:
        problem = f"the tokenizer has {tokenizer.vocab_size} tokens, and the model {config.vocab_size}"
        raise TinyctError(f"{folder.name}: {problem}")
    if model_type == "CrossEncoder":
        _read_cross_encoder(general, heads)

    reading = _read_transformer_settings(home, origin.family.model_type, model_type)
    limit = reading.get("max_seq_length", int, tokenizer.model_max_length or config.positions or 512)
    # tinyct saves a pooling module with every model, so it also states whether that was trained.
    is_sentence_encoder = bool(modules) and general.get("tinyct_sentence_encoder", bool, True)
    mix: tuple[float, ...] = (1.0,)
    if modules and modules[0][0] == MIX:
        mix = sentence_transformers_modules.read_mix(modules.pop(0)[1], config, origin.config)
    if modules:
        pooling = sentence_transformers_modules.read_pooling(modules.pop(0)[1], config.width, mix)
    else:  # as sentence-transformers chooses
        is_causal_lm = config.causal and "ForCausalLM" in str(origin.config.get("architectures"))
        pooling = Pooling(("lasttoken" if is_causal_lm else "mean",))
    prompts = general.section("prompts", {})
    truncate_dim = general.get("truncate_dim", int, None)
    if truncate_dim is not None and truncate_dim < 1:
        raise general.error(f"truncate_dim should be at least 1, not {truncate_dim}")
    return dict(  # noqa: C408
        tokenizer=tokenizer.lowercased() if reading.get("do_lower_case", bool, False) else tokenizer,
        transformer=transformer,
        origin=origin,
        max_seq_length=min(limit, config.longest),
        pooling=pooling,
        layers=[sentence_transformers_modules.read_layer(kind, place) for kind, place in modules],
        heads=heads,
        prompts={name: prompts.get(name, str, "") for name in prompts.values},
        default_prompt_name=general.choice("default_prompt_name", None, *prompts.values),
        similarity_fn_name=general.choice("similarity_fn_name", *SIMILARITIES, default="cosine"),
        truncate_dim=truncate_dim,
        is_sentence_encoder=is_sentence_encoder,
    )


def _list_modules(folder: Folder, model_type: str) -> list[tuple[str, Folder]]:
    """The kind of each module, and its folder."""
    if not folder.has("modules.json"):
        return [("Transformer", folder)]
    file = JsonConfig({"modules": folder.json("modules.json")}, f"{folder.name}/modules.json")
    modules = []
    follows = {"": ["Transformer"]}  # the kinds that cannot be the last, and what each needs next
    later = []
    if model_type == "SentenceTransformer":
        follows |= {"Transformer": ["Pooling", MIX], MIX: ["Pooling"]}
        later = sentence_transformers_modules.LAYERS
    kind = ""
    for module in file.sections("modules"):
        name = module.get("type", str)
        expected = follows.get(kind, later)
        kind = name.split(".")[-1]
        if not name.startswith("sentence_transformers.") or kind not in expected:
            allowed = " or ".join(expected) or "nothing"
            raise file.error(f"the module {name} is not supported; {allowed} can stand there")
        modules.append((kind, folder.sub(module.get("path", str, ""))))
    if kind in follows:
        raise file.error(f"a {model_type} needs a {follows[kind][0]} module, and the list ends without one")
    return modules


def _read_transformer_settings(home: Folder, family: str, model_type: str) -> JsonConfig:
    name = "sentence_bert_config.json"
    if not home.has(name):
        name = f"sentence_{family}_config.json"
    file = home.config(name, {})
    task, output, output_name = TASKS[model_type]
    file.only(
        ["max_seq_length", "do_lower_case", "unpad_inputs"],
        transformer_task=task,
        modality_config={"text": {"method": "forward", "method_output_name": output}},
        module_output_name=output_name,
    )
    return file


def _read_cross_encoder(general: JsonConfig, heads: dict[str, Any]) -> None:
    """An activation that is stated here overrules that of config.json."""
    if "classifier" not in heads:
        raise general.error("a CrossEncoder needs a model for sequence classification")
    general.choice("default_prompt_name", None)  # a classifier reads its texts as they are
    activation = general.get("activation_fn", str, None)
    if activation is not None:
        heads["classifier"].config_entries["sentence_transformers"] = {"activation_fn": activation}


def write_encoder(encoder: Any, directory: Path, dtype: str = "float32") -> None:
    c = encoder.transformer.config
    mix = encoder.pooling.last_layers
    mixing = {"output_hidden_states": True} if len(mix) > 1 else {}
    write_transformer(encoder.transformer, encoder.heads, encoder.origin, directory, dtype, **mixing)
    encoder.tokenizer.write(directory, encoder.max_seq_length)
    if encoder.origin.family is WORDS:
        from tinyct.io.storage.word2vec import write_vectors

        write_vectors(directory / "vectors.txt", *word_table(encoder.tokenizer, encoder.transformer))
    reading = {"max_seq_length": encoder.max_seq_length, "do_lower_case": False}  # the tokenizer sees to case
    write_json(directory / "sentence_bert_config.json", reading)
    general = {key: getattr(encoder, key) for key in ("prompts", "default_prompt_name", "similarity_fn_name")}
    general["tinyct_sentence_encoder"] = encoder.is_sentence_encoder
    if encoder.truncate_dim is not None:
        general["truncate_dim"] = encoder.truncate_dim
    write_json(directory / "config_sentence_transformers.json", general)

    modules = [_module_entry(0, "Transformer", "")]

    def add(kind: str) -> Path:
        path = f"{len(modules)}_{kind}"
        modules.append(_module_entry(len(modules), kind, path))
        (directory / path).mkdir(exist_ok=True)
        return directory / path

    if mixing:
        sentence_transformers_modules.write_mix(mix, c, add(MIX), dtype)
    sentence_transformers_modules.write_pooling(encoder.pooling, c.width, add("Pooling"))
    for layer in encoder.layers:
        sentence_transformers_modules.write_layer(layer, add(type(layer).__name__), dtype)
    write_json(directory / "modules.json", modules)


def word_table(tokenizer: Tokenizer, transformer: Transformer) -> tuple[list[str], np.ndarray]:
    """A model's words, which are its tokens less the special ones, and their vectors."""
    ids = sorted(set(range(tokenizer.vocab_size)) - tokenizer.special_ids)
    return tokenizer.tokens(ids), finite_output(transformer.tokens.weight.data)[ids]


def _module_entry(n: int, kind: str, path: str) -> dict[str, Any]:
    return {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}
