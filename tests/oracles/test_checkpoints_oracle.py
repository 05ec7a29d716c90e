"""Settings, modules and files of a checkpoint, on small random models that the other libraries saved."""

import json
import shutil
import subprocess
import sys
import warnings
from unittest import mock

import huggingface_hub
import numpy as np
import pytest
import torch
import transformers as hf
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from helpers import ROWS, TEXTS, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, Tokenizer, tasks
from tinyct.io.folder import Folder
from tinyct.io.storage.safetensors import is_mapped
from tinyct.nn.batch import Batch

SHAPE = {"vocab_size": 100, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
BERTISH = SHAPE | {"intermediate_size": 24, "max_position_embeddings": 60}
T5ISH = {"vocab_size": 100, "d_model": 16, "d_kv": 5, "d_ff": 24, "num_layers": 2, "num_heads": 3}
XLNET = {"vocab_size": 100, "d_model": 16, "n_layer": 3, "n_head": 2, "d_inner": 24}
IDS = list(range(10, 30))


def save_small(kind, settings, folder):
    torch.manual_seed(0)
    model = kind(kind.config_class(**settings))
    for p in model.parameters():
        p.data += 0.2 * torch.randn(p.shape)
    model.save_pretrained(folder)
    tiny_encoder().tokenizer.save(folder)
    return model


def edit(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.mark.parametrize(
    "kind, settings",
    [
        (hf.GPT2Model, SHAPE | {"is_causal": False}),
        (hf.GPT2Model, SHAPE | {"is_causal": True}),
        (hf.BertModel, BERTISH | {"is_decoder": True, "is_causal": False}),
        (hf.BertModel, BERTISH | {"is_decoder": True, "is_causal": True}),
        (hf.RobertaModel, BERTISH | {"is_causal": False}),
        (hf.T5EncoderModel, T5ISH | {"is_causal": False}),
        (hf.T5EncoderModel, T5ISH | {"dense_act_fn": "gelu_new"}),
        (hf.T5EncoderModel, T5ISH | {"is_gated_act": True}),
        (hf.T5EncoderModel, T5ISH | {"feed_forward_proj": "gated-gelu", "dense_act_fn": "gelu"}),
        (hf.T5EncoderModel, T5ISH | {"feed_forward_proj": "gated-gelu", "is_gated_act": False}),
    ],
)
@torch.no_grad()
def test_keys_that_overrule_others_give_the_same_states_and_survive_saving(kind, settings, tmp_path):
    expected = save_small(kind, settings, tmp_path).eval()(torch.tensor([IDS])).last_hidden_state[0]
    Encoder.load(tmp_path).save(tmp_path / "again")
    for folder in tmp_path, tmp_path / "again":
        np.testing.assert_allclose(
            Encoder.load(folder).transformer(Batch.pack([IDS])).data, expected, atol=2e-5
        )
    again = kind.from_pretrained(tmp_path / "again")
    np.testing.assert_allclose(again(torch.tensor([IDS])).last_hidden_state[0], expected, atol=2e-5)


def test_a_t5_decoder_that_is_not_causal_is_refused(tmp_path):
    save_small(hf.T5ForConditionalGeneration, T5ISH | {"is_causal": False}, tmp_path)
    with pytest.raises(TinyctError, match="is_causal false is not supported"):
        Encoder.load(tmp_path)


@pytest.mark.parametrize(
    "family, layer",
    [
        ("Bert", "dropout"),
        ("DistilBert", "dropout"),
        ("Roberta", "classifier.dropout"),
        ("MPNet", "classifier.dropout"),
        ("Albert", "dropout"),
        ("Electra", "classifier.dropout"),
        ("XLNet", "sequence_summary.last_dropout"),
    ],
)
@pytest.mark.parametrize("is_stated", [False, True])
def test_a_classifiers_dropout(family, layer, is_stated, tmp_path):
    settings = XLNET if family == "XLNet" else BERTISH
    if is_stated:
        keys = "classifier_dropout", "seq_classif_dropout", "classifier_dropout_prob", "summary_last_dropout"
        settings = settings | dict(zip(keys, [0.31, 0.32, 0.33, 0.34]))
    theirs = save_small(getattr(hf, f"{family}ForSequenceClassification"), settings, tmp_path)
    assert Encoder.load(tmp_path).heads["classifier"].dropout == theirs.get_submodule(layer).p


def assert_same_scores(name):
    found = [list(each.scores.values()) for each in tasks.predict(Encoder.load(name), ROWS["pair"])]
    expected = CrossEncoder(str(name), device="cpu").predict(ROWS["pair"])
    np.testing.assert_allclose(np.squeeze(found), expected, atol=1e-4)
    return expected


def test_a_real_cross_encoder():
    assert_same_scores("cross-encoder/ms-marco-MiniLM-L6-v2")


@pytest.mark.parametrize("labels", [1, 3])
@pytest.mark.parametrize("activation", [torch.nn.Identity, torch.nn.Sigmoid, torch.nn.Tanh])
@pytest.mark.parametrize("place", ["oldest key", "newer key", "CrossEncoder.save"])
def test_a_cross_encoders_scores_go_from_them_to_us_and_back(place, activation, labels, tmp_path):
    folder = tmp_path / "plain"
    save_small(hf.BertForSequenceClassification, BERTISH | {"num_labels": labels}, folder)
    path = f"{activation.__module__}.{activation.__name__}"
    edit(folder / "config.json", sbert_ce_default_activation_function="torch.nn.ReLU")
    if place == "oldest key":
        edit(folder / "config.json", sbert_ce_default_activation_function=path)
    elif place == "newer key":
        edit(folder / "config.json", sentence_transformers={"activation_fn": path})
    else:
        theirs = CrossEncoder(str(folder), device="cpu", activation_fn=activation())
        folder = tmp_path / "theirs"
        theirs.save(str(folder), create_model_card=False)
    expected = assert_same_scores(folder)
    Encoder.load(folder).save(tmp_path / "ours")
    np.testing.assert_allclose(assert_same_scores(tmp_path / "ours"), expected, atol=1e-6)


@pytest.mark.parametrize("truncate_dim", [None, 5, 99])
def test_layer_norm_dropout_and_truncate_dim_go_from_them_to_us_and_back(truncate_dim, tmp_path):
    tiny_encoder().save(tmp_path / "body")
    norm = modules.LayerNorm(64)
    for p in norm.parameters():
        p.data += torch.randn(64)
    parts = [modules.Transformer(str(tmp_path / "body")), modules.Pooling(64), modules.Dropout(0.3), norm]
    theirs = SentenceTransformer(
        modules=[*parts, modules.Normalize()], device="cpu", truncate_dim=truncate_dim
    )
    theirs.save(str(tmp_path / "theirs"), create_model_card=False)
    ours = Encoder.load(tmp_path / "theirs")
    ours.save(tmp_path / "ours")
    again = SentenceTransformer(str(tmp_path / "ours"), device="cpu")
    assert again[2].dropout == 0.3
    assert ours.get_sentence_embedding_dimension() == theirs.get_embedding_dimension()
    for unit in False, True:
        expected = theirs.encode(TEXTS, normalize_embeddings=unit)
        for model in ours, again:
            np.testing.assert_allclose(model.encode(TEXTS, normalize_embeddings=unit), expected, atol=1e-5)


@pytest.mark.parametrize("as_files", [False, True])
@pytest.mark.parametrize("template", ["{{ messages }}", {"default": "{{ a }}", "tools": "{{ b }}"}])
def test_chat_templates_and_generation_settings_reach_transformers(template, as_files, tmp_path):
    save_small(hf.GPT2LMHeadModel, SHAPE, tmp_path)
    hf.GenerationConfig(max_new_tokens=7).save_pretrained(tmp_path)
    tokenizer = hf.AutoTokenizer.from_pretrained(tmp_path, chat_template=template)
    tokenizer.save_pretrained(tmp_path, save_jinja_files=as_files)
    Encoder.load(tmp_path).save(tmp_path / "ours")
    assert hf.AutoTokenizer.from_pretrained(tmp_path / "ours").chat_template == template
    assert hf.GPT2LMHeadModel.from_pretrained(tmp_path / "ours").generation_config.max_new_tokens == 7


@pytest.mark.parametrize(
    "kind, settings, lost",
    [
        (hf.BertForTokenClassification, BERTISH, None),
        (hf.DistilBertForMultipleChoice, BERTISH, "classifier, pre_classifier"),
        (hf.GPT2ForSequenceClassification, SHAPE, "score"),
        (hf.BertForPreTraining, BERTISH, None),
        (hf.RobertaForQuestionAnswering, BERTISH, None),
        (hf.ElectraForMaskedLM, BERTISH, None),
        (hf.XLNetLMHeadModel, XLNET, None),
        (hf.T5ForConditionalGeneration, T5ISH, None),
    ],
)
def test_saving_warns_just_when_a_head_is_lost(kind, settings, lost, tmp_path):
    save_small(kind, settings, tmp_path)
    with warnings.catch_warnings(record=True) as seen:
        warnings.simplefilter("always")
        Encoder.load(tmp_path).save(tmp_path / "ours")
    assert [str(each.message).rpartition(": ")[2] for each in seen] == ([lost] if lost else [])


@pytest.fixture
def cached(tmp_path, monkeypatch):
    """A model in a cache that has no list of its files, with its weights among Xet's shared blobs."""
    commit = "a" * 40
    root = tmp_path / "models--owner--model"
    snapshot = root / "snapshots" / commit
    encoder = tiny_encoder()
    encoder.save(snapshot)
    (root / "refs").mkdir()
    (root / "refs/main").write_text(commit)
    (tmp_path / "blobs/ab").mkdir(parents=True)
    shutil.move(snapshot / "model.safetensors", tmp_path / "blobs/ab/abcd")
    (snapshot / "model.safetensors").symlink_to(tmp_path / "blobs/ab/abcd")
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    return encoder


def test_the_real_client_opens_a_cache_with_no_list_offline(cached, monkeypatch):
    monkeypatch.setattr("tinyct.io.storage.safetensors.LARGE", 20_000)
    with pytest.warns(TinyctWarning, match=r"offline mode is on \(HF_HUB_OFFLINE\).*no list"):
        loaded = Encoder.load("owner/model")
    assert is_mapped(loaded.any_weight)
    np.testing.assert_allclose(loaded.encode(TEXTS), cached.encode(TEXTS), atol=1e-6)
    with pytest.raises(TinyctError, match="^owner/other: offline mode is on .*no such model in the cache$"):
        Encoder.load("owner/other")


@pytest.mark.filterwarnings("error::tinyct.TinyctWarning")
def test_the_real_client_keeps_the_list_that_a_later_offline_load_needs(tmp_path, monkeypatch):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_CACHE", str(tmp_path))
    ids = Tokenizer.load(name).encode(TEXTS[0])
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert Tokenizer.load(name).encode(TEXTS[0]) == ids
    with pytest.raises(TinyctError, match="offline mode is on .*json is not in the cache$"):
        Encoder.load(name)


def test_the_real_client_uses_the_cache_folder_and_the_token(tmp_path):
    name = "sentence-transformers/all-MiniLM-L6-v2"
    with mock.patch("huggingface_hub.hf_hub_download", wraps=huggingface_hub.hf_hub_download) as download:
        assert (
            Folder.open(name, cache_folder=tmp_path, token=False).find("config.json").is_relative_to(tmp_path)
        )
    assert download.call_args.kwargs["token"] is False
    with pytest.raises(TinyctError, match="offline mode is on .*json is not in the cache$"):
        Encoder.load(name, cache_folder=tmp_path, local_files_only=True)


def test_the_real_client_prints_nothing_in_a_new_process():
    program = "import tinyct; tinyct.Encoder.load('sentence-transformers/all-MiniLM-L6-v2', progress=False)"
    assert subprocess.run([sys.executable, "-c", program], capture_output=True, check=True).stderr == b""
