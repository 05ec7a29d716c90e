"""The way from a batch of texts to a weight update. One trainer runs every objective."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import no_grad
from tinyct.autograd.noise import fold
from tinyct.errors import TinyctError
from tinyct.losses import alignment, uniformity
from tinyct.objectives.base import Objective
from tinyct.training.grad_cache import GradCache
from tinyct.training.optim import OPTIMIZERS, Optimizer, linear_schedule
from tinyct.training.ranks import Ranks

CHUNK_SIZE = {"cpu": 64, "cuda": 512}  # examples embedded at a time, unless the user says


@dataclass(frozen=True)
class TrainConfig:
    steps: int
    batch_size: int
    lr: float
    seed: int = 0
    warmup: float = 0.0  # the share of the steps over which the learning rate rises
    weight_decay: float = 0.0  # not on biases and norms
    max_grad_norm: float = 1.0  # 0 for no clipping
    decay: bool = True  # of the learning rate, in a line to nothing
    optimizer: str = "adamw"


class Trainer:
    """Which examples a step takes, and all its randomness, follow from the seed and the step's number.

    So the weights, the optimiser's averages and that number are all there is to resume from.
    """

    def __init__(
        self,
        objective: Objective,
        examples: Sequence[Any],
        plan: TrainConfig,
        chunk_size: int | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        self.objective, self.examples, self.plan, self.ranks = objective, examples, plan, ranks or Ranks()
        is_split = self.ranks.size > 1 or (chunk_size or plan.batch_size) < plan.batch_size
        if is_split and not objective.splits:
            name = type(objective).__name__
            raise TinyctError(f"{name} cannot split a batch into chunks or over processes")
        usual = objective.get_defaults().chunk_size or CHUNK_SIZE[objective.encoder.device]
        self.chunk_size = min(chunk_size or usual, plan.batch_size) if objective.splits else plan.batch_size
        self.ranks.copy_first(objective.named_tensors().values())
        parameters = objective.parameters()
        self.optimizer: Optimizer | None = None
        if not objective.has_own_update:
            self.optimizer = OPTIMIZERS[plan.optimizer][0](
                parameters,
                plan.lr,
                weight_decay=plan.weight_decay,
                no_decay=[p for p in parameters if p.data.ndim < 2],
                max_grad_norm=plan.max_grad_norm,
            )
        self.done, self.watch_geometry = 0, False  # steps; and whether to report on the embeddings too
        self._epoch, self._order = -1, np.arange(0)
        self._spare: list[np.ndarray] = []

    def step(self) -> dict[str, float]:
        plan, warmup = self.plan, round(self.plan.warmup * self.plan.steps)
        lr = plan.lr * (
            linear_schedule(self.done, plan.steps, warmup) if plan.decay or self.done < warmup else 1
        )
        if self.done % self.steps_per_epoch == 0:
            coming = self.order()[: (plan.steps - self.done) * plan.batch_size]
            self.objective.before_epoch(self.examples[n] for n in coming)
        with np.errstate(all="ignore"), backend.reusing(self._spare):  # an overflow is reported below
            if self.optimizer:
                record = self.update(self.optimizer, lr)
            else:
                record = {"loss": self.objective.descend(self.prepare(), lr)}
        self._check(record)
        self.done += 1
        self.objective.after_step(self.done)
        return {"step": self.done, **record, "lr": lr}

    def update(self, optimizer: Optimizer, lr: float) -> dict[str, float]:
        optimizer.lr = lr
        optimizer.zero_grad()
        batch = self.forward()
        batch.backward(optimizer.params)
        norm = optimizer.step()
        optimizer.zero_grad()
        record = {"loss": batch.loss.item(), "grad_norm": float(norm)}  # the only wait for a GPU
        if self.watch_geometry and len(batch.embeddings) > 1 and len(batch.embeddings[0]) > 1:
            first, second = (x.detach() for x in batch.embeddings[:2])
            first, second = (x.mean(1) if x.data.ndim == 3 else x for x in (first, second))  # over places
            record |= {
                "batch_alignment": alignment(first, second).item(),
                "batch_uniformity": uniformity(first).item(),
            }
        return record

    def prepare(self) -> list[Any]:
        """The next step's batch."""
        examples = [self.examples[n] for n in self.indices()]
        keys = fold(fold(self.plan.seed, self.done), np.arange(len(examples)))
        self.objective.at_step(self.done, self.plan.steps)
        return self.objective.prepare(examples, keys)

    def forward(self) -> GradCache:
        """That batch, as far as its loss."""
        return GradCache(self.objective, self.prepare(), self.chunk_size, self.ranks)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.plan.batch_size)

    def order(self) -> np.ndarray:
        """Each epoch is a new shuffle."""
        if (epoch := self.done // self.steps_per_epoch) != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.plan.seed, epoch]).permutation(len(self.examples))
        return self._order

    def indices(self) -> np.ndarray:
        """An epoch's last batch is what is left."""
        start = self.done % self.steps_per_epoch * self.plan.batch_size
        return self.order()[start : start + self.plan.batch_size]

    def check_next_loss(self) -> None:
        """Raise if the next step's loss would fail or not be finite. Changes nothing."""
        counts = vars(self.objective.tokenize) if self.objective.tokenize else {}  # of texts that were cut
        before = dict(counts)
        with no_grad(), np.errstate(all="ignore"):
            self._check({"loss": self.forward().loss.item()})
        counts.update(before)

    def _check(self, record: dict[str, float]) -> None:
        for name, value in record.items():
            if not math.isfinite(value):
                raise TinyctError(
                    f"the {name} is not finite ({value}) at step {self.done + 1}, so training stopped and "
                    "the last checkpoint, if any, stands: try a lower learning rate"
                )
