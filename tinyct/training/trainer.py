"""The way from a batch of texts to a weight update. One trainer runs every objective."""

import copy
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.autograd import Tensor, no_grad
from tinyct.autograd.noise import fold
from tinyct.errors import TinyctError
from tinyct.losses import alignment, uniformity
from tinyct.objectives.base import Objective
from tinyct.training.distributed import Ranks
from tinyct.training.grad_cache import GradCache
from tinyct.training.optim import OPTIMIZERS, Optimizer, linear_schedule

RECENT_STEPS = 10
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
    decay: bool = True  # of the learning rate, linearly to zero
    optimizer: str = "adamw"
    widths: tuple[int, ...] = ()  # of Matryoshka training


class Trainer:
    """Which examples a step takes, and all its randomness, follow from the seed and the step's number.

    So the weights, the optimiser's moments and that number are all there is to resume from.
    """

    def __init__(
        self,
        objective: Objective,
        examples: Sequence[Any],
        config: TrainConfig,
        chunk_size: int | None = None,
        ranks: Ranks | None = None,
    ) -> None:
        self.objective = objective
        self.examples = examples
        self.config = config
        self.ranks = ranks or Ranks()
        self.chunk_size = _chunk_size(objective, examples, config.batch_size, chunk_size, self.ranks)
        self.ranks.broadcast(objective.named_tensors().values())
        self.optimizer = _new_optimizer(objective, config)
        self.global_step = 0  # the number of steps taken
        self.log_alignment = False  # whether to report on the embeddings too
        self._has_stepped = False
        self._epoch = -1
        self._order = np.arange(0)  # of the examples, in that epoch
        self._prepared: dict[int, list[Any]] = {}  # a batch, by its step
        self._buffers: list[np.ndarray] = []  # memory for the kernels to use again

    def step(self) -> dict[str, float]:
        lr = self.learning_rate()
        if self.global_step % self.steps_per_epoch == 0:
            self.objective.before_epoch(self.coming_examples())
        elif not self._has_stepped:
            self.objective.after_resume(self.coming_examples())
        self._has_stepped = True
        with np.errstate(all="ignore"), backend.buffer_pool(self._buffers):  # an overflow is reported below
            record = self.custom_update(lr) if self.optimizer is None else self.update(self.optimizer, lr)
        self._check(record)
        self.global_step += 1
        self.objective.after_step(self.global_step)
        return {"step": self.global_step, **record, "lr": lr}

    def coming_examples(self) -> Iterator[Any]:
        """Yield the examples that the rest of this epoch will use."""
        start = self.global_step % self.steps_per_epoch * self.config.batch_size
        count = (self.config.steps - self.global_step) * self.config.batch_size
        return (self.examples[n] for n in self.order()[start : start + count])

    def update(self, optimizer: Optimizer, lr: float) -> dict[str, float]:
        optimizer.lr = lr
        optimizer.zero_grad()
        batch = self.forward()  # prepare, embed, loss
        batch.backward(optimizer.params)
        norm = optimizer.last_norm = float(optimizer.step())
        optimizer.zero_grad()
        record = {"loss": batch.loss.item(), "grad_norm": norm}
        if self.log_alignment:
            record |= _geometry(batch.embeddings)
        return record

    def custom_update(self, lr: float) -> dict[str, float]:
        """Run the objective's single-threaded update, while another thread prefetches the next batch."""
        batch = self._prepared.pop(self.global_step, None) or self.prepare()
        following = self.global_step + 1
        jobs: list[Callable[[], Any]] = [lambda: self.objective.custom_update(batch, lr)]
        if following % self.steps_per_epoch and following < self.config.steps:
            jobs.append(lambda: self._prepared.update({following: self.prepare(ahead=1)}))
        return {"loss": backend.parallel_map(lambda job: job(), jobs, self.objective.encoder.device)[0]}

    def prepare(self, ahead: int = 0) -> list[Any]:
        """Return the next step's batch, or that of a later step in the same epoch."""
        step = self.global_step + ahead
        examples = [self.examples[n] for n in self.indices(ahead)]
        keys = fold(fold(self.config.seed, step), np.arange(len(examples)))
        self.objective.at_step(step, self.config.steps)
        return self.objective.prepare(examples, keys)

    def forward(self) -> GradCache:
        """Run the forward pass of the next step's batch, as far as its loss."""
        return GradCache(self.objective, self.prepare(), self.chunk_size, self.ranks, self.config.widths)

    def recent_loss(self, history: Sequence[dict[str, Any]]) -> float | None:
        """Return the last steps' mean loss, weighted by batch size: an epoch's last batch may be one row."""
        records = [record for record in history[-RECENT_STEPS:] if "loss" in record]
        if not records:
            return None
        size = self.config.batch_size
        starts = [(record["step"] - 1) % self.steps_per_epoch * size for record in records]
        counts = [min(size, len(self.examples) - start) for start in starts]
        return float(np.average([record["loss"] for record in records], weights=counts))

    def learning_rate(self) -> float:
        c = self.config
        warmup_steps = round(c.warmup * c.steps)
        if not c.decay and self.global_step >= warmup_steps:
            return c.lr
        return c.lr * linear_schedule(self.global_step, c.steps, warmup_steps)

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(len(self.examples) / self.config.batch_size)

    def order(self) -> np.ndarray:
        """Return the order of the examples in this epoch. Each epoch is a new shuffle."""
        epoch = self.global_step // self.steps_per_epoch
        if epoch != self._epoch:
            self._epoch = epoch
            self._order = np.random.default_rng([self.config.seed, epoch]).permutation(len(self.examples))
        return self._order

    def indices(self, ahead: int = 0) -> np.ndarray:
        """Return the indices of the next step's examples. An epoch's last batch is what is left."""
        start = (self.global_step + ahead) % self.steps_per_epoch * self.config.batch_size
        return self.order()[start : start + self.config.batch_size]

    def check_next_loss(self) -> None:
        """Raise if the next step's loss would fail or not be finite. Changes nothing."""
        tokenize = self.objective.tokenize
        before = copy.copy(tokenize)
        with no_grad(), np.errstate(all="ignore"):
            self._check({"loss": self.forward().loss.item()})
        if tokenize is not None:  # this batch must not count twice in the report of truncated texts
            tokenize.seen, tokenize.cut = before.seen, before.cut

    def _check(self, record: dict[str, float]) -> None:
        for name, value in record.items():
            if not math.isfinite(value):
                advice = "try a lower learning rate"
                if len(self.indices()) == 1 and self.config.batch_size > 1:
                    advice = f"this batch, an epoch's last, has one example; if that is not why, {advice}"
                raise TinyctError(
                    f"the {name} is not finite ({value}) at step {self.global_step + 1}, so training "
                    f"stopped and the last checkpoint, if any, stands: {advice}"
                )


def _chunk_size(
    objective: Objective, examples: Sequence[Any], batch_size: int, given: int | None, ranks: Ranks
) -> int:
    if objective.splits:
        default = objective.get_defaults().chunk_size or CHUNK_SIZE[objective.encoder.device]
        if "candidates" in objective.layouts:  # a chunk holds as many texts as `default` triplets would
            texts = sum(len(example.texts) for example in examples) / len(examples)
            default = min(default, math.ceil(default * 3 / texts))
        return min(given or default, batch_size)
    if ranks.size > 1 or (given is not None and given < batch_size):
        raise TinyctError(f"{type(objective).__name__} cannot split a batch into chunks or over processes")
    return batch_size


def _new_optimizer(objective: Objective, config: TrainConfig) -> Optimizer | None:
    if objective.has_custom_update:
        return None
    parameters = objective.parameters()
    make, _, _ = OPTIMIZERS[config.optimizer]
    vectors = [p for p in parameters if p.data.ndim < 2]  # biases and norms
    return make(
        parameters,
        config.lr,
        weight_decay=config.weight_decay,
        no_decay=vectors,
        max_grad_norm=config.max_grad_norm,
    )


def _geometry(embeddings: tuple[Tensor, ...]) -> dict[str, float]:
    """Return the alignment of the first two views, and the uniformity of the first."""
    if len(embeddings) < 2 or len(embeddings[0]) < 2 or len(embeddings[1]) != len(embeddings[0]):
        return {}
    views = [x.detach() for x in embeddings[:2]]
    first, second = (x.mean(1) if x.data.ndim == 3 else x for x in views)  # over spatial positions
    return {"batch_alignment": alignment(first, second).item(), "batch_uniformity": uniformity(first).item()}
