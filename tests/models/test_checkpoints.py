"""Model folders as others write them, whole and damaged."""

import json

import numpy as np
import pytest

from helpers import TEXTS, assert_same_weights, tiny_encoder
from tinyct import Encoder, TinyctError
from tinyct.io.safetensors import read_safetensors, write_safetensors
from tinyct.models.families import BERT, DISTILBERT
from tinyct.models.pooling import Dense, Normalize, Pooling
from tinyct.nn import Linear, normal

WORDS = "embeddings.word_embeddings.weight"


@pytest.fixture
def saved(tmp_path):
    encoder = tiny_encoder()
    encoder.layers = [Dense(Linear(64, 5, init=normal(0))), Normalize()]
    encoder.save(tmp_path)
    return encoder


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def edit_weights(folder, change):
    write_safetensors(folder / "model.safetensors", change(read_safetensors(folder / "model.safetensors")[0]))


@pytest.mark.parametrize("family", [BERT, DISTILBERT])
@pytest.mark.parametrize("modes", [("cls",), ("max", "mean"), ("lasttoken", "weightedmean", "cls")])
def test_all_that_shapes_a_vector_survives_saving(tmp_path, family, modes):
    encoder = tiny_encoder(family=family, activation="gelu_tanh")
    encoder.pooling, encoder.max_seq_length = Pooling(modes, include_prompt=False), 30
    encoder.layers = [Normalize(), Dense(Linear(64 * len(modes), 5, bias=False), "Identity")]
    encoder.prompts, encoder.default_prompt_name, encoder.similarity_fn_name = {"q": "a "}, "q", "dot"
    encoder.save(tmp_path)
    loaded = Encoder.load(tmp_path)
    np.testing.assert_array_equal(loaded.encode(TEXTS), encoder.encode(TEXTS))
    assert loaded.transformer.config == encoder.transformer.config
    assert (loaded.max_seq_length, loaded.similarity_fn_name) == (30, "dot")


def test_float16_halves_the_file_and_refuses_to_overflow(saved, tmp_path):
    saved.save(tmp_path / "half", dtype="float16")
    assert (tmp_path / "half/model.safetensors").stat().st_size < 0.52 * (
        tmp_path / "model.safetensors"
    ).stat().st_size
    np.testing.assert_allclose(Encoder.load(tmp_path / "half").encode(TEXTS), saved.encode(TEXTS), atol=5e-3)
    saved.transformer.norm.bias.data[0] = 1e6
    with pytest.raises(TinyctError, match="LayerNorm.bias is not finite in float16"):
        saved.save(tmp_path / "half", dtype="float16")
    assert Encoder.load(tmp_path / "half").transformer.norm.bias.data[0] < 1


def renamed(name):
    return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")


@pytest.mark.parametrize(
    "change",
    [
        lambda w: {renamed(name): x for name, x in w.items()},
        lambda w: {"cls.predictions.decoder.weight" if name == WORDS else name: x for name, x in w.items()},
        lambda w: w | {"classifier.weight": np.ones(3), "embeddings.position_ids": np.arange(40)},
    ],
    ids=["prefix and old names", "other name of a tied pair", "a head and a buffer"],
)
def test_other_spellings_of_the_weights_load(saved, tmp_path, change):
    edit_weights(tmp_path, change)
    assert_same_weights(Encoder.load(tmp_path), saved)


def test_the_pooler_is_kept(saved, tmp_path):
    edit_weights(tmp_path, lambda w: w | {"bert.pooler.dense.bias": np.arange(64, dtype=np.float32)})
    Encoder.load(tmp_path).save(tmp_path / "again")
    assert read_safetensors(tmp_path / "again/model.safetensors")[0]["pooler.dense.bias"][63] == 63


def test_a_plain_checkpoint_gets_mean_pooling(saved, tmp_path):
    (tmp_path / "modules.json").unlink()
    saved.layers = []
    np.testing.assert_array_equal(Encoder.load(tmp_path).encode(TEXTS), saved.encode(TEXTS))


def test_the_newer_layout_loads(saved, tmp_path):
    modules = (tmp_path / "modules.json").read_text()
    (tmp_path / "modules.json").write_text(modules.replace(".models.", ".base.modules.some_file."))
    (tmp_path / "1_Pooling/config.json").write_text('{"embedding_dimension": 64, "pooling_mode": "max"}')
    (tmp_path / "sentence_bert_config.json").write_text('{"transformer_task": "feature-extraction"}')
    edit(tmp_path / "tokenizer_config.json", model_max_length=21)
    loaded = Encoder.load(tmp_path)
    assert (loaded.pooling.modes, loaded.max_seq_length, len(loaded.layers)) == (("max",), 21, 2)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda w: {name: x for name, x in w.items() if name != WORDS}, f"{WORDS} is missing"),
        (lambda w: w | {WORDS: w[WORDS][:-1]}, f"{WORDS} has shape"),
        (lambda w: w | {WORDS: w[WORDS].astype(np.int8)}, f"{WORDS} is int8"),
        (
            lambda w: w | {"encoder.layer.2.output.dense.bias": w[WORDS]},
            "layer.2.output.dense.bias has no place",
        ),
    ],
)
def test_a_wrong_weight_is_named(saved, tmp_path, change, cause):
    edit_weights(tmp_path, change)
    with pytest.raises(TinyctError, match=cause):
        Encoder.load(tmp_path)


@pytest.mark.parametrize(
    ("file", "key", "value"),
    [
        ("config.json", "model_type", "llama"),
        ("config.json", "model_type", ["bert"]),
        ("config.json", "position_embedding_type", "relative_key"),
        ("config.json", "hidden_act", "swish"),
        ("config.json", "hidden_size", "64"),
        ("config.json", "num_hidden_layers", 10**9),
        ("config.json", "hidden_dropout_prob", 1),
        ("config.json", "auto_map", {"AutoModel": "code.Model"}),
        ("config.json", "tinyct_format", 3),
        ("1_Pooling/config.json", "pooling_mode", "median"),
        ("1_Pooling/config.json", "word_embedding_dimension", 63),
        ("2_Dense/config.json", "activation_function", "os.system"),
        ("2_Dense/config.json", "use_residual", True),
        ("sentence_bert_config.json", "transformer_task", "fill-mask"),
        ("sentence_bert_config.json", "query_length", 8),
        ("config_sentence_transformers.json", "default_prompt_name", "absent"),
        ("config_sentence_transformers.json", "model_type", "SparseEncoder"),
    ],
)
def test_a_setting_that_is_not_supported_is_named(saved, tmp_path, file, key, value):
    edit(tmp_path / file, **{key: value})
    with pytest.raises(TinyctError, match=f"{file}: .*({key}|{value})"):
        Encoder.load(tmp_path)


def test_a_module_that_is_not_supported_is_named(saved, tmp_path):
    (tmp_path / "modules.json").write_text(
        (tmp_path / "modules.json").read_text().replace("s.Normalize", "s.LSTM")
    )
    with pytest.raises(TinyctError, match="models.LSTM is not supported"):
        Encoder.load(tmp_path)


def test_a_pickle_is_never_opened(saved, tmp_path):
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(TinyctError, match="pytorch_model.bin.*safetensors"):
        Encoder.load(tmp_path)
