"""Retrieval: among all the documents of a data set, does each query find the relevant ones?"""

from typing import Any

from tinyct import backend
from tinyct.data.flags import corpus_flags, first_flags
from tinyct.data.retrieval import RetrievalDataset, load_corpus, load_retrieval
from tinyct.errors import check_count
from tinyct.models.cross_encoder import CrossEncoder
from tinyct.models.encoder import Encoder
from tinyct.tasks.embedding import SearchConfig
from tinyct.tasks.evaluation.metrics import ndcg, percentages
from tinyct.tasks.search.documents import encode_documents
from tinyct.tasks.search.ranking import Ranker, Ranking
from tinyct.tasks.search.rerank import fetch_depth, reranked


def evaluate_retrieval(
    encoder: Encoder,
    data: Any,
    *,
    top: int = 10,
    split: str | None = None,
    corpus: Any = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    rerank: CrossEncoder | None = None,
    rerank_depth: int | None = None,
    hybrid: bool = False,
    progress: bool = False,
    **read_options: Any,
) -> dict[str, float]:
    """Return recall@1, recall@top, mrr@top and ndcg@top (0 to 100), and counts of queries and documents.

    `data` is a file or a list of (query, document) or of (query, document, relevance); above 0 is relevant.
    Or it is a BEIR folder, whose `split` is "test" by default. The documents of `corpus` are searched too.
    A cross-encoder `rerank` reorders the `rerank_depth` nearest documents of each query.
    The search is an Index's: a long document scores as its best passage, and `hybrid` adds BM25.
    """
    top = check_count("top", top, 1)
    depth = fetch_depth(top, rerank, rerank_depth)
    config = SearchConfig.of(encoder, query_prompt, document_prompt)
    dataset = load_retrieval(data, split, **first_flags(data, [corpus], read_options))
    if corpus is not None:
        further = load_corpus(corpus, **corpus_flags(data, corpus, read_options))
        dataset = dataset.with_documents(document.text for document in further)
    rankings = rank_documents(encoder, dataset, config, depth, progress, hybrid, rerank)
    rankings = [ranking[:top] for ranking in rankings]
    means = percentages(score_queries(dataset, rankings, top))
    return means | {"queries": len(dataset.queries), "documents": len(dataset.documents)}


def rank_documents(
    encoder: Encoder,
    dataset: RetrievalDataset,
    config: SearchConfig,
    top: int,
    progress: bool,
    hybrid: bool = False,
    rerank: CrossEncoder | None = None,
) -> list[list[int]]:
    """Return each query's `top` documents, best first, without any that is the query itself."""
    queries = list(dataset.queries)
    vectors = config.embed_queries(encoder, queries, progress)
    segment = encode_documents(encoder, config, dataset.documents, progress=progress)
    with backend.threads(encoder.threads):
        found = Ranker(segment, config.similarity, is_hybrid=hybrid).best_texts(queries, vectors, top + 1)
    rankings = []
    for (scores, passages), query in zip(found, dataset.examples):
        is_other = segment.position_of(passages) != query.self_match
        rankings.append(Ranking(scores[is_other][:top], passages[is_other][:top]))
    if rerank is not None:
        rankings = reranked(rerank, queries, segment, rankings, top, progress)
    return [segment.position_of(passages).tolist() for _, passages in rankings]


def score_queries(dataset: RetrievalDataset, rankings: list[list[int]], top: int) -> dict[str, list[float]]:
    """Return each metric for each query. A query with no relevant document scores 0 on all."""
    scores = [_query_metrics(ranking, query.qrels, top) for ranking, query in zip(rankings, dataset.examples)]
    return {name: [score[name] for score in scores] for name in scores[0]}


def _query_metrics(ranking: list[int], qrels: dict[int, float], top: int) -> dict[str, float]:
    gains = [qrels.get(document, 0.0) for document in ranking]
    ranks = [rank for rank, gain in enumerate(gains, 1) if gain > 0]
    relevant = max(len(qrels), 1)
    return {
        "recall@1": ranks.count(1) / relevant,
        f"recall@{top}": len(ranks) / relevant,
        f"mrr@{top}": 1 / ranks[0] if ranks else 0.0,
        f"ndcg@{top}": ndcg(gains, qrels.values(), top),
    }
