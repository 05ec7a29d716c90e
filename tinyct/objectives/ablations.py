"""Papers with a part swapped, such as `--set loss=triplet`. A run that swaps nothing never comes here.

On text, a paper with two views takes any loss. On images, contrastive learning is five interchangeable parts
(Falcon and Cho 2020, arXiv:2009.00104), and a method is a choice of each:

    augmentation -> encoder -> extraction -> similarity -> loss

The classes at the end of this file put those choices on top of each paper's own class.
"""

from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import Any, NamedTuple

import numpy as np

from tinyct import losses
from tinyct.autograd import Tensor
from tinyct.autograd.basic import concatenate
from tinyct.autograd.layers import embedding
from tinyct.data.examples import Example
from tinyct.errors import TinyctError, check_count
from tinyct.losses.bounded import bounded_nce
from tinyct.losses.pairs import above_zero, dots, vectors
from tinyct.objectives.base import Context, Item, Objective, by_view
from tinyct.objectives.images.amdim import AMDIM, AcrossScales
from tinyct.objectives.images.base import ImageItem, ImageObjective, duplicate_images, projection_head
from tinyct.objectives.images.cpc import CPC, PATCHES_ACROSS, ContextPredictor, patch_features, patch_groups
from tinyct.objectives.images.simclr import SimCLR
from tinyct.objectives.images.yadim import YADIM
from tinyct.objectives.sentence.candidates import candidate_arguments, duplicates
from tinyct.objectives.sentence.clustering import Clustering
from tinyct.objectives.sentence.consert import ConSERT
from tinyct.objectives.sentence.instance import Instance
from tinyct.objectives.sentence.simcse import SimCSE, SupervisedSimCSE
from tinyct.objectives.settings import ablation_of


def following(batch_size: int, k: int) -> list[np.ndarray]:
    """Return the indices of each row and of the next k rows. A batch is shuffled, so those are random."""
    return [np.roll(np.arange(batch_size), -n) for n in range(k + 1)]


def nce(a: Tensor, b: Tensor, groups: np.ndarray, temperature: float = 0.1, noise: int = 5) -> Tensor:
    """Apply NCE. The score s / t is the log-odds of a second view against noise, so q drops out."""
    a, b = vectors(a, b)
    candidates = following(len(a), min(check_count("noise", noise, 1), max(len(a) - 1, 1)))
    scores = concatenate(*(dots(a, b[rows]).reshape(-1, 1) for rows in candidates), axis=1)
    repeats = np.stack([groups[rows] == groups for rows in candidates], axis=1)
    repeats[:, 0] = False  # that is the positive
    return losses.nce(scores / above_zero("temperature", temperature) - np.where(repeats, 1e4, 0), 0.0)


def pair_margin(a: Tensor, b: Tensor, groups: np.ndarray, margin: float = 1.0) -> Tensor:
    """Apply the margin loss to the positive pairs, and to as many negative pairs."""
    a, b = vectors(a, b)
    rows = np.concatenate(following(len(a), 1))
    return losses.pair_margin(concatenate(a, a), b[rows], groups[rows] == np.tile(groups, 2), margin)


def supervised(a: Tensor, b: Tensor, groups: np.ndarray, temperature: float = 0.1) -> Tensor:
    """Apply the supervised contrastive loss, with the groups as the examples' labels."""
    return losses.supervised_contrastive(concatenate(a, b), np.tile(groups, 2), temperature)


class Loss(NamedTuple):
    function: Callable[..., Tensor]  # of two views, and by keyword `groups` and its settings
    settings: tuple[str, ...]


LOSSES = {
    "nt_xent": Loss(losses.nt_xent, ("temperature", "similarity")),
    "info_nce": Loss(losses.info_nce, ("temperature", "similarity")),
    "nce": Loss(nce, ("temperature", "noise")),
    "nt_logistic": Loss(losses.nt_logistic, ("temperature", "semi_hard", "margin")),
    "triplet": Loss(losses.semi_hard_triplet, ("margin",)),
    "debiased": Loss(losses.debiased, ("temperature", "tau_plus", "positives")),
    "supervised": Loss(supervised, ("temperature",)),
    "align_uniform": Loss(lambda a, b, groups: losses.align_uniform(a, b), ()),
    "pair_margin": Loss(pair_margin, ("margin",)),
}


@dataclass(eq=False)
class AnyLoss(Objective):
    loss_: str = "nt_xent"  # the setting `loss`. Those below are the loss's own; None is its default.
    temperature: float | None = None
    similarity: str | None = None
    margin: float | None = None
    semi_hard: bool | None = None
    tau_plus: float | None = None
    positives: int | None = None
    noise: int | None = None

    def loss_name(self) -> str:
        name = self.loss_.lower().replace("-", "_")
        if name not in LOSSES:
            raise TinyctError(
                f"there is no loss {self.loss_!r} for two views: take one of {', '.join(LOSSES)}"
            )
        return name

    def loss_settings(self, besides: str = "") -> dict[str, Any]:
        """Return the loss's settings that were given, and refuse any that it does not take."""
        names = [field.name for field in fields(AnyLoss) if field.name not in ("loss_", besides)]
        given = {name: getattr(self, name) for name in names if getattr(self, name) is not None}
        for name in given:
            if name not in LOSSES[self.loss_name()].settings:
                raise TinyctError(f"the loss {self.loss_name()} has no setting {name}")
        return given

    def groups(self, batch: list[Any], copies: np.ndarray) -> np.ndarray:
        return np.array([item.label for item in batch]) if self.loss_name() == "supervised" else copies


@dataclass(eq=False)
class TwoViews(AnyLoss):
    """A paper on text, with its own views and another loss."""

    def accepts(self) -> tuple[str, ...]:
        self.loss_settings()
        return ("labelled text",) if self.loss_name() == "supervised" else self.layouts

    def view_count(self, example: Example) -> int:
        positives = 1 if self.positives is None else check_count("positives", self.positives, 1)
        if len(example.texts) > 2 and self.loss_name() != "info_nce":
            raise TinyctError(
                "only the loss info_nce takes hard negatives or several positives: "
                "choose two columns with --column"
            )
        if positives > 1 and len(example.texts) > 1:
            raise TinyctError("several positives are views of a single text, and the data has pairs")
        return max(1 + positives, len(example.texts))

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[Item]) -> Tensor:
        first, second, *more = embeddings
        settings = self.loss_settings(besides="positives")
        settings["groups"] = self.groups(batch, duplicates(batch))
        return LOSSES[self.loss_name()].function(first, second, **settings | self.further_views(more, batch))

    def further_views(self, views: list[Tensor], batch: list[Item]) -> dict[str, Any]:
        """Return the keywords by which the loss takes the views after the first two."""
        return {"more_views": views} if self.loss_name() == "debiased" else {}


@dataclass(eq=False)
class Framework(ImageObjective, AnyLoss):
    """A paper on images, with its own augmentation and encoder, and any extraction, similarity and loss."""

    extraction: str = "last"  # SimCLR's; or AMDIM's "scales", or CPC's "context"
    head: int = 2
    dimensions: int = 128

    default_similarity = "cosine"

    def accepts(self) -> tuple[str, ...]:
        self.contrast()
        return ("labelled image",) if self.loss_name() == "supervised" else self.layouts

    def patches_across(self) -> int:
        return PATCHES_ACROSS if self.extraction == "context" else super().patches_across()

    def setup(self, context: Context) -> None:
        ImageObjective.setup(self, context)  # not the paper's, which would build its own extraction
        shape = self.head, self.dimensions, context.init
        if self.extraction == "last":
            self.projection = projection_head(self.encoder, self.encoder.widths[-1], *shape)
        elif self.extraction == "scales":
            self.extract: Any = AcrossScales(self.encoder, *shape)
        elif self.extraction == "context":
            self.extract = ContextPredictor(self.encoder, *shape)
        else:
            raise TinyctError(f"extraction is one of last, scales, context, not {self.extraction!r}")

    def embed(self, batch: list[ImageItem]) -> tuple[Tensor, ...]:
        """Return anchors (N, 1 or L, D) and their targets (N, L, D), alternating."""
        if self.extraction == "context":
            return self.extract(patch_features(self, batch), self.batch_stats)
        features = self.encoder.features(self.views(batch, 1 + (self.positives or 1)), self.batch_stats)
        if self.extraction == "scales":
            return self.extract(features, self.batch_stats, batch)
        z = self.projection(features.h, self.batch_stats)
        if self.positives is not None:  # the debiased loss takes all the views at once
            return by_view(z, len(batch))
        z1, z2 = by_view(z.reshape(len(z), 1, -1), len(batch))
        return z1, z2, z2, z1

    def loss(self, embeddings: tuple[Tensor, ...], batch: list[ImageItem]) -> Tensor:
        contrast = self.contrast()
        groups = self.groups(batch, duplicate_images(batch))
        if self.positives is not None:
            first, second, *more = embeddings
            return contrast(first, second.reshape(len(second), 1, -1), groups, more_views=more)
        terms = []
        for anchors, targets in zip(embeddings[::2], embeddings[1::2]):
            N, L, D = targets.shape
            if anchors.shape[1] == 1:
                terms.append(contrast(anchors.reshape(N, D), targets, groups))
            else:  # each has one target
                labels = np.repeat(groups, L) if self.loss_name() == "supervised" else patch_groups(groups, L)
                terms.append(contrast(anchors.reshape(-1, D), targets.reshape(-1, 1, D), labels))
        tasks = 3 if self.extraction == "scales" else 1
        return sum(terms[1:], terms[0]) * (tasks / len(terms))

    def contrast(self) -> Callable[..., Tensor]:
        """Return the chosen loss, as a function of anchors (N, D), targets (N, L, D) and groups (N,)."""
        similarity = self.similarity or self.default_similarity
        if similarity not in ("cosine", "dot", "bounded"):
            raise TinyctError("for images, similarity is cosine, dot or bounded")
        given = self.loss_settings(besides="similarity")
        if "positives" in given:
            check_count("positives", given.pop("positives"), 1)
            if self.extraction != "last":
                raise TinyctError("several positives need the extraction 'last'")
        if similarity == "bounded" and self.loss_name() == "info_nce" and not given:
            return bounded_nce
        loss = LOSSES[self.loss_name()]
        if self.similarity == "bounded" or (self.similarity == "dot" and "similarity" not in loss.settings):
            raise TinyctError("bounded goes with info_nce and has no temperature; dot, with it or nt_xent")
        defaults: dict[str, Any] = {"similarity": "cosine", "temperature": 0.2}
        if similarity == "dot":
            defaults = {"similarity": "dot", "temperature": self.dimensions**0.5}
        settings = {name: value for name, value in defaults.items() if name in loss.settings} | given

        def contrast(anchors: Tensor, targets: Tensor, groups: np.ndarray, **more: Any) -> Tensor:
            rows = np.repeat(np.arange(len(anchors)), targets.shape[1])  # an anchor for each target
            anchors = embedding(anchors, ids=rows)
            targets = targets.reshape(len(rows), -1)
            return loss.function(anchors, targets, groups=groups[rows], **settings, **more)

        return contrast


# Each paper with its parts open. The defaults are the paper's own choices.


@ablation_of(SimCSE)
class SimCSEAnyLoss(TwoViews, SimCSE):  # type: ignore[misc]
    loss_: str = "info_nce"


@ablation_of(SupervisedSimCSE)
class SupervisedSimCSEAnyLoss(TwoViews, SupervisedSimCSE):  # type: ignore[misc]
    loss_: str = "info_nce"

    def embed(self, batch: list[Item]) -> tuple[Tensor, ...]:
        if self.loss_name() == "info_nce":
            return super().embed(batch)
        return Objective.embed(self, batch)  # plain views, with no negatives

    def further_views(self, views: list[Tensor], batch: list[Item]) -> dict[str, Any]:
        if self.loss_name() == "info_nce":
            return candidate_arguments(views[0], batch) | {"negative_weight": self.negative_weight}
        return super().further_views(views, batch)


@ablation_of(ConSERT)
class ConSERTAnyLoss(TwoViews, ConSERT):  # type: ignore[misc]
    pass


@ablation_of(Instance)
class InstanceAnyLoss(TwoViews, Instance):  # type: ignore[misc]
    pass


@ablation_of(Clustering)
class ClusteringAnyLoss(Clustering, InstanceAnyLoss):
    temperature: float | None = None  # type: ignore[assignment]

    def accepts(self) -> tuple[str, ...]:
        if self.loss_name() == "supervised":
            raise TinyctError("clustering finds its own classes, so it cannot take the supervised loss")
        return super().accepts()


@ablation_of(SimCLR)
class SimCLRAnyParts(Framework, SimCLR):  # type: ignore[misc]
    pass


@ablation_of(CPC)
class CPCAnyParts(Framework, CPC):
    loss_: str = "info_nce"
    extraction: str = "context"
    augment: tuple[Any, ...] = CPC.augment
    head: int = CPC.head
    dimensions: int = CPC.dimensions

    default_similarity = "dot"

    def patches_across(self) -> int:
        return PATCHES_ACROSS if self.extraction == "context" else 0


@ablation_of(AMDIM)
class AMDIMAnyParts(Framework, AMDIM):
    loss_: str = "info_nce"
    extraction: str = "scales"

    default_similarity = "bounded"


@ablation_of(YADIM)
class YADIMAnyParts(Framework, YADIM):
    loss_: str = "info_nce"

    default_similarity = "bounded"
