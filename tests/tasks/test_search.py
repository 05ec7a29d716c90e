import copy
import sys
import threading
import time
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

import tinyct
from helpers import PIXELS, TEXTS, tiny_encoder
from tinyct import Encoder, Index, TinyctError
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.models import batching
from tinyct.models.checkpoints.sentence_transformers_folder import SIMILARITIES
from tinyct.tasks.embedding import SearchConfig, unit_rows
from tinyct.tasks.search import knn, persistence
from tinyct.tasks.search.persistence import FILE, SavedIndex, write_index
from tinyct.tasks.search.storage import Segment, Store, StringArray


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
        patch.setattr(knn, "ROWS", block)
        patch.setattr(knn, "QUERIES", 3)
        scores, found = knn.nearest(queries, corpus, top, own)
    exact = (queries[:, None].astype(np.float64) * corpus).sum(axis=2).astype(np.float32)
    for n in range(5):
        order = [row for row in np.argsort(-exact[n], kind="stable") if row != own[n]][:top]
        assert found[n].tolist() == (order + [-1])[: min(top, rows)]
        np.testing.assert_array_equal(scores[n, : len(order)], exact[n, order])


@pytest.mark.parametrize("similarity", ["dot", "euclidean", "manhattan"])
@given(st.integers(1, 150), st.integers(1, 12), st.sampled_from([1, 7, 999]), st.sampled_from([1e-3, 1, 1e3]))
def test_blocks_give_what_a_full_sort_gives_by_every_measure(similarity, rows, top, block, scale):
    rng = np.random.default_rng(rows)
    spread = rng.choice([1, 1e-3, 1e-6], (30, 1))
    pool = (scale * (rng.normal(size=97) + spread * rng.normal(size=(30, 97)))).astype(np.float32)
    corpus = pool[rng.integers(30, size=rows)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(knn, "ROWS", block)
        scores, found = knn.nearest(pool[:5], corpus, top, similarity=similarity)
    queries = pool[:5, None].astype(np.float64)
    exact = {
        "dot": (queries * corpus).sum(axis=2),
        "euclidean": -np.sqrt(((queries - corpus) ** 2).sum(axis=2)),
        "manhattan": -np.abs(queries - corpus).sum(axis=2),
    }[similarity].astype(np.float32)
    np.testing.assert_array_equal(found, np.argsort(-exact, axis=1, kind="stable")[:, :top])
    np.testing.assert_array_equal(scores, np.take_along_axis(exact, found, axis=1))


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_vectors_that_are_not_finite_are_refused_by_every_measure(similarity):
    with pytest.raises(TinyctError, match="NaN"):
        knn.nearest(np.ones((1, 2), "f4"), np.full((3, 2), np.nan, "f4"), 1, similarity=similarity)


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
        ("tinyct_format", lambda _: "4", "newer tinyct"),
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
    monkeypatch.setattr(knn, "BLOCK", 2**16)
    vectors = unit_rows(np.random.default_rng(0).standard_normal((100_000, 64), np.float32))  # 26 MB
    entries = Segment.of(vectors, StringArray.pack(map(str, range(100_000))))
    write_index(tmp_path, SavedIndex(encoder, entries, len(entries), SearchConfig.of(encoder)))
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


def assert_scores(index, query, expected):
    """`expected` is the score of each row."""
    hits = index.search(query, top=len(expected))
    assert [hit.row for hit in hits] == np.argsort(-expected).tolist()
    np.testing.assert_allclose([hit.score for hit in hits], -np.sort(-expected), rtol=1e-5)


def scores_of(encoder, query, texts, query_prompt="", document_prompt=""):
    documents = encoder.encode(texts, prompt=document_prompt)
    return encoder.similarity(encoder.encode(query, prompt=query_prompt), documents)[0]


@pytest.mark.parametrize("similarity", SIMILARITIES)
def test_an_index_ranks_by_the_stated_measure_and_records_it(similarity, tmp_path):
    encoder = tiny_encoder()
    encoder.similarity_fn_name = similarity
    expected = scores_of(encoder, "a cat", TEXTS)
    index = Index(encoder)
    index.add(TEXTS[:8])
    index.save(tmp_path)
    for index in Index.load(tmp_path), Index.load(tmp_path, encoder=tiny_encoder()):
        index.add(TEXTS[8:])
        assert_scores(index, "a cat", expected)


@pytest.mark.parametrize(
    "prompts, default, expected",
    [
        ({"query": "the ", "document": ""}, "query", ("the ", "")),
        ({"query": "the "}, "query", ("the ", "")),
        ({"query": "", "passage": "a "}, "passage", ("", "a ")),
        ({"corpus": "a ", "other": "my "}, "other", ("my ", "a ")),
        ({"other": "my "}, None, ("", "")),
    ],
)
def test_an_empty_prompt_is_used_and_a_missing_one_is_the_default(prompts, default, expected):
    encoder = tiny_encoder()
    encoder.prompts = prompts
    encoder.default_prompt_name = default
    assert (encoder.prompt_for("query"), encoder.prompt_for("document")) == expected
    index = Index(encoder)
    index.add(TEXTS)
    assert_scores(index, "a cat", scores_of(encoder, "a cat", TEXTS, *expected))


@pytest.mark.parametrize("saved_rows", [0, 8])
def test_an_index_remembers_the_prompts_that_it_was_given(encoder, tmp_path, saved_rows):
    index = Index(encoder, query_prompt="the dog ", document_prompt="my ")
    index.add(TEXTS[:saved_rows])
    index.save(tmp_path)
    assert encoder.prompts == {}
    for given_now, used in (None, "the dog "), ("", ""):
        index = Index.load(tmp_path, query_prompt=given_now, document_prompt="my ")
        index.add(TEXTS[saved_rows:])
        assert_scores(index, "a cat", scores_of(encoder, "a cat", TEXTS, used, "my "))
    with pytest.raises(TinyctError, match="made with the document prompt 'my '"):
        Index.load(tmp_path, document_prompt="")


def test_a_prompt_is_a_text_and_only_for_texts(encoder):
    with pytest.raises(TinyctError, match="query prompt should be a text"):
        Index(encoder, query_prompt=["a"])
    with pytest.raises(TinyctError, match="does not apply to images"):
        Index(tinyct.train("simclr", PIXELS, steps=0).model, document_prompt="a")


@pytest.mark.parametrize("objective, inputs", [("simcse", TEXTS), ("simclr", PIXELS)])
def test_an_index_whose_own_folder_was_trained_is_refused(objective, inputs, tmp_path):
    index = Index(tinyct.train(objective, inputs, steps=0).model)
    index.add(inputs)
    index.save(tmp_path)
    own = tmp_path / "encoder"
    tinyct.train(objective, inputs, model=own, out=own, overwrite=True, steps=1, lr=1e-6)
    for encoder in None, Encoder.load(own):
        with pytest.raises(TinyctError, match="another model"):
            Index.load(tmp_path, encoder=encoder)
    assert Index.load(tmp_path, encoder=index.encoder).search(inputs[3]) == index.search(inputs[3])


def test_settings_that_a_save_tidies_do_not_make_another_model(tmp_path):
    encoder = tiny_encoder(dtype=np.float64)
    encoder.max_seq_length = 1000
    encoder.pooling.last_layers = (0.1, 0.3)
    index = Index(encoder)
    index.add(TEXTS)
    index.save(tmp_path)
    assert Index.load(tmp_path).search(TEXTS[5])[0].row == 5


def write_format_1(folder, encoder, document_prompt="", noise=0):
    vectors = encoder.encode(TEXTS, prompt=document_prompt, normalize_embeddings=True) + np.float32(noise)
    texts = StringArray.pack(TEXTS)
    encoder.save(folder / "encoder")
    arrays = {"vectors": vectors, "texts": texts.data, "offsets": texts.offsets}
    write_safetensors(folder / FILE, arrays, {"tinyct_format": "1"})


def test_format_1_keeps_the_cosine_and_the_prompts_that_it_was_made_with(tmp_path):
    encoder = tiny_encoder()
    expected = scores_of(encoder, "a cat", [*TEXTS, "a horse"], "the ", "the ")
    encoder.similarity_fn_name = "dot"
    encoder.prompts = {"query": "the ", "document": ""}
    encoder.default_prompt_name = "query"
    write_format_1(tmp_path, encoder, document_prompt="the ")
    index = Index.load(tmp_path)
    index.add("a horse")
    index.save(tmp_path)
    assert_scores(index, "a cat", expected)
    assert_scores(Index.load(tmp_path), "a cat", expected)


def test_format_1_may_be_as_rough_as_bfloat16_only_if_its_folder_was_never_trained(encoder, tmp_path):
    write_format_1(tmp_path, encoder, noise=1e-3)
    config = tmp_path / "encoder/config.json"
    config.write_text(config.read_text().replace('"tinyct_format": 2', '"tinyct_format": 1'))
    assert len(Index.load(tmp_path)) == 12
    (tmp_path / "encoder/training_state.safetensors").touch()
    with pytest.raises(TinyctError, match="another model"):
        Index.load(tmp_path)


@pytest.mark.skipif(not Path("/proc/self/maps").exists(), reason="needs Linux's list of mapped files")
def test_on_windows_a_loaded_index_leaves_its_file_free_to_be_replaced(saved, monkeypatch):
    for platform, is_mapped in ("win32", False), ("linux", True):
        monkeypatch.setattr(persistence, "sys", SimpleNamespace(platform=platform))
        index = Index.load(saved)
        assert (str(saved / FILE) in Path("/proc/self/maps").read_text()) == is_mapped
        index.save(saved)
        assert index.search(TEXTS[4])[0].row == 4


def test_a_copy_of_an_index_grows_apart(saved):
    index = Index.load(saved)
    index.add("a horse")
    twin = copy.deepcopy(index)
    twin.add("a cat")
    assert (len(index), twin.search("a cat")[0].row) == (13, 13)


def yield_between_lines(frame, event, _):
    """A trace function. Left alone, threads seldom switch within the few lines of Index that matter."""
    is_of_index = frame.f_globals.get("__name__") in (Index.__module__, Store.__module__)
    if not is_of_index or frame.f_code.co_name.startswith("<"):
        return None
    time.sleep(1e-4)
    return yield_between_lines


CALLS = st.tuples(
    st.sampled_from(["add", "add", "search", "save", "load"]),
    st.lists(st.sampled_from(TEXTS), min_size=1, max_size=4),
)


@given(st.lists(st.lists(CALLS, min_size=1, max_size=6), min_size=2, max_size=4), st.booleans())
def test_any_order_of_calls_from_several_threads_leaves_each_text_with_its_own_vector(
    encoder, tmp_path_factory, threads, starts_loaded
):
    folder = tmp_path_factory.mktemp("index")
    vector_of = dict(zip(TEXTS, encoder.encode(TEXTS, normalize_embeddings=True)))
    index = Index(encoder)
    index.add(TEXTS[0])
    index.save(folder)
    if starts_loaded:
        index = Index.load(folder)
    start = threading.Barrier(len(threads))

    def texts_in(index, queries):
        """By row. Each must score as its own vector does."""
        for query, hits in zip(queries, index.search(queries, top=1000)):
            assert sorted(hit.row for hit in hits) == list(range(len(hits)))
            for hit in hits:
                assert hit.score == pytest.approx(vector_of[query] @ vector_of[hit.text], abs=1e-5)
        return [hit.text for hit in sorted(hits)]

    def work(calls):
        sys.settrace(yield_between_lines)  # for this thread alone
        start.wait()
        seen = []
        for call, texts in calls:
            if call == "add":
                index.add(texts)
            elif call == "save":
                index.save(folder)
            else:
                seen.append(texts_in(Index.load(folder) if call == "load" else index, texts))
        return seen

    with ThreadPoolExecutor(len(threads)) as pool:
        seen = [texts for each in pool.map(work, threads) for texts in each]
    index.save(folder)
    final = texts_in(index, TEXTS)
    added = [text for calls in threads for call, texts in calls if call == "add" for text in texts]
    assert sorted(final) == sorted([TEXTS[0], *added])
    assert texts_in(Index.load(folder), TEXTS) == final
    assert all(texts == final[: len(texts)] for texts in seen)
