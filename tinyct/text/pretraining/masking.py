"""Choose the tokens of a sequence that a model must predict, and what it sees instead of them.

Every rule spends a budget of tokens, and returns a mask (L,) that is true for those that it has chosen.
"""

from collections.abc import Sequence

import numpy as np

from tinyct.errors import TinyctError
from tinyct.text.pretraining.annotations import BEGINS, INSIDE
from tinyct.text.tokenizer import Tokenizer

Random = np.random.Generator


class Masker:
    def __init__(self, tokenizer: Tokenizer, rate: float) -> None:
        if not 0 < rate < 1:
            raise TinyctError(f"mask_rate is above 0 and below 1, not {rate}")
        self.is_ordinary = ~np.isin(np.arange(tokenizer.vocab_size), list(tokenizer.special_ids))
        self.ordinary = np.flatnonzero(self.is_ordinary)
        self.rate = rate
        candidates = (tokenizer.mask_id, tokenizer.id_of("<extra_id_0>"), tokenizer.unk_id, 0)
        self.mask_id = next(token for token in candidates if token is not None)

    def budget(self, tokens: np.ndarray) -> int:
        return max(1, round(self.rate * self.is_ordinary[tokens["id"]].sum()))

    def words(self, tokens: np.ndarray) -> np.ndarray:
        """Return (W, 2): the start and the end of each word. A special token is in no word."""
        ordinary = self.is_ordinary[tokens["id"]]
        return runs(ordinary, begins=tokens["opens"] > 0)

    def single_tokens(self, tokens: np.ndarray, rng: Random) -> np.ndarray:
        positions = rng.permutation(np.flatnonzero(self.is_ordinary[tokens["id"]]))
        chosen = np.zeros(len(tokens), bool)
        chosen[positions[: self.budget(tokens)]] = True
        return chosen

    def whole_words(self, tokens: np.ndarray, rng: Random, prefer: str = "") -> np.ndarray:
        """Choose whole words. With `prefer`, "phrase" or "entity", those come first, then other words."""
        units = rng.permutation(self.words(tokens))  # (W, 2)
        if prefer:
            marks = tokens[prefer]
            in_span = np.isin(marks, (BEGINS, INSIDE)) & self.is_ordinary[tokens["id"]]
            spans = rng.permutation(runs(in_span, begins=marks == BEGINS))
            marked_before = np.append(0, np.cumsum(marks > 0))  # how many tokens, before each position
            unmarked = marked_before[units[:, 0]] == marked_before[units[:, 1]]
            units = np.concatenate([spans, units[unmarked]])
        chosen = np.zeros(len(tokens), bool)
        left = self.budget(tokens)
        for start, stop in units.tolist():
            if stop - start <= left:
                chosen[start:stop] = True
                left -= stop - start
        return chosen

    def spans(self, tokens: np.ndarray, rng: Random, odds: Sequence[float]) -> np.ndarray:
        """Choose runs of 1, 2, 3, ... words by these `odds`. A special token or the budget ends a run."""
        words = self.words(tokens).tolist()
        chosen = np.zeros(len(tokens), bool)
        left = self.budget(tokens)
        sizes = 1 + rng.choice(len(odds), len(words), p=np.divide(odds, sum(odds)))
        for first, size in zip(rng.permutation(len(words)).tolist(), sizes.tolist()):
            if left == 0:
                break
            end = words[first][0]
            for start, stop in words[first : first + size]:
                if start != end or chosen[start] or stop - start > left:
                    break
                chosen[start:stop] = True
                left -= stop - start
                end = stop
        return chosen

    def mask_tokens(
        self, ids: np.ndarray, chosen: np.ndarray, rng: Random, draws: np.ndarray | None = None
    ) -> np.ndarray:
        """Replace 80% of the chosen ids by [MASK] and 10% by any token. `draws` (L,) decide which."""
        if draws is None:
            draws = rng.random(len(ids))
        random_ids = self.ordinary[rng.integers(len(self.ordinary), size=len(ids))]
        corrupted = np.where(draws < 0.9, random_ids, ids)
        corrupted = np.where(draws < 0.8, self.mask_id, corrupted)
        return np.where(chosen, corrupted, ids)


def runs(inside: np.ndarray, begins: np.ndarray | bool = False) -> np.ndarray:
    """Return (R, 2): the start and the end of each run of true values. `begins` also starts a new run."""
    starts = inside & (begins | ~np.append(False, inside[:-1]))
    stops = inside & np.append((starts | ~inside)[1:], True)
    return np.stack([np.flatnonzero(starts), np.flatnonzero(stops) + 1], axis=1)
