import numpy as np
import pytest

import tinyct
from helpers import PIXELS, ROWS, TEXTS, tiny_cross_encoder, tiny_encoder
from tinyct import Index, TinyctError, tasks


@pytest.fixture(scope="module")
def reranker():
    return tiny_cross_encoder()


@pytest.fixture(scope="module")
def index():
    index = Index(tiny_encoder())
    index.add(TEXTS, ids=[f"t{n}" for n in range(12)], metadata=[{"odd": n % 2} for n in range(12)])
    return index


@pytest.mark.parametrize("depth, fetched", [(None, 12), (5, 5), (1, 3)])
@pytest.mark.parametrize("where", [None, {"odd": 1}, {"odd": 2}])
def test_the_nearest_are_put_in_the_rerankers_order(index, reranker, depth, fetched, where):
    queries = ["a cat", "the horse"]
    found = index.search(queries, 3, where=where, rerank=reranker, rerank_depth=depth)
    for query, hits in zip(queries, found, strict=True):
        nearest = index.search(query, fetched, where=where)
        ranked = reranker.rank(query, [hit.text for hit in nearest], top_k=3)
        assert [hit.id for hit in hits] == [nearest[each["corpus_id"]].id for each in ranked]
        assert [hit.score for hit in hits] == pytest.approx([each["score"] for each in ranked], abs=1e-5)


def test_retrieval_scores_the_reranked_list_and_a_query_does_not_find_itself(index, reranker):
    pairs = ROWS["pair"]
    ranks = []
    for query, own in pairs:
        others = [document for _, document in pairs if document != query]
        ranked = reranker.rank(query, others, return_documents=True)
        ranks.append(1 + [each["text"] for each in ranked].index(own))
    scores = tasks.evaluate_retrieval(index.encoder, pairs, top=5, rerank=reranker)
    assert scores["mrr@5"] == pytest.approx(100 * np.mean([(rank <= 5) / rank for rank in ranks]))
    plain = tasks.evaluate_retrieval(index.encoder, pairs, top=5)
    shallow = tasks.evaluate_retrieval(index.encoder, pairs, top=5, rerank=reranker, rerank_depth=5)
    assert shallow["recall@5"] == plain["recall@5"] and scores != plain


def test_what_cannot_rerank_is_refused(index, reranker):
    for options, cause in [
        ({"rerank": index.encoder}, "takes a CrossEncoder, not TextEncoder"),
        ({"rerank_depth": 5}, "without a model to rerank with"),
        ({"rerank": reranker, "rerank_depth": 0}, "rerank_depth should be"),
    ]:
        with pytest.raises(TinyctError, match=cause):
            index.search("dog", **options)
    with pytest.raises(TinyctError, match="this index holds images"):
        Index(tinyct.train("simclr", PIXELS, steps=0).model).search(PIXELS[0], rerank=reranker)
