"""Reads and writes a static model: sentence-transformers' StaticEmbedding, and model2vec's folder.

The two have the same files, and the table's name tells them apart. Each follows its own library:

    "embedding.weight"  sentence-transformers  counts the unknown token; truncates as tokenizer.json says
    "embeddings"        model2vec              drops the unknown token; truncates as config.json says
"""

import dataclasses
import json
from pathlib import Path
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.backend import to_host
from tinyct.errors import TinyctError
from tinyct.io.folder import REQUIRED, Folder, write_json
from tinyct.io.storage.safetensors import read_weights
from tinyct.models.checkpoints import sentence_transformers_folder as modules_folder
from tinyct.models.checkpoints.config import NEWEST_FORMAT
from tinyct.models.checkpoints.families import STATIC, WORDS, SourceCheckpoint
from tinyct.models.checkpoints.weights import Weights, assign_weights, write_weights
from tinyct.models.heads import VectorClassifier
from tinyct.models.pooling import Normalize
from tinyct.models.static.tokenizer import NO_TOKEN, StaticTokenizer
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.layers import meta_init
from tinyct.nn.transformer import Transformer
from tinyct.text.tokenizer.load import read_config
from tinyct.text.tokenizer.presets import GENERIC_CLASSES

FAMILY = dataclasses.replace(WORDS, model_type="tinyct-static", name="Static", kind=STATIC)
UNLIMITED = 1 << 24  # tokens
LENGTHS = range(1, UNLIMITED + 1)
CLASSIFIER = "vector_classifier"  # the one head that a static model can have, and the name of its folder


class TokenTable(Transformer):
    """A Transformer with no layers, in which a text without tokens has the vector zero."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        super().__init__(Config(shape[0], width=shape[1], **FAMILY.defaults), meta_init)

    def embed(self, batch: Batch, dtype: Any = None, inputs: Tensor | None = None) -> Tensor:
        is_token = batch.ids != NO_TOKEN
        x = self.tokens(np.where(is_token, batch.ids, 0))
        return x if is_token.all() else x * is_token[:, None]


def fields_for(tokenizer: StaticTokenizer, table: Any, source: str) -> dict[str, Any]:
    """Return the fields of a StaticEncoder that has this table, (tokens, width), and nothing more."""
    if table.ndim != 2 or len(table) < tokenizer.vocab_size or not table.size:
        raise TinyctError(
            f"{source}: a table of shape {table.shape} cannot serve {tokenizer.vocab_size} tokens"
        )
    body = assign_weights(TokenTable(table.shape), {"tokens.weight": table}, source)
    origin = SourceCheckpoint(FAMILY, {}, {})
    return {"tokenizer": tokenizer, "transformer": body, "origin": origin, "max_seq_length": UNLIMITED}


class _TokenizerFile(Folder):
    """Both libraries read tokenizer.json alone, whatever the files beside it say."""

    def find(self, relative: str) -> Path | None:
        return super().find(relative) if relative == "tokenizer.json" else None

    def has(self, relative: str) -> bool:
        return self.find(relative) is not None

    def json(self, relative: str, default: Any = REQUIRED) -> Any:
        if relative == "tokenizer_config.json":
            return {"tokenizer_class": GENERIC_CLASSES[0]}
        return super().json(relative, default)


def read_static(folder: Folder) -> dict[str, Any]:
    """Return the fields of a StaticEncoder."""
    general = folder.config("config_sentence_transformers.json", {})
    general.check_format(NEWEST_FORMAT)
    general.choice("model_type", None, "SentenceTransformer")
    (_, home), *later = modules_folder.list_modules(folder, "SentenceTransformer", first="StaticEmbedding")
    layers = [modules_folder.read_layer(kind, subfolder) for kind, subfolder in later]
    weights = read_weights(home)
    if general.get("tinyct_int8", bool, False):
        from tinyct.models.checkpoints.int8 import with_int8_arrays

        weights = with_int8_arrays(weights, home.name)
    tokenizer_config = read_config(_TokenizerFile(home.name, home.root, home.prefix))

    if weights.keys() == {"embedding.weight"}:
        table = weights["embedding.weight"]
        tokenizer = StaticTokenizer(tokenizer_config)
        truncation = home.config("tokenizer.json").section("truncation", {})
        limit = truncation.count("max_length", allowed=LENGTHS) if truncation.values else None
    else:
        table = _model2vec_table(weights, home.name)
        config = home.config("config.json", {})
        limit = None
        if config.values.get("max_length", 512) is not None:
            limit = config.count("max_length", 512, allowed=LENGTHS)
        if config.get("normalize", bool, False) and not layers:
            layers = [Normalize()]
        tokenizer_config = dataclasses.replace(tokenizer_config, truncation_side="right")
        tokenizer = StaticTokenizer(tokenizer_config, drops_unknown=True)
        tokenizer.max_chars = limit and limit * _median_token_length(tokenizer)

    fields = fields_for(tokenizer, table, home.name) | modules_folder.read_general(general)
    fields |= {"layers": layers, "max_seq_length": limit or UNLIMITED}
    if general.values.get("tinyct_classifier") is not None:
        options = general.section("tinyct_classifier")
        labels = [str(label) for label in options.get("labels", list)]
        head = VectorClassifier(fields["transformer"].config, meta_init, labels, options.get("width", int))
        fields["heads"] = {
            CLASSIFIER: assign_weights(head, read_weights(folder.sub(CLASSIFIER)), folder.name)
        }
    return fields


def _model2vec_table(weights: Weights, source: str) -> Any:
    """Return a row for each token. `mapping` lets tokens share a row, and `weights` scales each token's."""
    if "embeddings" not in weights or weights.keys() - {"embeddings", "mapping", "weights"}:
        raise TinyctError(f"{source}: a static model has one table, and this has {', '.join(weights)[:200]}")
    table = weights["embeddings"]
    if table.dtype.kind == "i":  # model2vec's int8 keeps no scale
        table = table.astype(np.float32)
    if (mapping := weights.get("mapping")) is not None:
        is_valid = mapping.dtype.kind in "iu" and mapping.ndim == 1 and mapping.size
        if not is_valid or mapping.min() < 0 or mapping.max() >= len(table):
            raise TinyctError(f"{source}: mapping should give each token one of the {len(table)} rows")
        table = table[mapping]
    if (scales := weights.get("weights")) is not None:
        if scales.shape != table.shape[:1] or table.ndim != 2:
            raise TinyctError(f"{source}: weights should have one number for each of the {len(table)} tokens")
        table = table.astype(np.float32) * scales.astype(np.float32)[:, None]
    return table


def _median_token_length(tokenizer: StaticTokenizer) -> int:
    """model2vec cuts a text to its limit of tokens times this many characters, before it tokenizes."""
    return int(np.median([len(token) for token in tokenizer.vocabulary]))


def write_static(encoder: Any, directory: Path, dtype: str) -> None:
    tokenizer = encoder.tokenizer
    limit = encoder.max_seq_length if encoder.max_seq_length < UNLIMITED else None
    is_plain = all(isinstance(layer, Normalize) for layer in encoder.layers)
    model2vec = {"max_length": limit, "normalize": is_plain and bool(encoder.layers)}  # what it looks for
    # model2vec would pass over a dense layer in silence. It does not look in this folder, and so refuses.
    modules = modules_folder.ModuleList(directory)
    home = modules.add("StaticEmbedding", "" if is_plain else "0_Table")

    name = "embeddings" if tokenizer.drops_unknown else "embedding.weight"
    weights = {name: to_host(encoder.transformer.tokens.weight.data)}
    write_weights(weights, home, dtype, rotates=False)
    if tokenizer.drops_unknown:
        write_json(home / "config.json", model2vec)
    tokenizer.write(home)
    if limit is not None:
        steps = json.loads((home / "tokenizer.json").read_bytes())
        side = "Left" if tokenizer.keep([0, 1], 1) == [1] else "Right"
        steps["truncation"] = {
            "direction": side,
            "max_length": limit,
            "strategy": "LongestFirst",
            "stride": 0,
        }
        write_json(home / "tokenizer.json", steps)
    modules.write(encoder.layers, dtype)

    entries = model2vec | {"tinyct_format": NEWEST_FORMAT, "tinyct_int8": dtype == "int8"}
    if head := encoder.heads.get(CLASSIFIER):
        entries["tinyct_classifier"] = head.options
        (directory / CLASSIFIER).mkdir()
        write_weights(head.state_dict(), directory / CLASSIFIER, "float32")
    modules_folder.write_general(encoder, directory, **entries)
