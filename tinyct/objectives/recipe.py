"""A recipe is an objective whose defaults are made for a user's job, and not taken from one paper.

Fine-tuning on little data soon forgets more than it learns. So the model that is scored and saved lies
between the trained weights and those that they started from (Wortsman et al. 2021, arXiv:2109.01903):

    weights = average * start + (1 - average) * trained
"""

import copy
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError
from tinyct.models.progress import track
from tinyct.models.text_encoder import TextEncoder, embed_all
from tinyct.objectives.base import Context, Defaults, Objective
from tinyct.text.truncation import Truncation

EPOCHS_FROM_SCRATCH = 10  # at least


@dataclass(eq=False)
class Recipe(Objective):
    average: float | None = None  # the start's share: a half, or none of a model that is no sentence encoder

    def setup(self, context: Context) -> None:
        super().setup(context)
        if self.average is not None and not 0 <= self.average <= 1:
            raise TinyctError(f"average is the starting weights' share, from 0 to 1, not {self.average}")
        share = self.average
        if share is None:
            share = 0.5 if self.encoder.is_sentence_encoder and not context.scratch else 0.0
        # These are tensors so that they are checkpointed: a resumed run no longer has the starting model.
        self.start_share = Tensor(np.array([share]))
        self.start = {name: Tensor(p.data.copy()) for name, p in self.encoder.transformer.named_parameters()}
        self.encoder.similarity_fn_name = "cosine"
        self.progress = context.progress
        self.sized = self.defaults_for(context)
        if context.scratch:
            self.sized = self.sized._replace(epochs=max(self.sized.epochs, EPOCHS_FROM_SCRATCH))

    def defaults_for(self, context: Context) -> Defaults:
        """Those that follow from the data."""
        raise NotImplementedError

    def get_defaults(self) -> Defaults:
        return getattr(self, "sized", self.defaults)

    def trains_vectors(self) -> bool:
        return True

    def starting_model(self) -> TextEncoder:
        """Give a copy of the encoder with the weights that the run started from."""
        model = copy.copy(self.encoder)
        shared = {
            id(tensor): self.start[name]
            for name, tensor in model.transformer.named_parameters()
            if name in self.start
        }
        model.transformer = copy.deepcopy(model.transformer, shared)
        return model

    def finish(self) -> None:
        """Turn the encoder into the model that is scored and saved.

        Arrays are replaced, and never written to, so that this can be undone for training to go on.
        """
        share = self.start_share.item()
        weights = self.encoder.transformer.named_tensors()
        for name, start in self.start.items():
            trained = weights[name].data
            weights[name].data = trained + share * (start.data - trained)

    def vectors(self, encoder: TextEncoder, texts: list[str], prompt: tuple[str, int]) -> np.ndarray:
        """(N, D), of unit length, with no dropout and no gradient."""
        text_before, prompt_length = prompt
        tokenize = Truncation(encoder.tokenizer, self.tokenize.max_length)  # its counts are not the run's
        sequences: Iterable[list[int]] = (tokenize(text_before + text) for text in texts)
        windows = embed_all(encoder, sequences, prompt_length, unit=True)
        return np.concatenate([*track(windows, self.progress, len(texts))])
