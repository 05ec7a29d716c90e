"""Augment a text with small random changes to its tokens that should leave its meaning alone.

Each kind of view picks every ordinary token with probability `rate`. Special tokens are never touched.
"""

from collections.abc import Sequence

import numpy as np

from tinyct.errors import TinyctError
from tinyct.text.tokenizer import Tokenizer

VIEWS = ("mask", "delete", "replace", "insert", "swap")


class TokenViews:
    def __init__(self, tokenizer: Tokenizer, names: Sequence[str], rate: float) -> None:
        for name in names:
            if name not in VIEWS:
                raise TinyctError(f"there is no view {name!r}: take some of {', '.join(VIEWS)}")
        if "mask" in names and tokenizer.mask_id is None:
            raise TinyctError("the view 'mask' needs a tokenizer with a mask token")
        if not 0 <= rate <= 1:
            raise TinyctError(f"rate is from 0 to 1, not {rate}")
        self.tokenizer = tokenizer
        self.names = names
        self.rate = rate
        self.ordinary = np.setdiff1d(np.arange(tokenizer.vocab_size), list(tokenizer.special_ids))

    def __call__(self, ids: list[int], key: int, max_length: int) -> list[int]:
        """Return the ids under one of the views, chosen at random. The same key gives the same result."""
        rng = np.random.default_rng(key)
        ids = list(ids)
        name = self.names[int(rng.integers(len(self.names)))] if self.names else None
        positions = [n for n, token in enumerate(ids) if token not in self.tokenizer.special_ids]
        picked = [n for n, draw in zip(positions, rng.random(len(positions))) if draw < self.rate]
        if name == "delete" and picked and picked == positions:
            picked.pop(rng.integers(len(picked)))  # something must be left
        for n in reversed(picked):  # from the end, so that earlier positions stay valid
            if name == "mask":
                ids[n] = self.tokenizer.mask_id or 0
            elif name == "delete":
                del ids[n]
            elif name == "replace":
                ids[n] = int(rng.choice(self.ordinary))
            elif name == "insert" and len(ids) < max_length:
                ids.insert(n + 1, int(rng.choice(self.ordinary)))
            elif name == "swap":
                other = rng.choice(positions)
                ids[n], ids[other] = ids[other], ids[n]
        return ids
