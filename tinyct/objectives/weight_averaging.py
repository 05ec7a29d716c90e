"""Weight averaging, as in WiSE-FT (Wortsman et al. 2021, arXiv:2109.01903).

Fine-tuning on little data soon forgets more than it learns. So the model that is scored and saved lies
between the trained weights and those that they started from:

    weights = average * start + (1 - average) * trained
"""

import numpy as np

from tinyct.autograd import Tensor
from tinyct.errors import TinyctError
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.cloning import clone


class WeightAveraging:
    """A mixin for an `Objective`."""

    encoder: TextEncoder

    def remember_start(self, average: float | None, knows_task: bool) -> None:
        """Copy the starting weights. Their default share is 0.5 if the model `knows_task`, or else 0."""
        if average is None:
            average = 0.5 if knows_task else 0.0
        if not 0 <= average <= 1:
            raise TinyctError(f"average is the starting weights' share, from 0 to 1, not {average}")
        # These are tensors so that they are checkpointed: a resumed run no longer has the starting model.
        self.start_share = Tensor(np.array([average]))
        self.start = {name: Tensor(p.data.copy()) for name, p in self.encoder.transformer.named_parameters()}

    def starting_model(self) -> TextEncoder:
        """Return a copy of the encoder with the weights that the run started from."""
        model = clone(self.encoder)
        weights = model.transformer.named_tensors()
        for name, start in self.start.items():
            weights[name].data = start.data
        return model

    def finalize(self, encoder: TextEncoder) -> TextEncoder:
        model = clone(encoder)
        weights = model.transformer.named_tensors()
        for name, start in getattr(self, "start", {}).items():
            trained = weights[name].data
            weights[name].data = trained + self.start_share.item() * (start.data - trained)
        return model
