"""POST /v1/embeddings, as OpenAI's API has it."""

import base64
import json
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import normalize
from tinyct.models.text_encoder import TextEncoder
from tinyct.serving.body import HTTPError, check_texts, optional_choice, optional_count

ROLES = {"query": "query", "document": "document", "search_query": "query", "search_document": "document"}


@dataclass
class EmbeddingJob:
    texts: list[str]
    prompt: str
    dimensions: int
    is_base64: bool


class Embeddings:
    def __init__(self, name: str, encoder: TextEncoder) -> None:
        self.name = name
        self.encoder = encoder
        self.width = encoder.get_sentence_embedding_dimension()
        self.default_prompt, _ = encoder.resolve_prompt(None)

    def parse(self, body: dict[str, Any]) -> EmbeddingJob:
        given = body.get("input")
        if _is_token_ids(given) or (isinstance(given, list) and any(map(_is_token_ids, given))):
            raise HTTPError(400, "input has token ids, which belong to another tokenizer: send text", "input")
        listed = [given] if isinstance(given, str) else given
        texts = check_texts(listed, "input", "a string or a list of strings")
        dimensions = optional_count(body, "dimensions") or self.width
        if dimensions > self.width:
            raise HTTPError(400, f"dimensions should be at most this model's {self.width}", "dimensions")
        input_type = optional_choice(body, "input_type", *ROLES)
        prompt = self.encoder.prompt_for(ROLES[input_type]) if input_type else self.default_prompt
        is_base64 = optional_choice(body, "encoding_format", "float", "base64") == "base64"
        return EmbeddingJob(texts, prompt, dimensions, is_base64)

    def run(self, jobs: list[EmbeddingJob]) -> list[str]:
        """Return each job's answer in JSON. The jobs that have the same prompt share one call of `encode`."""
        rows = {}
        for prompt in {job.prompt for job in jobs}:
            texts = [text for job in jobs if job.prompt == prompt for text in job.texts]
            rows[prompt] = iter(self.encoder.encode(texts, prompt=prompt))
        return [self.answer(job, np.array([next(rows[job.prompt]) for _ in job.texts])) for job in jobs]

    def answer(self, job: EmbeddingJob, vectors: np.ndarray) -> str:
        vectors = vectors[:, : job.dimensions]
        if job.dimensions < self.width and self.encoder.gives_unit_vectors():
            vectors = normalize(Tensor(vectors)).data
        tokenize = self.encoder.tokenizer.encode
        tokens = sum(len(tokenize(job.prompt + text, self.encoder.max_seq_length)) for text in job.texts)
        data = ",".join(
            f'{{"object":"embedding","index":{index},"embedding":{embedding}}}'
            for index, embedding in enumerate(map(_as_base64 if job.is_base64 else _as_floats, vectors))
        )
        usage = f'{{"prompt_tokens":{tokens},"total_tokens":{tokens}}}'
        return f'{{"object":"list","data":[{data}],"model":{json.dumps(self.name)},"usage":{usage}}}'


def _is_token_ids(value: Any) -> bool:
    return isinstance(value, list) and len(value) > 0 and all(type(item) is int for item in value)


def _as_base64(vector: np.ndarray) -> str:
    return f'"{base64.b64encode(vector.astype("<f4").tobytes()).decode()}"'


def _as_floats(vector: np.ndarray) -> str:
    """Write nine digits, which give a float32 back exactly. `json.dumps` writes 17, and takes longer."""
    template = ",".join(["%.9g"] * len(vector))
    return f"[{template % tuple(vector.tolist())}]"
