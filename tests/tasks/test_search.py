import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyct
from helpers import TEXTS, tiny_encoder
from tinyct import Index, TinyctError
from tinyct.io.packed import PackedTexts
from tinyct.io.safetensors import read_safetensors, write_safetensors
from tinyct.models import batching
from tinyct.tasks import neighbours
from tinyct.tasks.search import FILE, write_index
from tinyct.tasks.vectors import unit_rows


@pytest.fixture(scope="module")
def encoder():
    return tiny_encoder()


@pytest.fixture
def saved(encoder, tmp_path):
    index = Index(encoder)
    index.add(TEXTS)
    index.save(tmp_path)
    return tmp_path


@given(
    st.integers(1, 150),
    st.integers(1, 40),
    st.integers(1, 12),
    st.sampled_from([1, 7, 64, 999]),
    st.booleans(),
)
def test_blocks_give_what_a_full_sort_gives(rows, kinds, top, block, skip_own):
    rng = np.random.default_rng(rows)
    spread = rng.choice([1, 1e-3, 1e-4], (kinds, 1))  # some differ by less than a product's rounding
    pool = unit_rows((rng.normal(size=97) + spread * rng.normal(size=(kinds, 97))).astype(np.float32))
    pool[0] *= kinds < 20
    corpus, queries = pool[rng.integers(kinds, size=rows)], pool[rng.integers(kinds, size=5)]
    own = rng.integers(-1, rows, 5) if skip_own else np.full(5, -1)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(neighbours, "ROWS", block)
        patch.setattr(neighbours, "QUERIES", 3)
        scores, found = neighbours.nearest(queries, corpus, top, own)
    exact = (queries[:, None].astype(np.float64) * corpus).sum(axis=2).astype(np.float32)
    for n in range(5):
        order = [row for row in np.argsort(-exact[n], kind="stable") if row != own[n]][:top]
        assert found[n].tolist() == (order + [-1])[: min(top, rows)]
        np.testing.assert_array_equal(scores[n, : len(order)], exact[n, order])


def test_search_equals_a_full_sort_and_ties_go_by_row(encoder):
    index = Index(encoder)
    assert index.search("dog") == []
    index.add(TEXTS)
    index.add([TEXTS[3], "a horse"])
    texts = [*TEXTS, TEXTS[3], "a horse"]
    hits = index.search(TEXTS[3], top=100)
    assert [hit.row for hit in hits[:2]] == [3, 12] and hits[0].score == hits[1].score == pytest.approx(1)
    cosines = encoder.similarity(encoder.encode(TEXTS[3]), encoder.encode(texts))[0]
    assert [hit.text for hit in hits] == [texts[n] for n in np.argsort(-cosines)]
    assert len(index.search("dog", top=3)) == 3


def test_a_saved_index_answers_the_same_and_can_grow(encoder, tmp_path):
    index = Index(encoder)
    index.add([*TEXTS, TEXTS[0], "雪\n\ud800"])
    index.save(tmp_path)
    loaded = Index.load(tmp_path)
    assert loaded.search("a cat", top=20) == index.search("a cat", top=20)
    loaded.add("a cat")
    assert loaded.search("a cat")[0].row == 14 == len(loaded) - 1


def test_search_uses_the_models_prompts():
    index = Index(tiny_encoder())
    index.encoder.prompts = {"query": "the dog ", "document": "the "}
    index.add(["sleeps", "dog sleeps"])
    assert index.search("sleeps")[0][:2] == (1, pytest.approx(1))


def test_many_queries_give_a_list_for_each(saved):
    index = Index.load(saved)
    assert [hits[0].row for hits in index.search(iter(TEXTS), top=1)] == list(range(12))
    assert index.search([]) == [] and index.search(["dog"]) == [index.search("dog")]


def test_a_repeated_text_ties_though_it_was_encoded_in_other_company(saved, monkeypatch):
    monkeypatch.setattr(batching, "WINDOW", 2)
    index = Index.load(saved)
    index.add([*TEXTS[::-1], *TEXTS])
    index.save(saved)
    for hits in Index.load(saved).search(TEXTS, top=3):
        assert len({hit.score for hit in hits}) == 1 and sorted(hits) == hits


def test_an_empty_index_is_saved_and_loaded(encoder, tmp_path):
    Index(encoder).save(tmp_path)
    assert Index.load(tmp_path).search("dog") == []


def test_an_index_refuses_another_model(saved):
    assert len(Index.load(saved, encoder=tiny_encoder())) == 12
    shorter, nudged = tiny_encoder(), tiny_encoder()
    shorter.max_seq_length = 5
    nudged.transformer.tokens.weight.data[7, 1] += 0.01
    for other in tiny_encoder(seed=1), shorter, nudged:
        with pytest.raises(TinyctError, match="another model"):
            Index.load(saved, encoder=other)


def test_an_index_notices_that_its_encoder_was_trained(saved):
    index = Index.load(saved)
    tinyct.train("simcse", TEXTS, model=index.encoder, steps=1)
    for use, argument in (index.search, "dog"), (index.add, "dog"), (index.save, saved):
        with pytest.raises(TinyctError, match="has changed"):
            use(argument)


@pytest.mark.parametrize(
    "name, damage, cause",
    [
        ("vectors", lambda x: x[1:], "damaged"),
        ("vectors", lambda x: x * np.nan, "NaN"),
        ("offsets", lambda x: x[::-1], "damaged"),
        ("texts", lambda x: x | 0x80, "damaged"),
        ("tinyct_format", lambda _: "2", "newer tinyct"),
    ],
)
def test_a_damaged_index_is_refused(saved, name, damage, cause):
    arrays, metadata = read_safetensors(saved / FILE)
    part = arrays if name in arrays else metadata
    part[name] = damage(part[name])
    write_safetensors(saved / FILE, arrays, metadata)
    with pytest.raises(TinyctError, match=cause):
        Index.load(saved).search("dog")


def test_a_saved_index_is_searched_without_being_read_into_memory(encoder, tmp_path, monkeypatch):
    monkeypatch.setattr(neighbours, "BLOCK", 2**16)
    vectors = unit_rows(np.random.default_rng(0).standard_normal((100_000, 64), np.float32))  # 26 MB
    write_index(tmp_path, encoder, vectors, PackedTexts.pack(map(str, range(100_000))))
    encoder.encode(TEXTS * 4)  # any kernel compiles now
    tracemalloc.start()
    try:
        hits = Index.load(tmp_path).search(TEXTS * 4)
        assert tracemalloc.get_traced_memory()[1] < 4_000_000
    finally:
        tracemalloc.stop()
    assert hits[0][0].text == str((vectors @ encoder.encode(TEXTS[0])).argmax())


def test_an_index_sees_that_other_layers_are_pooled():
    index = Index(tinyct.train("simcse", TEXTS, steps=0).model)
    index.add(TEXTS)
    tinyct.train("consert", TEXTS, model=index.encoder, steps=0)
    with pytest.raises(TinyctError, match="the encoder has changed"):
        index.search(TEXTS[0])
