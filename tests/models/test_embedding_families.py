"""EmbeddingGemma, Nomic BERT and GTE train, save and run in int8. tests/oracles compares their values."""

import json

import numpy as np
import pytest

from helpers import TEXTS, assert_gradient_through_all, assert_same_weights, set_up, tiny_encoder
from op_checks import reference_ops
from tinyct import CrossEncoder, Encoder, TinyctError, Tokenizer, train
from tinyct.models.checkpoints import families
from tinyct.nn.layers import normal

GEMMA = {"family": families.GEMMA3, "kv_heads": 1, "head_size": 16, "local_layers": (0, 1), "window": 2}
MODELS = {
    "gemma": GEMMA | {"causal": False},
    "nomic": {"family": families.NOMIC_BERT},
    "gte": {"family": families.GTE},
}
PAIRS = [(TEXTS[0], TEXTS[1]), (TEXTS[2], TEXTS[3])]


def model(name):
    encoder = tiny_encoder(**MODELS[name])
    if name == "gemma":
        encoder.origin.config.update(use_bidirectional_attention=True, sliding_window=4)
    return encoder


def reranker():
    encoder = tiny_encoder(family=families.QWEN3, head_size=16, vocab_size=300, positions=512)
    encoder.tokenizer, encoder.max_seq_length = Tokenizer.train(["yes", "no"] * 3, 300, kind="bpe"), 512
    encoder.head("lm", normal(0, 0.1))
    return encoder


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_through_the_whole_model(name):
    objective, examples = set_up("simcse", model=model(name), dropout=0.2)
    assert_gradient_through_all(objective, objective.prepare([examples[0], examples[1]], np.arange(2)))


def test_the_gradient_through_a_whole_reranker():
    rows = [(*pair, n) for n, pair in enumerate(PAIRS)]
    objective, examples = set_up("classify", rows, model=CrossEncoder(reranker()).encoder, max_length=400)
    assert_gradient_through_all(objective, objective.prepare(examples[:1], np.arange(1)))


@pytest.mark.parametrize("name", MODELS)
def test_a_fine_tuned_model_saves_and_runs_in_int8(name, tmp_path):
    tuned = train("simcse", TEXTS, model=model(name), steps=2, lr=1e-3, dropout=0.1, out=tmp_path).model
    assert_same_weights(Encoder.load(tmp_path), tuned)
    exact = tuned.encode(TEXTS, normalize_embeddings=True)
    tuned.save(tmp_path / "int8", dtype="int8")
    with reference_ops():  # which run int8 on any processor
        for folder in tmp_path, tmp_path / "int8":
            rounded = Encoder.load(folder, precision="int8").encode(TEXTS, normalize_embeddings=True)
            assert (rounded * exact).sum(axis=1).min() > 0.995 and not np.array_equal(rounded, exact)


def test_a_reranker_runs_in_int8_and_leaves_the_language_model_alone(tmp_path):
    language_model = reranker()
    exact = CrossEncoder(language_model).predict(PAIRS)
    assert language_model.heads.keys() == {"lm"}
    CrossEncoder(language_model).save(tmp_path, dtype="int8")
    with reference_ops():
        np.testing.assert_allclose(
            CrossEncoder.load(tmp_path, precision="int8").predict(PAIRS), exact, atol=0.03
        )
    with pytest.raises(TinyctError, match="with this model's prompt"):
        CrossEncoder.load(tmp_path, max_length=20).predict(PAIRS)


@pytest.mark.parametrize(
    "name, change",
    [
        ("nomic", {"prenorm": True}),
        ("nomic", {"rotary_emb_fraction": 0.5}),
        ("nomic", {"moe_every_n_layers": 2}),
        ("gte", {"logn_attention_scale": True}),
        ("gte", {"model_type": "new", "position_embedding_type": "absolute"}),
        ("gemma", {"attn_logit_softcapping": 50.0}),
        ("gemma", {"auto_map": {"AutoModel": "mine.Model"}}),
    ],
)
def test_a_setting_that_would_compute_something_else_is_refused(name, change, tmp_path):
    model(name).save(tmp_path)
    file = tmp_path / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | change))
    with pytest.raises(TinyctError, match=f"{list(change)[-1]} .* is not supported"):
        Encoder.load(tmp_path)


@pytest.mark.parametrize("given", ["folder", "encoder"])
def test_a_classifier_that_an_earlier_release_gave_qwen_opens_and_resumes(given, tmp_path):
    """It has a dense layer, and is stored under tinyct's own names."""

    def start(family):
        return tiny_encoder(family=family, head_size=16)

    def stop(record):
        if record["step"] == 2:
            raise KeyboardInterrupt

    earlier = families.as_saved(families.QWEN3, {"tinyct_texts": 1})
    rows, options = [(text, n % 2) for n, text in enumerate(TEXTS)], {"steps": 4, "lr": 1e-3}
    unbroken = train("classify", rows, model=start(earlier), **options)
    with pytest.raises(KeyboardInterrupt):
        train("classify", rows, model=start(earlier), out=tmp_path, callback=stop, **options)
    assert Encoder.load(tmp_path).heads["classifier"].dense is not None
    base = tmp_path if given == "folder" else start(families.QWEN3)
    assert train("classify", rows, model=base, out=tmp_path, resume=True, **options) == unbroken
