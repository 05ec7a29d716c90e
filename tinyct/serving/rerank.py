"""POST /v1/rerank, as Cohere's and Jina's APIs have it."""

import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.models.cross_encoder import CrossEncoder
from tinyct.serving.body import HTTPError, check_texts, optional_choice, optional_count

MAX_QUERY_CHARACTERS = 32768  # the query is tokenized again with each document


@dataclass
class RerankJob:
    query: str
    texts: list[str]
    top_n: int | None
    return_documents: bool


class Rerank:
    def __init__(self, name: str, model: CrossEncoder) -> None:
        model.check_ranks()
        self.name = name
        self.model = model

    def parse(self, body: dict[str, Any]) -> RerankJob:
        (query,) = check_texts([body.get("query")], "query", "a string")
        if len(query) > MAX_QUERY_CHARACTERS:
            raise HTTPError(400, f"query should have at most {MAX_QUERY_CHARACTERS:,} characters", "query")
        documents = body.get("documents")
        if isinstance(documents, list):
            documents = [each.get("text") if isinstance(each, dict) else each for each in documents]
        texts = check_texts(documents, "documents", 'a list of strings, or of objects with a string "text"')
        return_documents = bool(optional_choice(body, "return_documents", True, False))
        return RerankJob(query, texts, optional_count(body, "top_n"), return_documents)

    def run(self, jobs: list[RerankJob]) -> list[str]:
        """Return each job's answer in JSON."""
        logits = iter(self.model.logits([(job.query, text) for job in jobs for text in job.texts]))
        return [self.answer(job, np.array([next(logits) for _ in job.texts], np.float64)) for job in jobs]

    def answer(self, job: RerankJob, logits: np.ndarray) -> str:
        # The sigmoid, whatever activation the model names: clients expect a score from 0 to 1.
        scores = np.exp(-np.logaddexp(0, -logits))
        order = np.argsort(-logits, kind="stable")[: job.top_n].tolist()
        results = [{"index": index, "relevance_score": scores[index]} for index in order]
        if job.return_documents:
            for result in results:
                result["document"] = {"text": job.texts[result["index"]]}
        encoder = self.model.encoder
        pairs = (encoder.tokenizer.encode_pair(job.query, text, encoder.max_seq_length) for text in job.texts)
        tokens = sum(len(ids) for ids, _, _ in pairs)
        return json.dumps({"model": self.name, "results": results, "usage": {"total_tokens": tokens}})
