"""A recipe is an objective whose defaults are made for a user's job, and not taken from one paper."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tinyct.models.encoder import track
from tinyct.models.text_encoder import TextEncoder
from tinyct.objectives.base import Context, Defaults, Objective
from tinyct.objectives.weight_averaging import WeightAveraging
from tinyct.text.tokenizer.truncation import TruncatingTokenizer

EPOCHS_FROM_SCRATCH = 10  # at least


@dataclass(eq=False)
class Recipe(WeightAveraging, Objective):
    average: float | None = None  # the start's share: a half, or none of a model that is no sentence encoder

    holds_out = True

    def setup(self, context: Context) -> None:
        super().setup(context)
        self.remember_start(self.average, knows_task=self.encoder.is_sentence_encoder and not context.scratch)
        self.encoder.similarity_fn_name = "cosine"
        self.progress = context.progress
        self.data_defaults = self.defaults_for(context)
        if context.scratch:
            epochs = max(self.data_defaults.epochs, EPOCHS_FROM_SCRATCH)
            self.data_defaults = self.data_defaults._replace(epochs=epochs)

    def defaults_for(self, context: Context) -> Defaults:
        """Return the defaults that depend on the size of the data."""
        raise NotImplementedError

    def get_defaults(self) -> Defaults:
        return getattr(self, "data_defaults", self.defaults)

    def default_warmup(self, scratch: bool) -> float:
        return self.get_defaults().warmup

    def trains_vectors(self) -> bool:
        return True

    def vectors(self, encoder: TextEncoder, texts: list[str], prompt: tuple[str, int]) -> np.ndarray:
        """Return the texts' unit vectors (N, D), with no dropout and no gradient."""
        text_before, prompt_length = prompt
        tokenize = TruncatingTokenizer(
            encoder.tokenizer, self.tokenize.max_length
        )  # its counts are not the run's
        sequences: Iterable[list[int]] = (tokenize(text_before + text) for text in texts)
        windows = encoder.embed_sequences(sequences, prompt_length, unit=True)
        return np.concatenate(list(track(windows, self.progress, len(texts))))
