"""Settings that other libraries read from a folder, and that change a model's answers there."""

import shlex
import subprocess
import sys

import numpy as np
import pytest
import sentence_transformers as st
import tokenizers
import torch
import transformers as hf
from random_models import DECODER, PAIRS, SHAPE, assert_close, edit, saved
from safetensors.torch import load_file, save_file
from sentence_transformers.sentence_transformer import modules

import tinyct
from helpers import TEXTS, tiny_encoder
from tinyct import CrossEncoder, Encoder, TinyctError, TinyctWarning, Tokenizer, tasks
from tinyct.models.sequence_classification import class_logits
from tinyct.nn.batch import Batch

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.errors.TinyctWarning")
IDS = [*range(5, 45)]
MODERN = SHAPE | dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2)


def as_published(folder, drop=(), **changes):
    """Make the tokenizer's files those of another library."""
    edit(folder / "tokenizer_config.json", drop=["tinyct_format", *drop], **changes)


@pytest.mark.parametrize(
    "changes",
    [{"model_input_names": ["input_ids", "attention_mask"]}, {"tokenizer_class": "DistilBertTokenizer"}],
)
def test_a_cross_encoder_whose_tokenizer_gives_no_segments(changes, tmp_path):
    saved(hf.BertForSequenceClassification, SHAPE | {"num_labels": 1}, tmp_path)
    with_segments = CrossEncoder.load(tmp_path).predict(PAIRS)
    as_published(tmp_path, drop=["model_input_names"], **changes)
    want = st.CrossEncoder(str(tmp_path), device="cpu").predict(PAIRS)
    assert abs(with_segments - want).max() > 1e-3
    CrossEncoder.load(tmp_path).save(tmp_path / "ours")
    for folder in tmp_path, tmp_path / "ours":
        assert_close(CrossEncoder.load(folder).predict(PAIRS), want)
    assert_close(st.CrossEncoder(str(tmp_path / "ours"), device="cpu").predict(PAIRS), want)


@pytest.mark.parametrize(
    "prompts, default",
    [({"query": "query: ", "passage": "passage: "}, None), ({"other": "the dog: "}, "other")],
)
def test_the_prompts_in_force_are_served_there(prompts, default, tmp_path):
    ours = tiny_encoder()
    ours.prompts, ours.default_prompt_name = prompts, default
    ours.save(tmp_path)
    theirs = st.SentenceTransformer(str(tmp_path), device="cpu")
    assert_close(ours.encode_query(TEXTS), theirs.encode_query(TEXTS))
    assert_close(ours.encode_document(TEXTS), theirs.encode_document(TEXTS))
    assert Encoder.load(tmp_path).prompts == prompts


def test_a_default_prompt_of_query_need_not_be_listed(tmp_path):
    tiny_encoder().save(tmp_path)
    edit(tmp_path / "config_sentence_transformers.json", default_prompt_name="query")
    assert_close(
        Encoder.load(tmp_path).encode(TEXTS),
        st.SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS),
    )


def test_a_chat_template_is_not_applied_and_that_is_said(tmp_path):
    saved(hf.Qwen3ForCausalLM, DECODER, tmp_path)
    plain = st.SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS)
    (tmp_path / "chat_template.jinja").write_text("{% for m in messages %}the {{ m.content }}{% endfor %}")
    with pytest.warns(TinyctWarning, match="without the model's chat template"):
        assert_close(Encoder.load(tmp_path).encode(TEXTS), plain)
    st.SentenceTransformer(str(tmp_path), device="cpu").save(str(tmp_path / "theirs"))
    with pytest.raises(TinyctError, match="saved to use its chat template, which tinyct does not apply"):
        Encoder.load(tmp_path / "theirs")


@pytest.mark.parametrize("stated", [None, 9])
def test_the_start_token_is_the_tokenizers(stated, tmp_path):
    theirs = saved(hf.LlamaForCausalLM, DECODER | {"bos_token_id": stated, "vocab_size": 300}, tmp_path)
    Tokenizer.train(TEXTS, 300, kind="bpe").save(tmp_path)
    ours = Encoder.load(tmp_path)
    prompt = ours.tokenizer.encode("the dog")[:-1]
    seen = torch.ones(1, len(prompt))  # or transformers takes the start token for padding
    ids = theirs.generate(torch.tensor([prompt]), attention_mask=seen, max_new_tokens=8, do_sample=False)[
        0, len(prompt) :
    ]
    expected = ours.tokenizer.decode(ids.tolist(), skip_special_tokens=True)
    ours.save(tmp_path / "ours")
    for model in ours, Encoder.load(tmp_path / "ours"):
        assert tasks.generate(model, "the dog", greedy=True, max_tokens=8) == expected != ""


def test_a_stated_class_is_overruled_beside_modernbert(tmp_path):
    saved(hf.ModernBertModel, MODERN, tmp_path)
    Tokenizer.train([*TEXTS, "The Dog"] * 2, 120, lowercase=False).save(tmp_path)
    as_published(tmp_path, tokenizer_class="BertTokenizerFast")
    assert Tokenizer.load(tmp_path).encode("The Dog") == hf.AutoTokenizer.from_pretrained(tmp_path).encode(
        "The Dog"
    )


def test_a_stated_class_is_overruled_beside_granite(tmp_path):
    Tokenizer.train(["in 1999 and 1999"] * 3, 280, kind="bpe").save(tmp_path)
    steps = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    digits = tokenizers.pre_tokenizers.Digits(individual_digits=True)
    steps.pre_tokenizer = tokenizers.pre_tokenizers.Sequence([digits, steps.pre_tokenizer])
    steps.save(str(tmp_path / "tokenizer.json"))
    as_published(tmp_path, tokenizer_class="GPT2Tokenizer")
    hf.GraniteConfig().save_pretrained(tmp_path)
    want = hf.AutoTokenizer.from_pretrained(tmp_path).encode("in 1999")
    assert Tokenizer.load(tmp_path).encode("in 1999") == want and len(want) > 6


def test_add_eos_token_is_obeyed_and_saved(tmp_path):
    saved(hf.Qwen3Model, DECODER, tmp_path)
    without = Tokenizer.load(tmp_path).encode("the dog")
    edit(tmp_path / "tokenizer_config.json", add_eos_token=True)
    Encoder.load(tmp_path).save(tmp_path / "ours")
    theirs = hf.AutoTokenizer.from_pretrained(tmp_path / "ours")
    assert (
        Tokenizer.load(tmp_path).encode("the dog")
        == theirs.encode("the dog")
        == [*without, theirs.eos_token_id]
    )


@pytest.mark.parametrize("change", [{"sliding_window": 5}, {"rope_scaling": {"rope_theta": 30.0}}])
@torch.no_grad()
def test_modernberts_rare_settings(change, tmp_path):
    before = saved(hf.ModernBertModel, MODERN, tmp_path)(torch.tensor([IDS]))[0][0]
    edit(tmp_path / "config.json", **change)
    want = hf.AutoModel.from_pretrained(tmp_path)(torch.tensor([IDS]))[0][0]
    assert_close(Encoder.load(tmp_path).transformer(Batch.pack([IDS])).data, want)
    assert abs(before - want).max() > 0.01


@pytest.mark.parametrize("name", ["Bert", "Roberta", "MPNet", "Electra"])
def test_a_classifier_has_its_dropouts(name, tmp_path, monkeypatch):
    settings = SHAPE | {"pad_token_id": 1, "hidden_dropout_prob": 0.25}
    theirs = saved(getattr(hf, f"{name}ForSequenceClassification"), settings, tmp_path)
    want, got = [], []
    head = theirs if name == "Bert" else theirs.classifier
    head.dropout.register_forward_hook(lambda module, *_: want.append(module.p))
    theirs(torch.tensor([IDS]))
    monkeypatch.setattr("tinyct.models.heads.drop", lambda x, noise: (noise and got.append(noise.rate), x)[1])
    class_logits(Encoder.load(tmp_path), Batch.pack([IDS], keys=[1]))
    assert got == want


def test_an_untied_embedding_model_that_dropped_its_lm_head(tmp_path):
    saved(hf.Qwen3ForCausalLM, DECODER | {"tie_word_embeddings": False}, tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    del weights["lm_head.weight"]
    save_file(weights, tmp_path / "model.safetensors")
    ours = Encoder.load(tmp_path)
    assert_close(ours.encode(TEXTS), st.SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS))
    with pytest.raises(TinyctError, match="cannot|no "):
        tasks.generate(ours, "the dog")


@torch.no_grad()
def test_a_decoders_classifier_reads_the_last_token_that_is_not_padding(tmp_path):
    theirs = saved(hf.Qwen2ForSequenceClassification, DECODER | {"num_labels": 3}, tmp_path)
    rows = [[5, 6, 7, 8], [5, 0, 7, 0], [0, 0, 0, 0]]
    assert_close(
        class_logits(Encoder.load(tmp_path), Batch.pack(rows)).data, theirs(torch.tensor(rows)).logits
    )


@torch.no_grad()
def test_transformers_weights_names_the_file(tmp_path):
    saved(hf.BertModel, SHAPE, tmp_path)
    weights = load_file(tmp_path / "model.safetensors")
    save_file({name: x * 0.5 for name, x in weights.items()}, tmp_path / "other.safetensors")
    edit(tmp_path / "config.json", transformers_weights="other.safetensors")
    Encoder.load(tmp_path).save(tmp_path / "ours")
    for folder in tmp_path, tmp_path / "ours":
        want = hf.AutoModel.from_pretrained(folder)(torch.tensor([IDS]))[0][0]
        assert_close(Encoder.load(tmp_path).transformer(Batch.pack([IDS])).data, want)


def test_a_cross_encoder_of_pooling_and_dense_is_refused_by_name(tmp_path):
    saved(hf.BertModel, SHAPE, tmp_path / "body")
    score = modules.Dense(32, 1, module_output_name="scores")
    stack = [modules.Transformer(str(tmp_path / "body")), modules.Pooling(32), score]
    st.CrossEncoder(modules=stack, device="cpu").save(str(tmp_path / "whole"))
    with pytest.raises(TinyctError, match="Pooling is not supported"):
        CrossEncoder.load(tmp_path / "whole")


@pytest.mark.parametrize("has_modules", [False, True])
def test_the_command_in_the_refusal_converts_a_pickle(has_modules, tmp_path):
    folder = tmp_path / "my model"
    if has_modules:
        tiny_encoder().save(folder)
    else:
        saved(hf.BertForSequenceClassification, SHAPE, folder)
    before = Encoder.load(folder)
    torch.save(load_file(folder / "model.safetensors"), folder / "pytorch_model.bin")
    (folder / "model.safetensors").unlink()
    with pytest.raises(tinyct.TinyctError, match="a pickle") as refusal:
        Encoder.load(folder)
    arguments = shlex.split(str(refusal.value).partition(": python ")[2])
    subprocess.run([sys.executable, *arguments], cwd=tmp_path, check=True)
    after = Encoder.load(tmp_path / "converted")
    assert after.heads.keys() == before.heads.keys() and np.array_equal(
        after.encode(TEXTS), before.encode(TEXTS)
    )
