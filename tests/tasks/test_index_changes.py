"""Ids, metadata, filters, replacing and removing."""

import datetime
import json
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import TEXTS, tiny_encoder
from tinyct import Index, TinyctError
from tinyct.io.storage.safetensors import is_mapped, read_safetensors, write_safetensors
from tinyct.models.checkpoints.sentence_transformers_folder import SIMILARITIES
from tinyct.tasks.embedding import unit_rows
from tinyct.tasks.search import knn
from tinyct.tasks.search.filters import Postings
from tinyct.tasks.search.persistence import FILE, TEXT_ARRAYS

RECORDS = [
    {"year": 1999, "tags": ["pet", "lazy"]},
    {"year": "1999", "seen": True},
    {"year": 2001.0, "seen": 1, "by": {"name": "Zoë"}},
    {"year": None},
    {},
]


@pytest.fixture(scope="module")
def encoder():
    return tiny_encoder()


@pytest.fixture
def index(encoder):
    index = Index(encoder)
    index.add(TEXTS[:5], ids=list("abcde"), metadata=RECORDS)
    return index


def contents(index, where=None):
    return [(h.row, h.id, h.text, h.metadata) for h in sorted(index.search("dog", 1000, where=where))]


def test_a_hit_is_still_three_with_its_id_and_metadata_beside(index):
    (hit,) = index.search(TEXTS[0], 1)
    row, score, text = hit
    assert hit == (0, score, TEXTS[0]) and hash(hit) == hash((row, score, text)) and hit[-1] == text
    further = {"id": "a", "metadata": RECORDS[0], "passage": text}
    assert hit._asdict() == {"row": 0, "score": score, "text": text, **further}
    assert json.dumps(hit) == json.dumps([row, score, text]) and "id='a'" in repr(hit)
    for copy in pickle.loads(pickle.dumps(hit)), hit._replace(score=score):
        assert copy._asdict() == hit._asdict()


@pytest.mark.parametrize(
    "where, ids",
    [
        ({}, "abcde"),
        ({"year": 1999}, "a"),
        ({"year": np.float32(1999)}, "a"),
        ({"year": "1999"}, "b"),
        ({"year": [1999, "1999", 2001]}, "abc"),
        ({"year": range(1990, 2010)}, "ac"),
        ({"year": []}, ""),
        ({"year": None}, "d"),
        ({"seen": True}, "b"),
        ({"seen": 1}, "c"),
        ({"year": {1999, 2001}, "seen": 1}, "c"),
        ({"tags": "lazy"}, "a"),
        ({"by.name": "Zoë"}, "c"),
        ({"month": 1999}, ""),
    ],
)
def test_a_filter_keeps_the_texts_that_match(index, where, ids):
    assert index.search("dog", where=where) == [hit for hit in index.search("dog") if hit.id in ids]


@pytest.mark.parametrize("where", ["year=1999", {1: 2}, {"year": {"$in": 3}}, {"year": [[1]]}, {"year": len}])
def test_a_filter_of_another_shape_is_refused(index, where):
    with pytest.raises(TinyctError, match="^where"):
        index.search("dog", where=where)


def test_the_index_keeps_its_own_copy_of_the_metadata(encoder):
    record = {"tags": ["pet"], "count": np.int64(3)}
    index = Index(encoder)
    index.add("a dog", ids=np.int32(7), metadata=record)
    record["tags"].append("given")
    index.search("dog")[0].metadata["tags"].append("found")
    assert contents(index) == [(0, 7, "a dog", {"tags": ["pet"], "count": 3})]


@pytest.mark.parametrize(
    "options, cause",
    [
        ({"ids": ["a"]}, "one id, but there are 1 for 2"),
        ({"ids": "ab"}, "one id, but there are 1 for 2"),
        ({"ids": ["a", "a"]}, "'a' is given to more than one"),
        ({"ids": {"a", "b"}}, "a set has no order"),
        ({"ids": ["a", 1.5]}, "not 1.5"),
        ({"ids": ["a", True]}, "not True"),
        ({"ids": ["a", None]}, "not None"),
        ({"metadata": {"year": [1, 2]}}, "one dict of metadata, but there are 1 for 2"),
        ({"metadata": [{}, "x"]}, "should be a dict"),
        ({"metadata": [{}, {1: 2}]}, "keys are strings"),
        ({"metadata": [{}, {"on": datetime.date(1999, 1, 1)}]}, "'on' is not JSON: it holds a date"),
        ({"metadata": [{}, {"size": float("nan")}]}, "'size' is not JSON"),
    ],
)
def test_a_refused_add_changes_nothing(index, options, cause):
    before = contents(index)
    with pytest.raises(TinyctError, match=cause):
        index.add(["one", "two"], **{"ids": ["a", "z"]} | options)
    index.add("three")
    assert contents(index) == [*before, (5, 5, "three", {})]


def test_a_row_is_an_id_that_can_be_replaced_but_that_replaces_nothing(encoder):
    index = Index(encoder)
    index.add(["zero", "one"])
    index.add(["new zero", "text one", "five"], ids=[0, "1", 5])
    with pytest.raises(TinyctError, match="row 5 cannot be a new text's id"):
        index.add("another")
    assert [entry[:2] for entry in contents(index)] == [(1, 1), (2, 0), (3, "1"), (4, 5)]


def test_an_unknown_id_removes_nothing(index):
    with pytest.raises(TinyctError, match="no text has the id 0"):
        index.remove(["a", 0])
    assert len(index) == 5
    index.remove(["a", "a"])
    with pytest.raises(TinyctError, match="no text has the id 'a'"):
        index.remove("a")
    assert len(index) == 4


def test_what_was_removed_or_replaced_is_in_no_file(index, tmp_path):
    index.add(["secret text", "old text"], ids=["secret id", "f"], metadata=[{"secret": 1}, {"old": 1}])
    index.add("new text", ids="f")
    index.remove("secret id")
    index.save(tmp_path)
    data = (tmp_path / FILE).read_bytes()
    assert b"new text" in data
    assert not [word for word in (b"secret", b"old text", b'"old"') if word in data]
    assert len(read_safetensors(tmp_path / FILE)[0]["vectors"]) == 6


def test_a_loaded_index_stays_mapped_through_a_filter_and_a_removal(index, tmp_path):
    index.save(tmp_path)
    loaded = Index.load(tmp_path)
    loaded.remove("b")
    assert [hit.id for hit in loaded.search("dog", where={"year": [1999, "1999"]})] == ["a"]
    entries = loaded._store.entries()
    assert all(map(is_mapped, [entries.vectors, entries.rows, entries.metadata.data, *entries.postings]))


def test_a_file_without_ids_has_its_rows_for_them(index, tmp_path):
    index.save(tmp_path)
    arrays, facts = read_safetensors(tmp_path / FILE)
    write_safetensors(tmp_path / FILE, {name: arrays[name] for name in TEXT_ARRAYS}, facts)
    loaded = Index.load(tmp_path)
    loaded.remove(4)
    loaded.add(TEXTS[5])
    assert contents(loaded) == [(n, n, TEXTS[n], {}) for n in (0, 1, 2, 3, 5)]


def test_a_terms_hash_is_part_of_the_format():
    assert Postings.of([{"year": 1999}]).terms.tolist() == [-1259938392525946363]


@pytest.mark.parametrize(
    "name, damage",
    [
        ("rows", lambda x: x[::-1]),
        ("rows", lambda x: x[1:]),
        ("ids", lambda x: x * 0),
        ("id_offsets", lambda x: x[1:]),
        ("metadata", lambda x: x[1:]),
        ("terms", lambda x: x[1:]),
        ("term_places", lambda x: x + 5),
        ("term_places", lambda x: None),
    ],
)
def test_damaged_ids_or_metadata_are_refused(index, tmp_path, name, damage):
    index.save(tmp_path)
    arrays, facts = read_safetensors(tmp_path / FILE)
    arrays[name] = damage(arrays[name])
    write_safetensors(tmp_path / FILE, {key: x for key, x in arrays.items() if x is not None}, facts)
    with pytest.raises(TinyctError, match="damaged"):
        Index.load(tmp_path).search("dog", where={"year": 1999})


CALLS = st.tuples(
    st.sampled_from(["add", "add", "add without ids", "remove", "remove", "reload", "pickle", "search"]),
    st.lists(st.sampled_from("abcd"), unique=True),
    st.integers(0, 8),
)


@given(st.lists(CALLS, max_size=14))
def test_any_order_of_changes_gives_what_a_dict_gives(encoder, tmp_path_factory, calls):
    folder = tmp_path_factory.mktemp("index")
    score_of = dict(zip(TEXTS, encoder.similarity(encoder.encode("dog"), encoder.encode(TEXTS))[0]))
    index = Index(encoder)
    held = {}
    next_row = 0
    for call, ids, n in [*calls, ("search", [], 0), ("reload", [], 0), ("search", [], 1)]:
        if call.startswith("add"):
            rows = range(next_row, next_row + len(ids))
            texts = TEXTS[n : n + len(ids)]
            records = [{"kind": row % 3} for row in rows]
            index.add(texts, ids=ids if call == "add" else None, metadata=records)
            held |= {entry[1]: entry for entry in zip(rows, ids if call == "add" else rows, texts, records)}
            next_row += len(ids)
        elif call == "remove":
            gone = list(held)[n % 3 :][: len(ids)]
            index.remove(gone)
            held = {id: entry for id, entry in held.items() if id not in gone}
        elif call == "reload":
            index.save(folder)
            index = Index.load(folder, encoder=encoder)
        elif call == "pickle":
            index = pickle.loads(pickle.dumps(index))
        else:
            expected = sorted(held.values())
            assert contents(index) == expected
            assert contents(index, {"kind": n % 3}) == [entry for entry in expected if entry[0] % 3 == n % 3]
            assert all(h.score == pytest.approx(score_of[h.text], abs=1e-5) for h in index.search("dog"))
        assert len(index) == len(held)


def test_a_search_sees_a_replacement_whole(index):
    def replace(n):
        index.add(TEXTS[n % 10 : n % 10 + 2], ids=["a", "b"], metadata=[{"version": n}] * 2)
        found = {id: metadata for _, id, _, metadata in contents(index)}
        assert len(index) == 5 and sorted(found) == list("abcde") and found["a"] == found["b"]

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(replace, range(40)))
    assert index._store.size <= 2 * len(index)


@pytest.mark.parametrize("similarity", SIMILARITIES)
@given(st.integers(1, 150), st.integers(1, 12), st.sampled_from([1, 7, 999]), st.sampled_from([0, 0.1, 0.5]))
def test_a_mask_gives_what_a_corpus_of_its_rows_gives(similarity, count, top, block, share):
    rng = np.random.default_rng(count)
    pool = unit_rows(rng.standard_normal((40, 8), np.float32))
    corpus = pool[rng.integers(40, size=count)]
    allowed = rng.random(count) < share
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(knn, "ROWS", block)
        scores, rows = knn.nearest(pool[:3], corpus, top, similarity=similarity, allowed=allowed)
    expected_scores, places = knn.nearest(pool[:3], corpus[allowed], top, similarity=similarity)
    np.testing.assert_array_equal(scores, expected_scores)
    np.testing.assert_array_equal(rows, np.flatnonzero(allowed)[places])
