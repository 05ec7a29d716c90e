"""Model folders as others write them, whole and damaged."""

import json

import numpy as np
import pytest

import tinyct
from helpers import ROWS, TEXTS, assert_same_weights, data_for, tiny_encoder
from tinyct import Encoder, Tensor, TinyctError, TinyctWarning, tasks
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.models.checkpoints.families import ALBERT, BERT, DISTILBERT, MPNET, XLNET
from tinyct.models.pooling import Dense, Dropout, LayerNorm, Normalize, Pooling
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
        ("config.json", "model_type", "mamba"),
        ("config.json", "model_type", ["bert"]),
        ("config.json", "position_embedding_type", "relative_key"),
        ("config.json", "hidden_act", "mish"),
        ("config.json", "hidden_size", "64"),
        ("config.json", "num_hidden_layers", 10**9),
        ("config.json", "hidden_dropout_prob", 1),
        ("config.json", "auto_map", {"AutoModel": "code.Model"}),
        ("config.json", "tinyct_format", 4),
        ("config.json", "is_causal", True),
        ("config.json", "classifier_dropout", 1.5),
        ("config_sentence_transformers.json", "truncate_dim", 0),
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


@pytest.mark.parametrize("kind", ["LSTM", "Router"])
def test_a_module_that_is_not_supported_is_named(saved, tmp_path, kind):
    (tmp_path / "modules.json").write_text(
        (tmp_path / "modules.json").read_text().replace("s.Normalize", f"s.{kind}")
    )
    with pytest.raises(TinyctError, match=f"models.{kind} is not supported"):
        Encoder.load(tmp_path)


def test_a_pickle_is_never_opened(saved, tmp_path):
    (tmp_path / "model.safetensors").rename(tmp_path / "pytorch_model.bin")
    with pytest.raises(TinyctError, match="pytorch_model.bin, a pickle.*python -c"):
        Encoder.load(tmp_path)


@pytest.mark.parametrize("alone", [False, True])
def test_an_adapter_that_is_no_lora_is_refused(saved, tmp_path, alone):
    (tmp_path / "adapter_config.json").write_text('{"peft_type": "IA3"}')
    if alone:
        (tmp_path / "config.json").unlink()
    with pytest.raises(TinyctError, match="adapter_config.json.*IA3.*not supported"):
        Encoder.load(tmp_path)


@pytest.mark.parametrize("value", [np.nan, np.inf, -np.inf])
@pytest.mark.parametrize("dtype", [np.float16, np.float32])
@pytest.mark.parametrize(
    "folder, name", [("", WORDS), ("", "encoder.layer.1.output.dense.bias"), ("2_Dense", "linear.weight")]
)
def test_a_weight_that_is_not_finite_is_named(saved, tmp_path, folder, name, dtype, value):
    def spoil(weights):
        weights[name] = weights[name].astype(dtype)
        weights[name].flat[-1] = value
        return weights

    edit_weights(tmp_path / folder, spoil)
    with pytest.raises(TinyctError, match=f"{name} has a value that is not finite"):
        Encoder.load(tmp_path)


def test_saving_warns_of_a_head_that_was_not_loaded(saved, tmp_path):
    edit(tmp_path / "config.json", architectures=["BertForMultipleChoice"])
    edit_weights(
        tmp_path, lambda w: w | {"classifier.weight": np.ones((3, 64)), "classifier.bias": np.ones(3)}
    )
    loaded = Encoder.load(tmp_path)
    with pytest.warns(TinyctWarning, match="saving as BertModel, without the heads .*: classifier$"):
        loaded.save(tmp_path / "again")


def test_files_that_only_others_use_are_saved_unchanged(saved, tmp_path):
    files = {
        "generation_config.json": b'{"max_length":  7}',
        "chat_template.jinja": "{{ é }}\r\n".encode(),
        "additional_chat_templates/tools.jinja": b"{{ tools }}",
    }
    (tmp_path / "additional_chat_templates").mkdir()
    for name, contents in files.items():
        (tmp_path / name).write_bytes(contents)
    edit(tmp_path / "tokenizer_config.json", chat_template="{{ older }}")
    tinyct.train("simcse", TEXTS, model=tmp_path, steps=1, out=tmp_path / "out")
    assert {name: (tmp_path / "out" / name).read_bytes() for name in files} == files
    assert json.loads((tmp_path / "out/tokenizer_config.json").read_text())["chat_template"] == "{{ older }}"


def classifier_in(folder, family=BERT, labels=("a", "b"), **stated):
    encoder = tiny_encoder(family=family, dropout=0.0)
    encoder.head("classifier", normal(0), labels=labels)
    encoder.save(folder)
    edit(folder / "config.json", **stated)
    return Encoder.load(folder)


@pytest.mark.parametrize(
    "family, stated, rate",
    [
        (BERT, {"classifier_dropout": 0.5}, 0.5),
        (BERT, {"classifier_dropout": 0, "hidden_dropout_prob": 0.3}, 0),
        (BERT, {"hidden_dropout_prob": 0.3}, 0.3),
        (MPNET, {"classifier_dropout": 0.5, "hidden_dropout_prob": 0.3}, 0.3),
        (DISTILBERT, {}, 0.2),
        (DISTILBERT, {"seq_classif_dropout": 0.5}, 0.5),
        (ALBERT, {"classifier_dropout_prob": 0.5}, 0.5),
        (XLNET, {"summary_last_dropout": 0.5}, 0.5),
        # A classifier that was trained in format 1 goes on with the body's.
        (DISTILBERT, {"tinyct_format": 1, "tinyct_texts": 1, "dropout": 0.4}, 0.4),
        (BERT, {"tinyct_format": 1, "tinyct_texts": 1, "classifier_dropout": 0.5}, 0),
    ],
)
def test_a_classifier_drops_at_its_familys_rate(tmp_path, family, stated, rate):
    classifier_in(tmp_path, family, **stated).save(tmp_path)
    head = Encoder.load(tmp_path).heads["classifier"]
    head.dense.bias.data += 9  # so that only dropout gives a zero
    head.output = lambda h: h
    h = head(Tensor(np.zeros((500, 64), np.float32)), np.arange(500, dtype=np.uint32))
    assert np.mean(h.data == 0) == pytest.approx(rate, abs=0.01)


def test_a_runs_own_dropout_is_the_classifiers_too():
    model = tiny_encoder(family=DISTILBERT)
    tinyct.train("classify", ROWS["labelled text"], model=model, steps=0, dropout=0.0)
    assert model.heads["classifier"].dropout == 0


def test_a_cross_encoders_activation_is_applied_and_saved(tmp_path):
    def scores(encoder):
        return np.array([found.score for found in tasks.predict(encoder, ROWS["pair"])])

    plain = scores(classifier_in(tmp_path / "plain", labels=["a"]))
    identity = {"sbert_ce_default_activation_function": "torch.nn.modules.linear.Identity"}
    classifier_in(tmp_path, labels=["a"], **identity).save(tmp_path)
    np.testing.assert_allclose(1 / (1 + np.exp(-scores(Encoder.load(tmp_path)))), plain, atol=1e-6)
    unknown = classifier_in(tmp_path, sentence_transformers={"activation_fn": "mine.Tanh"})
    with pytest.raises(TinyctError, match="activation_fn 'mine.Tanh' is not supported"):
        scores(unknown)


@pytest.mark.parametrize("in_format_1", [False, True])
def test_a_cross_encoder_trained_to_classify_gives_probabilities(tmp_path, in_format_1):
    identity = {"sbert_ce_default_activation_function": "torch.nn.Identity"}
    model = classifier_in(tmp_path, labels=["0", "1", "2"], **identity)
    tinyct.train("classify", ROWS["labelled pair"], model=model, steps=1).model.save(tmp_path)
    if in_format_1:
        edit(tmp_path / "config.json", tinyct_format=1, **identity)
    (found,) = tasks.predict(Encoder.load(tmp_path), ROWS["pair"][:1])
    assert sum(found.scores.values()) == pytest.approx(1)


def test_truncate_dim_cuts_the_finished_vector(saved, tmp_path):
    edit(tmp_path / "config_sentence_transformers.json", truncate_dim=3)
    Encoder.load(tmp_path).save(tmp_path)
    loaded = Encoder.load(tmp_path)
    for long in "head", "mean":
        np.testing.assert_allclose(loaded.encode(TEXTS, long=long), saved.encode(TEXTS)[:, :3], atol=1e-6)
    np.testing.assert_allclose(
        np.linalg.norm(loaded.encode(TEXTS, normalize_embeddings=True), axis=1), 1, 1e-6
    )


def test_truncate_dim_is_part_of_an_indexs_model(saved, tmp_path):
    saved.truncate_dim = 3
    index = tinyct.Index(saved)
    index.add(TEXTS)
    index.save(tmp_path / "index")
    assert tinyct.Index.load(tmp_path / "index").search(TEXTS[4])[0].row == 4
    saved.truncate_dim = 4
    with pytest.raises(TinyctError, match="encoder has changed"):
        index.search(TEXTS[0])
    with pytest.raises(TinyctError, match="another model"):
        tinyct.Index.load(tmp_path / "index", encoder=saved)


@pytest.mark.parametrize("objective", ["simcse", "instance", "sbert-classify", "clustering"])
def test_a_model_with_truncate_dim_trains_only_those_values(objective):
    model = tiny_encoder()
    model.truncate_dim = 7
    tinyct.train(objective, data_for(objective), model=model, steps=1, pooling="cls", lr=0.01)
    untrained = tiny_encoder()
    assert model.encode(TEXTS).shape == (12, 7)

    # The last norm has a scale for each value of the vector. Only the first seven reach the loss.
    scales = (each.transformer.blocks[-1].mlp_norm.weight.data for each in (model, untrained))
    assert np.flatnonzero(np.subtract(*scales)).tolist() == [*range(7)]


def test_dropout_modules_act_only_in_training_and_each_draws_its_own_mask(tmp_path):
    encoder = tiny_encoder()
    encoder.layers = [LayerNorm(64), Dropout(0.5), Dropout(0.5)]
    encoder.save(tmp_path)
    loaded = Encoder.load(tmp_path)
    assert loaded.encode(TEXTS).all()
    assert np.mean(loaded(TEXTS * 10, dropout_seed=0).data == 0) == pytest.approx(0.75, abs=0.02)
