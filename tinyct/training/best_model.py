"""Which model a run saves and hands back: that of its last checkpoint, or the best, the start included."""

import copy
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tinyct.models.encoder import Encoder
from tinyct.models.heads import PREDICTING
from tinyct.objectives.base import Objective
from tinyct.training.snapshot import Snapshot, restored

Measures = dict[str, float]


class Score(NamedTuple):
    """The one measure by which models are compared, with what each held-out item added to it."""

    name: str  # such as "nDCG@10"
    value: float
    items: np.ndarray  # (N,), whose mean is the value; or (N, 2), whose correlation is
    unit: str  # what an item is, in the plural
    step: int = 0

    @property
    def is_loss(self) -> bool:
        """Whether lower is better. The other measures go up to 100."""
        return self.unit == "targets"

    @property
    def digits(self) -> int:
        return 3 if self.is_loss else 1

    def gain_over(self, other: "Score") -> float:
        change = self.value - other.value
        return -change if self.is_loss else change


class Evaluation(NamedTuple):
    run: Callable[[], tuple[Measures, Score]]  # on the objective's encoder as it stands
    fingerprint: str  # of the data
    groups: np.ndarray | None = None  # of the scored items: those of one group are not independent
    needs_setup: bool = True  # whether it scores a head, which the model may not have come with
    searched: int = 0  # documents


class Keeper:
    def __init__(
        self, objective: Objective, evaluation: Evaluation | None, best: bool, given: Snapshot
    ) -> None:
        """`given` is the encoder before the flags and the objective's setup changed it."""
        self.objective = objective
        self.encoder = objective.encoder
        self.evaluation = evaluation
        self.best = best and evaluation is not None
        self.given = given
        self.before: Score | None = None
        self.after: Score | None = None  # of the last checkpoint, or with `best` of the best one
        self.model: Snapshot | None = None  # None while it is the encoder as it is being trained

    @property
    def kept(self) -> Score | None:
        if self.before and self.after and self.best and self.after.gain_over(self.before) <= 0:
            return self.before
        return self.after or self.before

    def start(self) -> Measures:
        """Score the model that the run starts from."""
        if self.evaluation is None:
            return {}
        with restored(self.encoder):
            self._as_given(self.evaluation.needs_setup)
            measures, self.before = self.evaluation.run()
            if self.best:
                self.model = Snapshot(self.encoder, copy_weights=True)
        return measures

    def _as_given(self, needs_head: bool) -> None:
        """Undo the flags and the setup. A model that came without the scored head keeps the new one."""
        encoder = self.encoder
        set_up = Snapshot(encoder)
        heads = dict(encoder.heads)
        self.given.restore()
        has_head = heads.keys() & PREDICTING and all(encoder.heads.get(kind) is heads[kind] for kind in heads)
        if needs_head and not has_head:
            settings = {
                name: copy.copy(getattr(encoder, name))
                for name in ("pooling", "prompts")
                if hasattr(encoder, name)
            }
            set_up.restore()
            for name, value in settings.items():
                setattr(encoder, name, value)
            self.objective.finish()

    def resume(self, folder: Path, step: int) -> None:
        """The kept model is the one in the run's folder. With no scores on this data yet, they start here."""
        encoder = self.encoder
        if self.evaluation is None or (self.before and not self.best):
            return
        saved = Encoder.load(
            folder, device=encoder.device, threads=encoder.threads, precision=encoder.precision
        )
        with restored(encoder):
            vars(encoder).update(vars(saved))
            if self.before is None:
                self.before = self.evaluation.run()[1]._replace(step=step)
            if self.best:
                self.model = Snapshot(encoder)

    def checkpoint(self, step: int, scored: bool) -> Measures:
        """Consider the weights as they stand. Unless they are `scored`, they cannot be the best."""
        evaluation = self.evaluation if scored else None
        if self.best and evaluation is None:
            return {}
        measures: Measures = {}
        with restored(self.encoder):
            self.objective.finish()
            if evaluation is not None:
                measures, score = evaluation.run()
                if not self.best or self.after is None or score.gain_over(self.after) > 0:
                    self.after = score._replace(step=step)
            if self.best and self.kept and self.kept.step == step:
                self.model = Snapshot(self.encoder, copy_weights=True)
            elif not self.best:
                self.model = Snapshot(self.encoder)  # it is written before the next step
        return measures

    def write(self, directory: Path) -> None:
        with restored(self.encoder):
            self.hand_back()
            self.encoder.write(directory)

    def hand_back(self) -> None:
        """Make the encoder the kept model."""
        if self.model is not None:
            self.model.restore()
