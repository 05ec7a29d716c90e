import itertools
import re
import warnings

import numpy as np
import pytest

import tinyct
from helpers import PIXELS, SCORED, TEXTS, tiny_encoder
from tinyct import Index, TinyctError, TinyctWarning, losses
from tinyct.models import batching
from tinyct.models.images.encoder import ImageEncoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.tasks.evaluation.sts import evaluate_sts, spearman


@pytest.fixture(scope="module")
def encoder():
    return tiny_encoder()


def test_shapes_and_empty_texts(encoder):
    vectors = encoder.encode(["", " "])
    assert vectors.shape == (2, 64) and vectors.dtype == np.float32 and np.isfinite(vectors).all()
    assert encoder.encode([]).shape == (0, 64) and encoder.encode("a dog").shape == (64,)
    assert encoder.encode(iter(TEXTS)).shape == encoder.encode(np.array(TEXTS)).shape == (12, 64)


@pytest.mark.parametrize("batch_size", [None, 1, 5])
def test_a_vector_does_not_depend_on_its_batch(encoder, batch_size, monkeypatch):
    alone, texts = np.array([encoder.encode(text) for text in TEXTS * 2]), TEXTS * 2
    monkeypatch.setattr(batching, "WINDOW", 17)
    monkeypatch.setitem(batching.BATCH_TOKENS, "cpu", 9)
    together = encoder.encode(texts, batch_size=batch_size)
    np.testing.assert_allclose(together, alone, atol=1e-5)
    np.testing.assert_array_equal(together, encoder.encode(texts, batch_size=batch_size))


def test_the_stream_reads_only_as_far_as_it_must(encoder):
    assert next(encoder.stream(itertools.cycle(TEXTS))).shape == (batching.WINDOW, 64)


def test_truncation_is_reported_once(encoder):
    with pytest.warns(TinyctWarning, match="truncated 2 of 3 texts to 32 tokens") as caught:
        vectors = encoder.encode(["a " * 300, "a " * 30, "a " * 31])
    assert len(caught) == 1 and (vectors == vectors[0]).all()


def test_prompt_normalising_and_similarity(encoder):
    np.testing.assert_array_equal(encoder.encode("dog", prompt="the "), encoder.encode("the dog"))
    vectors, unit = encoder.encode(TEXTS), encoder.encode(TEXTS, normalize_embeddings=True)
    np.testing.assert_allclose(np.linalg.norm(unit, axis=1), 1, rtol=1e-6)
    np.testing.assert_allclose(encoder.similarity(vectors[0], vectors), unit[:1] @ unit.T, atol=1e-6)


def test_a_call_is_differentiable_and_a_seed_gives_a_view():
    encoder = tiny_encoder()
    np.testing.assert_allclose(encoder(TEXTS).data, encoder.encode(TEXTS), atol=1e-6)
    a, again, b = (encoder(TEXTS, dropout_seed=seed) for seed in (0, 0, 1))
    assert (a.data == again.data).all() and (a.data != b.data).any()
    losses.nt_xent(a, b).backward()
    assert all(p.grad is not None for p in encoder.parameters())


def test_attention_weights_are_distributions(encoder):
    weights, length = encoder.attention_weights(TEXTS[0]), len(encoder.tokenizer.encode(TEXTS[0]))
    assert weights.shape == (2, 2, length, length) and weights.std() > 0.01
    np.testing.assert_allclose(weights.sum(axis=3), 1, rtol=1e-5)


def test_mistakes_are_named(encoder):
    for call, cause in [
        (lambda: encoder.encode(["a", None]), "NoneType"),
        (lambda: encoder.encode(b"a"), "bytes"),
        (lambda: encoder.encode(TEXTS, batch_size=0), "batch_size"),
        (lambda: encoder.similarity(TEXTS, TEXTS), "encode the texts first"),
        (lambda: encoder.save("unused", dtype="int4"), "dtype"),
        (lambda: encoder.load("unused", device="tpu"), "'cpu' or 'cuda'"),
        (lambda: encoder.load("unused", precision="int4"), "'float32', 'bfloat16' or 'int8', not 'int4'"),
        (lambda: Index(encoder).search("a", top=0), "top"),
        (lambda: Index.load("unused"), "not a saved index"),
    ]:
        with pytest.raises(TinyctError, match=cause):
            call()


def test_spearman_averages_tied_ranks_and_ignores_rising_transforms():
    x, y = np.array([1.0, 2, 2, 5]), np.array([1.0, 3, 2, 4])
    assert spearman(x, y) == spearman(np.exp(x), y) == pytest.approx(np.corrcoef([1, 2.5, 2.5, 4], y)[0, 1])
    assert spearman(x * 0, y) == 0


def test_sts_scores_cosines(encoder):
    a, b = (encoder.encode([pair[n] for pair in SCORED], normalize_embeddings=True) for n in (0, 1))
    gold = np.array([pair[2] for pair in SCORED])
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        result = evaluate_sts(encoder, SCORED)
    assert result["spearman"] == pytest.approx(100 * spearman((a * b).sum(axis=1), gold))
    assert result["alignment"] == pytest.approx(((a - b) ** 2).sum(axis=1)[gold >= 4].mean(), rel=1e-4)
    assert -4 < result["uniformity"] < 0


def test_an_image_encoder_has_no_tokenizer_and_tasks_on_text_say_so():
    model = tinyct.train("simclr", PIXELS, steps=0).model
    assert not hasattr(model, "tokenizer") and getattr(model, "max_seq_length", None) is None
    with pytest.raises(TinyctError, match="reads images"):
        tinyct.tasks.fill_mask(model, "a [MASK]")


@pytest.mark.parametrize(
    "objective, data, base", [("simcse", TEXTS, TextEncoder), ("simclr", PIXELS, ImageEncoder)]
)
def test_a_subclass_of_either_encoder_loads_and_keeps_its_methods(objective, data, base, tmp_path):
    class Doubling(base):
        def encode(self, texts):
            return 2 * super().encode(texts)

    model = tinyct.train(objective, data, steps=0, out=tmp_path).model
    np.testing.assert_array_equal(Doubling.load(tmp_path).encode(data), 2 * model.encode(data))


def test_a_state_dict_under_the_names_of_format_1_loads(encoder):
    old = {".mlp.up.": ".expand.", ".mlp.down.": ".contract.", ".mlp_norm.": ".output_norm."}
    state = {re.sub("|".join(old), lambda x: old[x[0]], name): x for name, x in encoder.state_dict().items()}
    other = tiny_encoder(seed=1)
    other.load_state_dict(state)
    assert "transformer.blocks.0.expand.weight" in state
    np.testing.assert_array_equal(other.encode(TEXTS), encoder.encode(TEXTS))


def test_the_constructor_says_to_load():
    with pytest.raises(tinyct.TinyctError, match=r"use Encoder.load\('some/name'\)"):
        tinyct.Encoder("some/name", device="cpu")
