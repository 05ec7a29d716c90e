"""Vectors against sentence-transformers, for real checkpoints and for folders that either side saved."""

import numpy as np
import pytest
import torch
import transformers
from scipy.stats import spearmanr
from sentence_transformers import SentenceTransformer
from sentence_transformers.sentence_transformer import modules

import tinyct
from helpers import TEXTS, allowing, tiny_encoder
from op_checks import reference_ops
from tinyct import Encoder
from tinyct.data.examples import load_scored_pairs
from tinyct.models.checkpoints.families import BERT, DISTILBERT
from tinyct.models.pooling import MODES
from tinyct.tasks.evaluation.sts import evaluate_sts, spearman

pytestmark = [allowing("is a cross-encoder or a classifier"), pytest.mark.filterwarnings("ignore:truncated")]
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
VARIED = [
    *TEXTS[:6],
    "",
    " ",
    "hi",
    "Škoda Ōsaka crème",
    "sun\tflower 😀",
    "一个男人在弹吉他。",
    "a [MASK] b",
]


def assert_same_vectors(ours, theirs, texts, **options):
    expected = theirs.encode(texts, batch_size=1, **options)
    np.testing.assert_allclose(ours.encode(texts, **options), expected, rtol=0, atol=1e-4)
    with reference_ops():
        np.testing.assert_allclose(ours.encode(texts, **options), expected, rtol=0, atol=1e-4)


@pytest.mark.parametrize(
    "name",
    [
        MINILM,
        "google-bert/bert-base-uncased",
        "google-bert/bert-base-cased",
        "distilbert/distilbert-base-uncased",
        "intfloat/e5-small-v2",
        "distilbert/distilbert-base-uncased-finetuned-sst-2-english",
    ],
)
def test_real_checkpoints(name):
    texts = [*VARIED, " ".join(TEXTS * 8)]
    assert_same_vectors(Encoder.load(name), SentenceTransformer(name, device="cpu"), texts)


def test_minilm_takes_the_right_one_of_its_three_limits():
    encoder = Encoder.load(MINILM)
    with pytest.warns(tinyct.TinyctWarning, match="to 256 tokens"):
        np.testing.assert_array_equal(encoder.encode("cat " * 300), encoder.encode("cat " * 254))


def test_minilm_scores_its_published_figure(data):
    result = evaluate_sts(Encoder.load(MINILM), load_scored_pairs(data / "stsb-en/test.tsv.gz"))
    assert round(result["spearman"], 2) == 82.03


def test_spearman():
    x, y = np.random.default_rng(0).integers(0, 9, (2, 100))
    assert spearman(x, y) == pytest.approx(spearmanr(x, y).statistic)


@pytest.mark.parametrize("include_prompt", [True, False])
@pytest.mark.parametrize(
    ("modes", "activation", "measure"),
    [
        (tuple(MODES), torch.nn.Tanh, "cosine"),
        (("mean", "cls"), torch.nn.Identity, "dot"),
        ("max", torch.nn.GELU, "euclidean"),
        ("weightedmean", torch.nn.Sigmoid, "manhattan"),
        ("cls", torch.nn.ReLU, "cosine"),
    ],
)
def test_modules_go_from_them_to_us_and_back(tmp_path, modes, activation, measure, include_prompt):
    tiny_encoder().save(tmp_path / "body")
    pooling = modules.Pooling(64, modes, include_prompt)
    dense = modules.Dense(pooling.pooling_output_dimension, 7, activation_function=activation())
    parts = [
        modules.Transformer(str(tmp_path / "body"), max_seq_length=19),
        pooling,
        dense,
        modules.Normalize(),
    ]
    settings = {"prompts": {"q": "the dog "}, "default_prompt_name": "q", "similarity_fn_name": measure}
    theirs = SentenceTransformer(modules=parts, device="cpu", **settings)
    theirs.save(str(tmp_path / "theirs"), create_model_card=False)

    ours = Encoder.load(tmp_path / "theirs")
    for options in ({}, {"prompt": ""}, {"prompt": "a "}):
        assert_same_vectors(ours, theirs, VARIED, **options)
    vectors = ours.encode(VARIED)
    np.testing.assert_allclose(
        ours.similarity(vectors, vectors[:2]), theirs.similarity(vectors, vectors[:2]), atol=1e-5
    )
    ours.save(tmp_path / "ours")
    assert_same_vectors(ours, SentenceTransformer(str(tmp_path / "ours"), device="cpu"), VARIED)


@pytest.mark.parametrize(
    "settings",
    [
        {"family": DISTILBERT},
        {"activation": "gelu_tanh"},
        {"activation": "relu", "eps": 0.01},
        {"causal": True},
    ],
)
def test_settings_and_attention_weights_agree_with_transformers(tmp_path, settings):
    ours = tiny_encoder(**{"family": BERT} | settings)
    ours.save(tmp_path)
    assert_same_vectors(ours, SentenceTransformer(str(tmp_path), device="cpu"), VARIED)
    model = transformers.AutoModel.from_pretrained(tmp_path, attn_implementation="eager")
    expected = model(torch.tensor([ours.tokenizer.encode(TEXTS[2])]), output_attentions=True).attentions
    np.testing.assert_allclose(ours.attention_weights(TEXTS[2]), torch.cat(expected).detach(), atol=1e-5)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_half_precision_shards_with_a_tied_head_load(tmp_path, dtype):
    tiny_encoder().save(tmp_path / "body")
    model = transformers.BertForMaskedLM.from_pretrained(tmp_path / "body").to(dtype)
    model.save_pretrained(tmp_path / "shards", max_shard_size="30KB")
    transformers.AutoTokenizer.from_pretrained(tmp_path / "body").save_pretrained(tmp_path / "shards")
    assert (tmp_path / "shards/model.safetensors.index.json").exists()
    theirs = SentenceTransformer(str(tmp_path / "shards"), device="cpu").float()
    assert_same_vectors(Encoder.load(tmp_path / "shards"), theirs, VARIED)


@pytest.mark.parametrize(("model", "dtype"), [(None, "float32"), (MINILM, "float32"), (MINILM, "float16")])
def test_what_tinyct_trained_opens_whole_in_both(tmp_path, model, dtype):
    history = tinyct.train("instance", TEXTS, model=model, steps=2, pooling="cls", out=tmp_path)
    history.model.save(tmp_path, dtype=dtype)
    _, report = transformers.AutoModel.from_pretrained(tmp_path, output_loading_info=True)
    assert not any(report.values())
    assert_same_vectors(Encoder.load(tmp_path), SentenceTransformer(str(tmp_path), device="cpu"), VARIED)
