"""Put tinyct behind MTEB's EncoderProtocol: python examples/integrations/mteb_model.py MODEL [TASK ...]

With tasks, such as STSBenchmark, MTEB downloads their data and scores the model: pip install mteb.
With none, this calls the class as MTEB would, on three sentences.
"""

import argparse
from collections.abc import Iterable
from typing import Any

import numpy as np

import tinyct


class MTEBModel:
    def __init__(
        self, model_name: str, revision: str | None = None, *, device: str | None = None, **loading: Any
    ):
        self.name = model_name
        self.revision = revision
        self.encoder = tinyct.Encoder.load(model_name, revision=revision, device=device or "cpu", **loading)

    def encode(self, inputs: Iterable[dict[str, Any]], *, prompt_type: Any = None, **_: Any) -> np.ndarray:
        """Return a vector for each text of a DataLoader. `prompt_type` is "query", "document" or None."""
        texts = (text for batch in inputs for text in batch["text"])  # tinyct makes its own batches
        prompt = None if prompt_type is None else self.encoder.prompt_for(prompt_type)
        return self.encoder.encode(texts, prompt=prompt)

    def similarity(self, a: Any, b: Any) -> np.ndarray:
        """Compare each vector of a with each of b, (N, M). Of two single vectors, MTEB expects a scalar."""
        scores = self.encoder.similarity(a, b)
        return scores[0, 0] if np.ndim(a) == np.ndim(b) == 1 else scores

    def similarity_pairwise(self, a: Any, b: Any) -> np.ndarray:
        """Compare each vector of a with the same row of b, (N,)."""
        return np.array([self.similarity(x, y) for x, y in zip(np.atleast_2d(a), np.atleast_2d(b))])

    @property
    def mteb_model_meta(self) -> Any:
        """Describe the model to MTEB, which files its results under this name and revision."""
        from mteb.models import ModelMeta

        return ModelMeta.create_empty({"name": self.name, "revision": self.revision})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", help="such as sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("tasks", nargs="*", help="names of MTEB's tasks")
    options = parser.parse_args()
    model = MTEBModel(options.model)
    if options.tasks:
        import mteb

        # With a cache, a model that is trained again into the same folder would get its old scores.
        for result in mteb.evaluate(model, mteb.get_tasks(tasks=options.tasks), cache=None).task_results:
            print(f"{result.task_name}: {result.get_score():.4f}")
    else:
        documents = ["the dog sleeps", "prices rose"]
        query = model.encode([{"text": ["who sleeps?"]}], prompt_type="query")
        scores = model.similarity(query, model.encode([{"text": documents}], prompt_type="document"))
        for document, score in zip(documents, scores[0]):
            print(f"{score:.3f} {document}")
