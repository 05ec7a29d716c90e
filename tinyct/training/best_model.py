"""Which model a run saves and returns.

A checkpoint is taken every `save_every` steps, and at the last step. With `--keep last`, the model of the
last checkpoint is kept. With `--keep best`, the starting model and each checkpoint are scored on the
validation split, and the one with the best score is kept. A tie goes to the earlier model.
The default is best for the recipes, retrieval and few-shot, and last for the papers. A checkpoint's model is
what `objective.finalize` makes of the weights: a recipe averages them with those that it started from.
"""

from pathlib import Path

from tinyct.errors import muted
from tinyct.models.encoder import Encoder
from tinyct.nn.cloning import clone
from tinyct.objectives.base import Objective
from tinyct.training.validation import Measures, Score, Validation


class BestModel:
    def __init__(
        self, objective: Objective, validation: Validation | None, keeps_best: bool, progress: bool
    ) -> None:
        self.objective = objective
        self.validation = validation
        self.keeps_best = keeps_best
        self.progress = progress
        self.before: Score | None = None  # the starting model's score
        self.after: Score | None = None  # the last checkpoint's score, or with `keeps_best` the best one's
        self.model: Encoder = objective.encoder  # the model that is kept
        self._has_scored = False

    @property
    def kept(self) -> Score | None:
        """Return the score of `model`."""
        if self.keeps_best and self.before and self.after and self.after.gain_over(self.before) <= 0:
            return self.before
        return self.after or self.before

    def start(self, model: Encoder) -> Measures:
        """Score the model that the run starts from."""
        if self.validation is None:
            return {}
        measures, self.before = self._score(self.validation, model, step=0)
        if self.keeps_best:
            self.model = clone(model, copy_weights=True)  # the steps will write to the arrays
        return measures

    def resume(self, folder: Path, step: int) -> None:
        """Load the kept model from the run's folder, and score it if it has no score on this split."""
        if self.validation is None or (self.before and not self.keeps_best):
            return
        encoder = self.objective.encoder
        self.model = Encoder.load(
            folder, device=encoder.device, threads=encoder.threads, precision=encoder.precision
        )
        if self.before is None:
            _, self.before = self._score(self.validation, self.model, step)

    def consider(self, step: int, validate: bool) -> Measures:
        """Keep this step's model if it is the last or the best so far. `validate` scores it."""
        if self.keeps_best and not validate:
            return {}
        candidate = self.objective.finalize(self.objective.encoder)
        if not self.keeps_best:
            self.model = candidate  # it is saved before the next step
        if self.validation is None or not validate:
            return {}
        measures, score = self._score(self.validation, candidate, step)
        if not self.keeps_best or self.after is None or score.gain_over(self.after) > 0:
            self.after = score
        if self.keeps_best and self.kept is score:  # it beat every checkpoint and the starting model
            self.model = clone(candidate, copy_weights=True)
        return measures

    def _score(self, validation: Validation, model: Encoder, step: int) -> tuple[Measures, Score]:
        with muted(when=self._has_scored):  # the same texts would give the same warnings
            measures, score = validation.score(model, self.progress)
        self._has_scored = True
        return measures, score._replace(step=step)
