"""A cross-encoder reads a query and a document as one sequence, and its classifier scores the pair.

Each token of one text attends to the other's, so it ranks better than two vectors that were made apart.
But nothing can be computed ahead of the query, so it serves to rerank a short list.
"""

import copy
import os
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError, check_count
from tinyct.models.encoder import Encoder, track
from tinyct.models.pooling import DENSE_ACTIVATIONS
from tinyct.models.sequence_classification import all_logits, score_activation
from tinyct.models.text_encoder import require_text_encoder
from tinyct.nn import softmax
from tinyct.text.tokenizer import check_text, check_texts, refuse_table


class CrossEncoder:
    """Get one from `CrossEncoder.load`, or make one of an Encoder that classifies pairs."""

    def __init__(self, encoder: Encoder) -> None:
        self.encoder = require_text_encoder(encoder)
        if self.encoder.origin.family.model_type == "qwen3" and encoder.heads.keys() == {"lm"}:
            from tinyct.models.architectures.qwen_reranker import make_reranker

            self.encoder = copy.copy(self.encoder)  # the caller's stays a language model
            make_reranker(self.encoder)
        heads = self.encoder.heads
        if "classifier" not in heads:
            skipped = ", ".join(self.encoder.origin.skipped)
            known = f" that tinyct loads (it skipped {skipped})" if skipped else ""
            raise TinyctError(
                f"this model is no cross-encoder: it has no classifier{known} to score a pair with"
            )
        if heads["classifier"].config_entries.get("tinyct_texts") == 1:
            raise TinyctError("this model is no cross-encoder: its classifier takes single texts")
        if "judge" in heads:
            raise TinyctError("this model is no cross-encoder: it is CogLTX, which `tasks.predict` runs")

    @classmethod
    def load(
        cls, name_or_folder: str | os.PathLike[str], *, max_length: int | None = None, **loading: Any
    ) -> "CrossEncoder":
        """Open a checkpoint, with the keywords of `Encoder.load`. `max_length` limits a pair's tokens."""
        encoder = Encoder.load(name_or_folder, **loading)
        try:
            model = cls(encoder)
        except TinyctError as error:
            raise TinyctError(f"{name_or_folder}: {error}") from None
        if max_length is not None:
            max_length = check_count("max_length", max_length, encoder.tokenizer.num_pair_special_tokens + 2)
            model.encoder.max_seq_length = min(max_length, encoder.transformer.config.longest)
        return model

    def save(self, path: str | os.PathLike[str], *, dtype: str = "float32") -> None:
        self.encoder.save(path, dtype=dtype)

    def save_pretrained(self, path: str | os.PathLike[str], *, dtype: str = "float32") -> None:
        self.save(path, dtype=dtype)

    @property
    def num_labels(self) -> int:
        return len(self.encoder.heads["classifier"].labels)

    def logits(
        self, pairs: Iterable[Sequence[str]], *, batch_size: int | None = None, progress: bool = False
    ) -> np.ndarray:
        """Return logits: (N,) with one label, or else (N, labels). A pair's second text is segment 1."""
        pairs = _checked_pairs(pairs)
        windows = track(all_logits(self.encoder, pairs, batch_size), progress, len(pairs))
        logits = np.concatenate([np.empty((0, self.num_labels), np.float32), *windows])
        return logits[:, 0] if self.num_labels == 1 else logits

    def predict(
        self,
        pairs: Any,
        *,
        batch_size: int | None = None,
        show_progress_bar: bool = False,
        apply_softmax: bool = False,
        convert_to_numpy: bool = True,
    ) -> Any:
        """Return the scores of N pairs, shaped like their logits; for a single pair, without the axis N."""
        is_single = isinstance(pairs, tuple | list) and len(pairs) > 0 and isinstance(pairs[0], str)
        pairs = [pairs] if is_single else pairs
        logits = self.logits(pairs, batch_size=batch_size, progress=show_progress_bar)
        scores = self._scores(logits)
        if apply_softmax and self.num_labels > 1:
            scores = softmax(Tensor(scores)).data
        if is_single:
            return scores[0]
        return scores if convert_to_numpy else list(scores)

    def rank(
        self,
        query: str,
        documents: Iterable[str],
        top_k: int | None = None,
        return_documents: bool = False,
        *,
        batch_size: int | None = None,
        show_progress_bar: bool = False,
    ) -> list[dict[str, Any]]:
        """Return each document's `corpus_id`, `score` and, with `return_documents`, `text`, best first."""
        if top_k is not None:
            check_count("top_k", top_k, 0)
        documents = list(check_texts(documents, "documents"))
        (ranking,) = self.rank_each([check_text(query)], [documents], batch_size, show_progress_bar)
        results: list[dict[str, Any]] = [{"corpus_id": n, "score": score} for n, score in ranking[:top_k]]
        if return_documents:
            for result in results:
                result["text"] = documents[result["corpus_id"]]
        return results

    def rank_each(
        self,
        queries: Sequence[str],
        documents: Sequence[Sequence[str]],
        batch_size: int | None = None,
        progress: bool = False,
    ) -> list[list[tuple[int, float]]]:
        """Return (index, score) of each query's own documents, best first. Ties keep their order."""
        self.check_ranks()
        pairs = [(query, document) for query, own in zip(queries, documents) for document in own]
        logits = self.logits(pairs, batch_size=batch_size, progress=progress)
        scores = self._scores(logits)
        rankings = []
        start = 0
        for own in documents:
            # By the logits: in float32, the sigmoid of 18 and that of 20 are both 1.
            order = np.argsort(-logits[start : start + len(own)], kind="stable")
            rankings.append(list(zip(order.tolist(), scores[start + order].tolist())))
            start += len(own)
        return rankings

    def check_ranks(self) -> None:
        if self.num_labels != 1:
            raise TinyctError(f"ranking needs one score for a pair, and this model gives {self.num_labels}")

    def _scores(self, logits: np.ndarray) -> np.ndarray:
        """Apply the config's activation, or else a sigmoid to a lone logit, as sentence-transformers does."""
        head = self.encoder.heads["classifier"]
        activation = "Sigmoid" if self.num_labels == 1 else "Identity"
        if "sentence_transformers" in head.config_entries:
            activation = score_activation(head)
        rows = logits.reshape(len(logits), self.num_labels)
        return DENSE_ACTIVATIONS[activation](Tensor(rows)).data.reshape(logits.shape)


def _checked_pairs(pairs: Any) -> list[Sequence[str]]:
    refuse_table(pairs)
    if isinstance(pairs, str) or not isinstance(pairs, Iterable):
        raise TinyctError(f"a cross-encoder takes a list of pairs of texts, not one {type(pairs).__name__}")
    pairs = list(pairs)
    for pair in pairs:
        is_two = isinstance(pair, tuple | list | np.ndarray) and len(pair) == 2
        if not is_two or not all(isinstance(text, str) for text in pair):
            raise TinyctError(f"a cross-encoder takes pairs of texts, not {pair!r:.60}")
    return pairs
