"""All of a text can be found: passages, keywords beside the vectors, and bits before them."""

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import TEXTS, tiny_cross_encoder, tiny_encoder
from tinyct import Index, TinyctError, tasks
from tinyct.tasks.embedding import unit_rows
from tinyct.tasks.search import binary, ranking
from tinyct.tasks.search.bm25 import BM25, terms_of
from tinyct.tasks.search.knn import largest
from tinyct.tasks.search.passages import passage_spans
from tinyct.tasks.search.storage import Segment, StringArray

ENCODER = tiny_encoder()
START = "\n\n".join(TEXTS[:4] * 2)
LONG = [f"{START}\n\n# a\n\n{text}" for text in TEXTS[4:]]  # they differ only past the limit
LAST = [f"# a\n\n{text}" for text in TEXTS[4:]]


def index_of(texts, **options):
    index = Index(ENCODER, **options)
    index.add(texts)
    return index


@given(
    st.lists(st.sampled_from([*TEXTS, " ", "\n", "\n\n", "\n# a\n", "狗" * 50, "x" * 200, ". "])).map("".join)
)
def test_passages_hold_all_of_a_text_in_order_and_each_fits_the_model(text):
    spans = passage_spans(text, ENCODER, "now ")
    assert spans == sorted(spans)
    assert all(any(a <= n < b for a, b in spans) for n, char in enumerate(text) if not char.isspace())
    assert all(len(ENCODER.tokenizer.encode("now " + text[a:b])) <= ENCODER.max_seq_length for a, b in spans)


def test_neighbouring_passages_overlap_except_at_a_heading():
    text = "the dog.\n" * 20 + "\n# a\n" + "the cat.\n" * 20
    spans = passage_spans(text, ENCODER, "")
    gaps = [start for (_, end), (start, _) in zip(spans, spans[1:]) if start >= end]
    assert len(spans) > 3 and gaps == [text.index("#")]


@pytest.mark.parametrize("vectors", ["float32", "binary"])
def test_a_text_comes_back_once_with_its_best_passage(vectors, tmp_path):
    index = index_of(["gone " * 99, *LONG], vectors=vectors)
    index.remove(0)
    index.save(tmp_path)
    loaded = Index.load(tmp_path)
    assert loaded.vectors == vectors
    for each in index, loaded, pickle.loads(pickle.dumps(loaded)):
        for text, last in zip(LONG, LAST):
            hits = each.search(last, top=99)
            assert (hits[0].text, hits[0].passage, hits[0].score) == (text, last, pytest.approx(1))
            assert sorted(hit.row for hit in hits) == list(range(1, len(LONG) + 1))
        assert len({hit.row for hit in each.search(TEXTS[0], top=3)}) == 3


def test_one_text_with_all_the_best_passages_hides_no_other():
    index = index_of(["the dog.\n" * 900, *TEXTS])
    every = index.search("dog", 99)
    hits = index.search(next(hit.passage for hit in every if hit.row == 0), 3)
    assert hits[0].row == 0 and len({hit.row for hit in hits}) == 3


def test_evaluation_and_reranking_read_the_same_passages():
    assert tasks.evaluate_retrieval(ENCODER, list(zip(LAST, LONG)))["recall@1"] == 100
    reranker = tiny_cross_encoder()
    reranker.encoder.max_seq_length = 40
    (hit,) = index_of(LONG[:1]).search("dog", rerank=reranker)
    assert hit.score == pytest.approx(reranker.predict([("dog", hit.passage)])[0], abs=1e-5)


def test_a_texts_terms_are_its_words_their_parts_and_their_stems():
    assert terms_of("Ｅrr-42, flows") == ["err-42", "flows", "err", "42", "flows*"]
    assert terms_of("小狗x") == ["小", "狗", "小狗", "x"]
    assert terms_of("किताब") == ["किताब"]


def test_bm25_is_its_formula():
    scores = BM25.of([["a", "a", "b"], ["b"], []]).scores(["a", "b", "c"], 3)
    a, b = math.log(1 + 2.5 / 1.5), math.log(1 + 1.5 / 2.5)
    long, short = (1.5 * (0.25 + 0.75 * length / (4 / 3)) for length in (3, 1))
    np.testing.assert_allclose(scores, [a * 2 / (2 + long) + b / (1 + long), b / (1 + short), 0], rtol=1e-6)


@pytest.mark.parametrize("vectors", ["float32", "binary"])
@pytest.mark.parametrize("code", ["ERR_4021", "错误"])
def test_hybrid_search_finds_an_identifier_that_the_vectors_miss(vectors, code, tmp_path):
    texts = [f"{text} ERR_{n}" for n, text in enumerate(["a dog", "the cat"] * 150)]
    index = index_of([*texts, f"{START} 了{code}了", code], vectors=vectors)
    index.remove(301)
    assert index.search(code)[0].row != 300
    hits = index.search(code, hybrid=True)
    assert hits[0].row == 300 and code in hits[0].passage
    index.save(tmp_path)
    assert Index.load(tmp_path).search(code, hybrid=True) == hits
    assert index.search(code, hybrid=True, where={"no": 1}) == Index(ENCODER).search(code, hybrid=True) == []


@given(st.lists(st.integers(0, 9), max_size=400), st.integers(1, 5))
def test_largest_takes_the_first_among_equals(values, top):
    scores = np.array(values, np.int16)
    assert largest(scores, top).tolist() == sorted(np.argsort(-scores, kind="stable")[:top])


@pytest.mark.parametrize("has_bitwise_count", [True, False])
def test_bits_choose_the_candidates_and_the_vectors_score_them(has_bitwise_count, monkeypatch):
    monkeypatch.setattr(binary, "BLOCK", 1000)
    monkeypatch.setattr(ranking, "SHORTLISTED", 400)
    monkeypatch.setattr(ranking, "RESCORED", 60)
    if not has_bitwise_count:
        monkeypatch.delattr(np, "bitwise_count", raising=False)
    rng = np.random.default_rng(0)
    vectors = unit_rows((rng.normal(size=(5020, 12)) @ rng.normal(size=(12, 200)) + 3).astype(np.float32))
    segment = Segment.of(vectors[20:], StringArray.pack([""] * 5000))
    exact, rough = (
        ranking.Ranker(segment, "cosine", np.arange(5000) % 2 == 0, is_binary).best_texts(
            [""] * 20, vectors[:20], 10
        )
        for is_binary in (False, True)
    )
    assert np.mean([np.isin(a.passages, b.passages) for a, b in zip(exact, rough)]) >= 0.95
    np.testing.assert_allclose([x.scores[0] for x in rough], [x.scores[0] for x in exact], atol=1e-6)
    with pytest.raises(TinyctError, match="'float32' or 'binary'"):
        Index(ENCODER, vectors="int8")
