"""Objectives that pull two views of an example together differ in their views. Any of them takes any loss."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any

import numpy as np

from tinyct import losses
from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate
from tinyct.errors import TinyctError, check_count
from tinyct.losses.pairs import above_zero, dots, vectors
from tinyct.objectives.base import Example, Item, Objective
from tinyct.objectives.labels import duplicates


def following(batch_size: int, k: int) -> list[np.ndarray]:
    """Each row itself, then the next k, going round. A batch is shuffled, so these are random examples."""
    return [np.roll(np.arange(batch_size), -n) for n in range(k + 1)]


def nce(a: Tensor, b: Tensor, groups: np.ndarray, temperature: float = 0.1, noise: int = 5) -> Tensor:
    """The score s / t is the log of how much likelier a second view is than noise, so q drops out."""
    (a, b), rows = vectors(a, b), following(len(a), min(check_count("noise", noise, 1), max(len(a) - 1, 1)))
    scores = concatenate(*(dots(a, b[other]).reshape(-1, 1) for other in rows), axis=1)
    repeats = np.stack([groups[other] == groups for other in rows], axis=1) & (np.arange(len(rows)) > 0)
    return losses.nce(scores / above_zero("temperature", temperature) - 1e4 * repeats, 0.0)


def pair_margin(a: Tensor, b: Tensor, groups: np.ndarray, margin: float = 1.0) -> Tensor:
    """As many dissimilar pairs as similar ones."""
    (a, b), rows = vectors(a, b), np.concatenate(following(len(a), 1))
    return losses.pair_margin(concatenate(a, a), b[rows], groups[rows] == np.tile(groups, 2), margin)


def supervised(a: Tensor, b: Tensor, labels: list[str], temperature: float = 0.1) -> Tensor:
    return losses.supervised_contrastive(concatenate(a, b), labels * 2, temperature)


LOSSES: dict[str, Callable[..., Tensor]] = {
    "nt_xent": losses.nt_xent,
    "info_nce": losses.info_nce,
    "nce": nce,
    "nt_logistic": losses.nt_logistic,
    "triplet": losses.semi_hard_triplet,
    "debiased": losses.debiased,
    "supervised": supervised,
    "align_uniform": losses.align_uniform,
    "pair_margin": pair_margin,
}
ALIASES = {"semi_hard_triplet": "triplet", "supcon": "supervised", "supervised_contrastive": "supervised"}


@dataclass(eq=False)
class TwoViews(Objective):
    loss_: str = "nt_xent"  # the setting `loss`. Those below are the loss's own, with its own defaults.
    temperature: float | None = None
    similarity: str | None = None
    margin: float | None = None
    semi_hard: bool | None = None
    tau_plus: float | None = None
    positives: int | None = None
    noise: int | None = None

    def accepts(self) -> tuple[str, ...]:
        return ("labelled text",) if self.chosen()[0] is supervised else self.layouts

    def chosen(self) -> tuple[Callable[..., Tensor], dict[str, Any]]:
        """The loss, and the settings that were given for it."""
        name = self.loss_.lower().replace("-", "_")
        if not (loss := LOSSES.get(ALIASES.get(name, name))):
            raise TinyctError(
                f"there is no loss {self.loss_!r} for two views: take one of {', '.join(LOSSES)}"
            )
        given = {
            f.name: getattr(self, f.name) for f in fields(TwoViews)[1:] if getattr(self, f.name) is not None
        }
        for key in given:
            if {"positives": "more_views"}.get(key, key) not in inspect.signature(loss).parameters:
                raise TinyctError(f"the loss {name} has no setting {key}")
        given.pop("positives", None)
        return loss, given

    def view_count(self, example: Example) -> int:
        count = 1 + check_count("positives", 1 if self.positives is None else self.positives, 1)
        if count > 2 and len(example.texts) > 1:
            raise TinyctError("several positives are views of a single text, and the data has pairs")
        return count

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        (loss, settings), (first, second, *more) = self.chosen(), embeddings
        offered = {"groups": duplicates(batch), "labels": [item.label for item in batch], "more_views": more}
        wanted = {key: value for key, value in offered.items() if key in inspect.signature(loss).parameters}
        return loss(first, second, **wanted, **settings)
