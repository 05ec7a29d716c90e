"""An encoder to and from sentence-transformers' folder: a checkpoint, a tokenizer and modules.json.

Folders of any version are read. What is written is the older layout, which every version opens.
"""

from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tinyct.backend import to_host
from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, write_json
from tinyct.io.safetensors import read_weights
from tinyct.io.section import Section
from tinyct.io.word_vectors import write_vectors
from tinyct.models.checkpoint import adopt, read_transformer, write_transformer, write_weights
from tinyct.models.families import WORDS, Origin
from tinyct.models.pooling import DENSE_ACTIVATIONS, MODES, Dense, Normalize, Pooling
from tinyct.nn.config import Config
from tinyct.nn.layers import Linear, blank
from tinyct.nn.transformer import Transformer
from tinyct.text.tokenizer import Tokenizer

SIMILARITIES = ("cosine", "dot", "euclidean", "manhattan")
MIX = "WeightedLayerPooling"
TEXT_ONLY = {"text": {"method": "forward", "method_output_name": "last_hidden_state"}}
ON_THE_VECTOR = dict.fromkeys(("module_input_name", "module_output_name"), "sentence_embedding")


class Parts(NamedTuple):
    """All that such a folder holds. They are the fields of a TextEncoder."""

    tokenizer: Tokenizer
    transformer: Transformer
    origin: Origin
    max_seq_length: int
    pooling: Pooling
    layers: list[Dense | Normalize]
    heads: dict[str, Any]
    prompts: dict[str, str]
    default_prompt_name: str | None
    similarity_fn_name: str


def read_parts(folder: Folder) -> Parts:
    """A plain transformers folder gets mean pooling."""
    (_, home), *modules = _list_modules(folder)
    transformer, heads, origin = read_transformer(home)
    tokenizer = Tokenizer.from_folder(home)
    config = transformer.config
    if tokenizer.vocab_size > config.vocab_size:
        problem = f"the tokenizer has {tokenizer.vocab_size} tokens, and the model {config.vocab_size}"
        raise TinyctError(f"{folder.name}: {problem}")

    names = (f"sentence_{name}_config.json" for name in ("bert", origin.family.model_type))
    reading = _file(home, next((name for name in names if home.has(name)), "sentence_bert_config.json"), {})
    reading.only(
        ["max_seq_length", "do_lower_case", "unpad_inputs"],
        transformer_task="feature-extraction",
        modality_config=TEXT_ONLY,
        module_output_name="token_embeddings",
    )
    limit = reading.get("max_seq_length", int, tokenizer.model_max_length or config.positions or 512)
    mix: tuple[float, ...] = (1.0,)
    if modules and modules[0][0] == MIX:
        mix = _read_mix(modules.pop(0)[1], config, origin.config)
    general = _file(folder, "config_sentence_transformers.json", {})
    general.choice("model_type", None, "SentenceTransformer")
    general.choice("truncate_dim", None)
    prompts = general.section("prompts", {})
    return Parts(
        tokenizer=tokenizer.lowercased() if reading.get("do_lower_case", bool, False) else tokenizer,
        transformer=transformer,
        origin=origin,
        max_seq_length=min(limit, config.longest),
        pooling=_read_pooling(modules[0][1], config.width, mix) if modules else Pooling(),
        layers=[_read_layer(kind, place) for kind, place in modules[1:]],
        heads=heads,
        prompts={name: prompts.get(name, str, "") for name in prompts.values},
        default_prompt_name=general.choice("default_prompt_name", None, *prompts.values),
        similarity_fn_name=general.choice("similarity_fn_name", *SIMILARITIES, default="cosine"),
    )


def _file(folder: Folder, name: str, *default: Any) -> Section:
    return Section(folder.json(name, *default), f"{folder.name}/{name}")


def _list_modules(folder: Folder) -> list[tuple[str, Folder]]:
    if not folder.has("modules.json"):
        return [("Transformer", folder)]
    file = Section({"modules": folder.json("modules.json")}, f"{folder.name}/modules.json")
    modules = []
    follows = {"": ["Transformer"], "Transformer": ["Pooling", MIX], MIX: ["Pooling"]}
    kind = ""
    for module in file.sections("modules"):
        name = module.get("type", str)
        expected = follows.get(kind, ["Dense", "Normalize"])
        kind = name.split(".")[-1]
        if not name.startswith("sentence_transformers.") or kind not in expected:
            raise file.error(f"the module {name} is not supported; {' or '.join(expected)} can stand there")
        modules.append((kind, folder.sub(module.get("path", str, ""))))
    if kind in follows:
        raise file.error("a sentence encoder needs a Transformer and then a Pooling module")
    return modules


def _read_mix(folder: Folder, config: Config, settings: dict[str, Any]) -> tuple[float, ...]:
    if not settings.get("output_hidden_states"):  # sentence-transformers then passes the module by
        return (1.0,)
    count = config.layers + 1 - _file(folder, "config.json").get("layer_start", int, 4)
    weights = read_weights(folder).get("layer_weights", np.empty(0))
    if weights.shape != (count,) or count > config.layers + 1 or not 0 < abs(weights.sum()) < np.inf:
        raise TinyctError(f"{folder.name}: layer_weights should be {count} numbers that do not add up to 0")
    return tuple(weights.tolist())


def _read_pooling(folder: Folder, width: int, mix: tuple[float, ...]) -> Pooling:
    file = _file(folder, "config.json")
    widths = ["word_embedding_dimension", "embedding_dimension"]
    file.only([*widths, "pooling_mode", "include_prompt", *MODES.values()])
    for key in widths:
        file.choice(key, None, width)
    modes = file.values.get("pooling_mode") or [
        mode for mode, flag in MODES.items() if file.get(flag, bool, False)
    ]
    try:
        modes = tuple(modes or ["mean"]) if isinstance(modes, list) else (modes,)
        return Pooling(modes, file.get("include_prompt", bool, True), mix)
    except TinyctError as error:
        raise file.error(str(error)) from None


def _read_layer(kind: str, folder: Folder) -> Dense | Normalize:
    if kind == "Normalize":
        _file(folder, "config.json", {}).only([], **ON_THE_VECTOR)
        return Normalize()
    file = _file(folder, "config.json")
    file.only(["in_features", "out_features", "bias", "activation_function"], **ON_THE_VECTOR)
    function = file.get("activation_function", str, "torch.nn.Tanh")
    activation = function.split(".")[-1]
    if not function.startswith("torch.nn.") or activation not in DENSE_ACTIVATIONS:
        raise file.error(f"activation_function {function!r} is not supported")
    sizes = file.get("in_features", int), file.get("out_features", int)
    if not all(0 < size <= 1 << 24 for size in sizes):
        raise file.error(f"the sizes {sizes} are out of range")
    dense = Dense(Linear(*sizes, file.get("bias", bool, True), blank), activation)
    adopt(dense, read_weights(folder), folder.name)
    return dense


def write_parts(parts: Parts, directory: Path, dtype: str = "float32") -> None:
    c = parts.transformer.config
    mix = parts.pooling.last_layers
    mixing = {"output_hidden_states": True} if len(mix) > 1 else {}
    write_transformer(parts.transformer, parts.heads, parts.origin, directory, dtype, **mixing)
    parts.tokenizer.write(directory, parts.max_seq_length)
    if parts.origin.family is WORDS:
        write_vectors(directory / "vectors.txt", *word_table(parts.tokenizer, parts.transformer))
    reading = {"max_seq_length": parts.max_seq_length, "do_lower_case": False}  # the tokenizer sees to case
    write_json(directory / "sentence_bert_config.json", reading)
    general = {key: getattr(parts, key) for key in ("prompts", "default_prompt_name", "similarity_fn_name")}
    write_json(directory / "config_sentence_transformers.json", general)

    modules = [_module_entry(0, "Transformer", "")]

    def add(kind: str) -> Path:
        path = f"{len(modules)}_{kind}"
        modules.append(_module_entry(len(modules), kind, path))
        (directory / path).mkdir(exist_ok=True)
        return directory / path

    if mixing:
        place = add(MIX)
        span = {"layer_start": c.layers + 1 - len(mix), "num_hidden_layers": c.layers}
        write_json(place / "config.json", {"word_embedding_dimension": c.width, **span})
        write_weights({"layer_weights": np.array(mix)}, place, dtype)
    write_json(add("Pooling") / "config.json", _pooling_config(parts.pooling, c.width))
    for layer in parts.layers:
        place = add(type(layer).__name__)
        if isinstance(layer, Dense):
            write_json(place / "config.json", _dense_config(layer))
            write_weights(layer.state_dict(), place, dtype)
    write_json(directory / "modules.json", modules)


def word_table(tokenizer: Tokenizer, transformer: Transformer) -> tuple[list[str], np.ndarray]:
    """A model's words, which are its tokens less the special ones, and their vectors."""
    ids = sorted(set(range(tokenizer.vocab_size)) - tokenizer.special_ids)
    return tokenizer.tokens(ids), to_host(transformer.tokens.weight.data)[ids]


def _module_entry(n: int, kind: str, path: str) -> dict[str, Any]:
    return {"idx": n, "name": str(n), "path": path, "type": f"sentence_transformers.models.{kind}"}


def _pooling_config(pooling: Pooling, width: int) -> dict[str, Any]:
    config: dict[str, Any] = {"word_embedding_dimension": width}
    if list(pooling.modes) == [mode for mode in MODES if mode in pooling.modes]:
        config |= {flag: mode in pooling.modes for mode, flag in MODES.items()}
    else:  # flags cannot state an order
        config["pooling_mode"] = pooling.modes
    return config if pooling.include_prompt else config | {"include_prompt": False}


def _dense_config(dense: Dense) -> dict[str, Any]:
    out_features, in_features = dense.linear.weight.shape
    home = "linear" if dense.activation == "Identity" else "activation"
    return {
        "in_features": in_features,
        "out_features": out_features,
        "bias": dense.linear.bias is not None,
        "activation_function": f"torch.nn.modules.{home}.{dense.activation}",
    }
