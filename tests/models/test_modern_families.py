"""ModernBERT, Llama and Qwen: their settings, their cache, and a text's vector at its last token."""

import json

import numpy as np
import pytest

from helpers import CORPUS, TEXTS, assert_gradient_through_all, assert_same_weights, set_up, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, Tokenizer, tasks, train
from tinyct.models.checkpoints.families import LLAMA, MODERNBERT, QWEN2, QWEN3
from tinyct.nn.batch import Batch
from tinyct.nn.kv_cache import Cache
from tinyct.nn.layers import normal
from tinyct.tasks.inference.generate import eos_ids

SHAPES = {
    "modernbert": {"family": MODERNBERT, "local_layers": (1,), "window": 64, "local_rope_base": 1e4},
    "llama": {"family": LLAMA, "heads": 4, "kv_heads": 2},
    "qwen2": {"family": QWEN2, "kv_heads": 1},
    "qwen3": {"family": QWEN3, "kv_heads": 1, "head_size": 16},
}


def model(name, **settings):
    encoder = tiny_encoder(**SHAPES[name] | settings)
    encoder.head("mlm" if name == "modernbert" else "lm", normal(0))
    return encoder


def edit(file, **changes):
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


@pytest.mark.parametrize("name", SHAPES)
def test_a_saved_model_is_the_same_model(name, tmp_path):
    encoder = model(name)
    encoder.save(tmp_path)
    again = Encoder.load(tmp_path)
    assert again.transformer.config == encoder.transformer.config
    assert_same_weights(again, encoder)


@pytest.mark.parametrize("name, objective", [("modernbert", "roberta"), ("qwen2", "gpt"), ("qwen3", "gpt")])
def test_the_gradient_through_the_whole_model(name, objective):
    objective, examples = set_up(objective, model=model(name, local_layers=(1,), window=2), dropout=0.2)
    assert_gradient_through_all(objective, objective.prepare([examples[0], examples[1]], np.arange(2)))


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
def test_in_a_local_layer_a_token_hears_only_of_its_window(dtype):
    transformer = model("modernbert", dtype=dtype, layers=1, local_layers=(0,), window=3).transformer
    ids = np.arange(10, 22)
    others = [np.where(np.arange(12) == n, 9, ids) for n in range(12)]
    fifth = transformer(Batch.pack([ids, *others])).data[5::12]
    assert np.flatnonzero(abs(fifth[1:] - fifth[0]).max(axis=1) > 1e-4).tolist() == [*range(2, 9)]


def test_a_cache_gives_the_states_of_one_pass():
    transformer = model("qwen3", local_layers=(1,), window=4).transformer
    ids, cache = np.arange(5, 45), Cache()
    parts = [transformer(Batch.pack([part]), cache=cache).data for part in np.split(ids, [20, 21, 22, 39])]
    np.testing.assert_allclose(np.concatenate(parts), transformer(Batch.pack([ids])).data, atol=2e-5)


@pytest.mark.parametrize("side", ["left", "right"])
@pytest.mark.parametrize("name", ["llama", "qwen3"])
def test_an_embedder_takes_the_last_token_and_keeps_its_end_token(name, side, tmp_path):
    """The tokenizer appends the padding token, which is not the stated end of a text."""
    model(name, vocab_size=300).save(tmp_path)
    (tmp_path / "modules.json").unlink()
    Tokenizer.train(TEXTS, 300, kind="bpe").save(tmp_path)
    text, pad = {"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "<pad>", "type_id": 0}}
    template = {"type": "TemplateProcessing", "special_tokens": {"<pad>": {"ids": [1]}}}
    template |= {"single": [text, pad], "pair": [text, {"Sequence": {"id": "B", "type_id": 0}}, pad]}
    edit(tmp_path / "tokenizer.json", post_processor=template)
    edit(tmp_path / "tokenizer_config.json", tokenizer_class="Qwen2Tokenizer", padding_side=side)
    encoder, long = Encoder.load(tmp_path), " ".join(TEXTS)
    with pytest.warns(TinyctWarning, match="truncated 1 of 2"):
        vectors = encoder.encode(["owl", long])
    np.testing.assert_allclose(encoder.encode("owl"), vectors[0], atol=1e-5)
    for text, vector in zip(["owl", long], vectors):
        ids = [*encoder.tokenizer.encode_without_special_tokens(text)[:31], encoder.tokenizer.pad_id]
        np.testing.assert_allclose(encoder.transformer(Batch.pack([ids])).data[-1], vector, atol=1e-5)


def test_generation_stops_at_any_stated_end_token(tmp_path):
    model("llama").save(tmp_path)
    encoder = Encoder.load(tmp_path)
    assert tasks.generate(encoder, "the dog", greedy=True, max_tokens=3)
    states = encoder.transformer(Batch.pack([encoder.tokenizer.encode_without_special_tokens("the dog")]))
    first = int(encoder.heads["lm"](states, encoder.transformer.tokens).data[-1].argmax())
    edit(tmp_path / "config.json", eos_token_id=[3, 4])
    (tmp_path / "generation_config.json").write_text(json.dumps({"eos_token_id": first}))
    encoder = Encoder.load(tmp_path)
    assert eos_ids(encoder) == [3, 4, first]
    assert tasks.generate(encoder, "the dog", greedy=True, max_tokens=3) == ""


@pytest.mark.parametrize(
    "name, changes, message",
    [
        ("llama", {"rope_scaling": {"type": "dynamic", "factor": 2}}, "rope_scaling: type 'dynamic'"),
        ("qwen3", {"rope_parameters": {"rope_type": "yarn"}}, "rope_parameters: rope_type 'yarn'"),
        ("llama", {"rope_scaling": {"rope_type": "llama3", "factor": 8}}, "low_freq_factor"),
        ("llama", {"rope_theta": 0}, "rope_theta"),
        ("llama", {"partial_rotary_factor": 0.5}, "partial_rotary_factor"),
        ("llama", {"num_key_value_heads": 3}, "num_key_value_heads"),
        ("llama", {"head_dim": 15}, "even size"),
        ("llama", {"hidden_act": "gated-gelu"}, "hidden_act"),
        ("qwen2", {"layer_types": ["full_attention", "linear_attention"]}, "linear_attention"),
        ("qwen2", {"layer_types": ["sliding_attention"] * 2}, "use_sliding_window"),
        ("modernbert", {"layer_types": ["full_attention"]}, "layer_types has 1"),
        ("modernbert", {"rope_parameters": {"full_attention": {"rope_type": "linear"}}}, "'linear'"),
        ("modernbert", {"global_attn_every_n_layers": 0}, "global_attn_every_n_layers"),
        ("modernbert", {"classifier_pooling": "max"}, "classifier_pooling"),
        ("modernbert", {"attention_bias": True}, r"Wqkv\[q\].bias is missing"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(name, changes, message, tmp_path):
    model(name).save(tmp_path)
    edit(tmp_path / "config.json", **changes)
    with pytest.raises(TinyctError, match=message):
        Encoder.load(tmp_path)


@pytest.mark.parametrize("name, message", [("modernbert", "sliding window"), ("llama", "rotary")])
def test_xlnet_refuses_a_window_and_a_memory_of_rotary_positions(name, message):
    with pytest.raises(TinyctError, match=message):
        train("xlnet", CORPUS, model=model(name), steps=1, memory=4 * (name == "llama"))
