"""The way from a batch of texts to a weight update. One trainer runs every objective."""

import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.noise import fold
from tinyct.errors import TinyctError
from tinyct.objectives.base import Example, Objective
from tinyct.training.optim import AdamW, linear_schedule


@dataclass(frozen=True)
class Plan:
    steps: int
    batch_size: int
    lr: float
    seed: int = 0
    warmup: float = 0.0  # the share of the steps over which the learning rate rises
    weight_decay: float = 0.0  # not on biases and norms
    max_grad_norm: float = 1.0  # 0 for no clipping


class Trainer:
    """Which examples a step takes, and all its randomness, follow from the seed and the step's number.

    So the weights, the optimiser's averages and that number are all there is to resume from.
    """

    def __init__(self, objective: Objective, examples: Sequence[Example], plan: Plan) -> None:
        self.objective, self.examples, self.plan = objective, examples, plan
        parameters = objective.parameters()
        self.optimizer = AdamW(
            parameters,
            plan.lr,
            weight_decay=plan.weight_decay,
            no_decay=[p for p in parameters if p.data.ndim < 2],
            max_grad_norm=plan.max_grad_norm,
        )
        self.done = 0  # steps
        self._epoch, self._order = -1, np.arange(0)

    def step(self) -> dict[str, float]:
        plan, optimizer = self.plan, self.optimizer
        optimizer.lr = plan.lr * linear_schedule(self.done, plan.steps, round(plan.warmup * plan.steps))
        optimizer.zero_grad()
        with np.errstate(all="ignore"):  # an overflow is reported below, with its step
            loss = self.loss()
            # Times 1; or times NaN for a loss that is not finite, and then the optimiser changes nothing.
            loss.backward(loss.data * 0 + 1)
            norm = optimizer.step()
        optimizer.zero_grad()
        record = {"loss": loss.item(), "grad_norm": float(norm)}  # the only wait for a GPU
        self._check(record)
        self.done += 1
        self.objective.after_step(self.done)
        return {"step": self.done, **record, "lr": optimizer.lr}

    def loss(self) -> Tensor:
        """The loss of the next step's batch."""
        examples = [self.examples[n] for n in self.indices()]
        keys = fold(fold(self.plan.seed, self.done), np.arange(len(examples)))
        batch = self.objective.prepare(examples, keys)
        loss = self.objective.loss(self.objective.embed(batch), batch)
        if not isinstance(loss, Tensor) or loss.data.size != 1:
            raise TinyctError(f"{type(self.objective).__name__}.loss must return a Tensor of one number")
        return loss

    def indices(self) -> np.ndarray:
        """Each epoch is a new shuffle, and its last batch is what is left."""
        count, size = len(self.examples), self.plan.batch_size
        epoch, n = divmod(self.done, math.ceil(count / size))
        if epoch != self._epoch:
            self._epoch, self._order = (
                epoch,
                np.random.default_rng([self.plan.seed, epoch]).permutation(count),
            )
        return self._order[n * size : (n + 1) * size]

    def rehearse(self) -> None:
        """Raise if the next step's loss would fail or not be finite. Changes nothing."""
        tokenize = self.objective.tokenize
        counts = tokenize.seen, tokenize.cut
        with no_grad(), np.errstate(all="ignore"):
            self._check({"loss": self.loss().item()})
        tokenize.seen, tokenize.cut = counts

    def _check(self, record: dict[str, float]) -> None:
        for name, value in record.items():
            if not math.isfinite(value):
                raise TinyctError(
                    f"the {name} is not finite ({value}) at step {self.done + 1}, so training stopped and "
                    "the last checkpoint, if any, stands: try a lower learning rate"
                )
