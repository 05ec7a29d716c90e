"""Reads and writes sentence-transformers' folder: a checkpoint, a tokenizer and modules.json.

Folders of any version are read. What is written is the older layout, which every version opens.
"""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_json
from tinyct.io.storage.json_config import JsonConfig
from tinyct.io.storage.safetensors import read_weights
from tinyct.models.checkpoints.config import read_fraction
from tinyct.models.checkpoints.families import WORDS
from tinyct.models.checkpoints.transformers_folder import read_transformer, write_transformer
from tinyct.models.checkpoints.weights import assign_weights, finite_output, write_weights
from tinyct.models.pooling import MODES, Dense, Dropout, Layer, LayerNorm, Normalize, Pooling, activation_name
from tinyct.nn.config import Config
from tinyct.nn.layers import Linear, meta_init
from tinyct.nn.transformer import Transformer
from tinyct.text.tokenizer import Tokenizer

SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
ROLES = "query", "document"
PACKAGE = "sentence_transformers."
MIX = "WeightedLayerPooling"
LAYERS = ["Dense", "Normalize", "LayerNorm", "Dropout"]
LAYER_WIDTHS = range(1, (1 << 24) + 1)
ON_THE_VECTOR = dict.fromkeys(("module_input_name", "module_output_name"), "sentence_embedding")
# By the folder's model_type: what its Transformer does, its output, and the name that it gives that output.
TASKS = {
    "SentenceTransformer": ("feature-extraction", "last_hidden_state", "token_embeddings"),
    "CrossEncoder": ("sequence-classification", "logits", "scores"),
    "LogitScore": ("text-generation", "logits", "causal_logits"),  # a CrossEncoder with that module
}


def read_encoder(folder: Folder, new_encoder: Callable[..., Any]) -> Any:
    """Return a TextEncoder, which `new_encoder` makes from its fields."""
    general = folder.config("config_sentence_transformers.json", {})
    model_type = general.choice(
        "model_type", "SentenceTransformer", "CrossEncoder", default="SentenceTransformer"
    )
    (_, body_folder), *modules = list_modules(folder, model_type)
    transformer, heads, origin = read_transformer(body_folder)
    tokenizer = Tokenizer.from_folder(body_folder)
    config = transformer.config
    if tokenizer.vocab_size > config.vocab_size:
        problem = f"the tokenizer has {tokenizer.vocab_size} tokens, and the model {config.vocab_size}"
        raise TinyctError(f"{folder.name}: {problem}")
    start = tokenizer.id_of(tokenizer.config.roles.get("bos_token", ""))
    if (
        "tinyct_format" not in origin.config
        and config.causal
        and tokenizer.config.template.before[:1] == [start]
    ):
        origin.config["bos_token_id"] = start  # transformers goes by the tokenizer alone

    scoring = modules.pop()[1] if modules and modules[-1][0] == "LogitScore" else None
    settings = _read_transformer_settings(
        body_folder, origin.family.model_type, "LogitScore" if scoring else model_type
    )
    limit = settings.get("max_seq_length", int, tokenizer.model_max_length or config.positions or 512)
    # tinyct saves a pooling module with every model, so it also records whether that was trained.
    is_sentence_encoder = bool(modules) and general.get("tinyct_sentence_encoder", bool, True)
    mix: tuple[float, ...] = (1.0,)
    if modules and modules[0][0] == MIX:
        mix = _read_mix(modules.pop(0)[1], config, origin.config)
    if modules:
        pooling = _read_pooling(modules.pop(0)[1], config.width, mix)
    else:  # as sentence-transformers chooses
        is_causal_lm = config.causal and "ForCausalLM" in str(origin.config.get("architectures"))
        pooling = Pooling(("lasttoken" if is_causal_lm else "mean",))
    fields = read_general(general) | {
        "tokenizer": tokenizer.lowercased() if settings.get("do_lower_case", bool, False) else tokenizer,
        "transformer": transformer,
        "origin": origin,
        "max_seq_length": min(limit, config.longest),
        "pooling": pooling,
        "layers": [read_layer(kind, subfolder) for kind, subfolder in modules],
        "heads": heads,
        "is_sentence_encoder": is_sentence_encoder,
    }
    encoder = new_encoder(**fields)
    if model_type == "CrossEncoder" or "classifier" in heads:
        from tinyct.models.checkpoints.cross_encoder_folder import read_cross_encoder

        read_cross_encoder(encoder, general, scoring)
    return encoder


def read_general(general: JsonConfig) -> dict[str, Any]:
    """Return the fields of a TextEncoder that config_sentence_transformers.json holds."""
    prompts = general.section("prompts", {})
    implied = general.get("tinyct_implied_prompts", list, [])
    truncate_dim = general.get("truncate_dim", int, None)
    if truncate_dim is not None and truncate_dim < 1:
        raise general.error(f"truncate_dim should be at least 1, not {truncate_dim}")
    return {
        "prompts": {name: prompts.get(name, str, "") for name in prompts.values if name not in implied},
        "default_prompt_name": general.choice("default_prompt_name", None, *prompts.values, *ROLES),
        "similarity_fn_name": general.choice("similarity_fn_name", *SIMILARITIES, default="cosine"),
        "truncate_dim": truncate_dim,
        "distilled_from": general.get("tinyct_distilled_from", dict, None),
    }


def list_modules(folder: Folder, model_type: str, first: str = "Transformer") -> list[tuple[str, Folder]]:
    """Return the kind of each module, and its folder."""
    if not folder.has("modules.json"):
        return [(first, folder)]
    file = JsonConfig({"modules": folder.json("modules.json")}, f"{folder.name}/modules.json")
    modules = []
    follows = {"": [first]}  # the kinds that cannot be the last, and what each needs next
    later = ["LogitScore"]
    if model_type == "SentenceTransformer":
        follows |= {"Transformer": ["Pooling", MIX], MIX: ["Pooling"]}
        later = LAYERS
    kind = ""
    for module in file.sections("modules"):
        name = module.get("type", str)
        expected = follows.get(kind, later)
        kind = name.split(".")[-1]
        if not name.startswith(PACKAGE) or kind not in expected:
            allowed = " or ".join(expected) or "nothing"
            raise file.error(f"the module {name} is not supported; {allowed} can stand there")
        modules.append((kind, folder.sub(module.get("path", str, ""))))
    if kind in follows:
        raise file.error(f"a {model_type} needs a {follows[kind][0]} module, and the list ends without one")
    return modules


def _read_transformer_settings(body_folder: Folder, family: str, model_type: str) -> JsonConfig:
    name = "sentence_bert_config.json"
    if not body_folder.has(name):
        name = f"sentence_{family}_config.json"
    file = body_folder.config(name, {})
    task, output, output_name = TASKS[model_type]
    modalities = file.section("modality_config", {})
    if "message" in modalities.values and not (family == "qwen3" and model_type != "SentenceTransformer"):
        raise file.error("the model was saved to use its chat template, which tinyct does not apply")
    modalities.only(["message"], text={"method": "forward", "method_output_name": output})
    known = "max_seq_length", "do_lower_case", "unpad_inputs", "modality_config"
    file.only(known, transformer_task=task, module_output_name=output_name)
    return file


def write_encoder(encoder: Any, directory: Path, dtype: str = "float32") -> None:
    c = encoder.transformer.config
    mix = encoder.pooling.last_layers
    mixing = {"output_hidden_states": True} if len(mix) > 1 else {}
    write_transformer(encoder, directory, dtype, **mixing)
    reads_pairs = getattr(encoder.heads.get("classifier"), "config_entries", {}).get("tinyct_texts") == 2
    # XLNet gives even a lone text two segments, so it is told to read them only for pairs.
    reads_segments = c.type_vocab_size > 1 or (c.relative and reads_pairs)
    encoder.tokenizer.write(directory, encoder.max_seq_length, reads_segments)
    if encoder.origin.family is WORDS:
        from tinyct.io.storage.word2vec import write_vectors

        write_vectors(directory / "vectors.txt", *word_table(encoder.tokenizer, encoder.transformer))
    settings = {"max_seq_length": encoder.max_seq_length, "do_lower_case": False}  # the tokenizer lowercases
    write_json(directory / "sentence_bert_config.json", settings)
    write_general(encoder, directory)
    modules = ModuleList(directory)
    modules.add("Transformer", "")
    if mixing:
        _write_mix(mix, c, modules.add(MIX), "float32" if dtype == "int8" else dtype)
    _write_pooling(encoder.pooling, c.width, modules.add("Pooling"))
    modules.write(encoder.layers, dtype)


def write_general(encoder: Any, directory: Path, **more: Any) -> None:
    general = {key: getattr(encoder, key) for key in ("prompts", "default_prompt_name", "similarity_fn_name")}
    general["tinyct_sentence_encoder"] = encoder.is_sentence_encoder
    # sentence-transformers takes no other prompt for a role than the one of its name.
    implied = {role: encoder.prompt_for(role) for role in ROLES if role not in encoder.prompts}
    implied = {role: prompt for role, prompt in implied.items() if prompt}
    general["prompts"] = encoder.prompts | implied
    optional = {"truncate_dim": encoder.truncate_dim, "tinyct_distilled_from": encoder.distilled_from}
    optional["tinyct_implied_prompts"] = list(implied) or None
    general |= {key: value for key, value in optional.items() if value is not None}
    write_json(directory / "config_sentence_transformers.json", general | more)


class ModuleList:
    """Writes modules.json, and makes a folder for each module."""

    def __init__(self, directory: Path) -> None:
        self.directory = directory
        self.entries: list[dict[str, Any]] = []

    def add(self, kind: str, path: str | None = None) -> Path:
        n = len(self.entries)
        path = f"{n}_{kind}" if path is None else path
        self.entries.append({"idx": n, "name": str(n), "path": path, "type": f"{PACKAGE}models.{kind}"})
        (self.directory / path).mkdir(exist_ok=True)
        return self.directory / path

    def write(self, last_layers: list[Layer], dtype: str) -> None:
        for layer in last_layers:
            _write_layer(layer, self.add(type(layer).__name__), "float32" if dtype == "int8" else dtype)
        write_json(self.directory / "modules.json", self.entries)


def word_table(tokenizer: Tokenizer, transformer: Transformer) -> tuple[list[str], np.ndarray]:
    """Return a model's words, which are its tokens less the special ones, and their vectors."""
    ids = sorted(set(range(tokenizer.vocab_size)) - tokenizer.special_ids)
    return tokenizer.tokens(ids), finite_output(transformer.tokens.weight.data)[ids]


# The modules that follow the Transformer, each in a folder of its own.


def _read_mix(folder: Folder, config: Config, settings: dict[str, Any]) -> tuple[float, ...]:
    if not settings.get("output_hidden_states"):  # sentence-transformers then skips the module
        return (1.0,)
    count = config.layers + 1 - folder.config("config.json").get("layer_start", int, 4)
    weights = read_weights(folder).get("layer_weights", np.empty(0))
    if weights.shape != (count,) or count > config.layers + 1 or not 0 < abs(weights.sum()) < np.inf:
        raise TinyctError(f"{folder.name}: layer_weights should be {count} numbers that do not add up to 0")
    return tuple(weights.tolist())


def _read_pooling(folder: Folder, width: int, mix: tuple[float, ...]) -> Pooling:
    file = folder.config("config.json")
    widths = ["word_embedding_dimension", "embedding_dimension"]
    file.only([*widths, "pooling_mode", "include_prompt", *MODES.values()])
    for key in widths:
        file.choice(key, None, width)
    modes = file.values.get("pooling_mode")
    if not modes:
        modes = [mode for mode, flag in MODES.items() if file.get(flag, bool, False)] or ["mean"]
    modes = tuple(modes) if isinstance(modes, list) else (modes,)
    try:
        return Pooling(modes, file.get("include_prompt", bool, True), mix)
    except TinyctError as error:
        raise file.error(str(error)) from None


def read_layer(kind: str, folder: Folder) -> Layer:
    if kind == "Normalize":
        folder.config("config.json", {}).only([], **ON_THE_VECTOR)
        return Normalize()
    file = folder.config("config.json")
    if kind == "Dropout":
        file.only(["dropout"])
        return Dropout(read_fraction(file, "dropout", 0.2))
    if kind == "LayerNorm":
        file.only(["dimension"])
        width = file.count("dimension", allowed=LAYER_WIDTHS)
        return assign_weights(LayerNorm(width), read_weights(folder), folder.name)
    file.only(["in_features", "out_features", "bias", "activation_function"], **ON_THE_VECTOR)
    function = file.get("activation_function", str, "torch.nn.Tanh")
    activation = activation_name(function, f"{file.where}: activation_function")
    inputs = file.count("in_features", allowed=LAYER_WIDTHS)
    outputs = file.count("out_features", allowed=LAYER_WIDTHS)
    linear = Linear(inputs, outputs, file.get("bias", bool, True), meta_init)
    return assign_weights(Dense(linear, activation), read_weights(folder), folder.name)


def _write_mix(mix: tuple[float, ...], c: Config, directory: Path, dtype: str) -> None:
    span = {"layer_start": c.layers + 1 - len(mix), "num_hidden_layers": c.layers}
    write_json(directory / "config.json", {"word_embedding_dimension": c.width, **span})
    write_weights({"layer_weights": np.array(mix)}, directory, dtype)


def _write_pooling(pooling: Pooling, width: int, directory: Path) -> None:
    config: dict[str, Any] = {"word_embedding_dimension": width}
    if list(pooling.modes) == [mode for mode in MODES if mode in pooling.modes]:
        config |= {flag: mode in pooling.modes for mode, flag in MODES.items()}
    else:  # flags cannot express an order
        config["pooling_mode"] = pooling.modes
    if not pooling.include_prompt:
        config["include_prompt"] = False
    write_json(directory / "config.json", config)


def _write_layer(layer: Layer, directory: Path, dtype: str) -> None:
    if isinstance(layer, Dense):
        outputs, inputs = layer.linear.weight.shape
        torch_module = "linear" if layer.activation == "Identity" else "activation"
        config = {
            "in_features": inputs,
            "out_features": outputs,
            "bias": layer.linear.bias is not None,
            "activation_function": f"torch.nn.modules.{torch_module}.{layer.activation}",
        }
        write_json(directory / "config.json", config)
    elif isinstance(layer, LayerNorm):
        write_json(directory / "config.json", {"dimension": len(layer.norm.weight)})
    elif isinstance(layer, Dropout):
        write_json(directory / "config.json", {"dropout": layer.rate})
    if weights := layer.state_dict():
        write_weights(weights, directory, dtype)
