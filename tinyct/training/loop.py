"""The loop around the steps: progress, validation, the log, checkpoints, resuming and stopping."""

import contextlib
import json
import signal
import threading
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from tqdm import tqdm

from tinyct.errors import TinyctError, warn
from tinyct.io.folder import Folder, is_vacant, write_file, write_folder
from tinyct.io.storage.atomic import check_not_an_input, check_writable, write_lock
from tinyct.models.encoder import Encoder
from tinyct.training import checkpoint
from tinyct.training.best_model import BestModel
from tinyct.training.bootstrap import change
from tinyct.training.trainer import RECENT_STEPS, Trainer

LOG = "metrics.jsonl"
SHOWN = "loss", "spearman", "ndcg@10", "accuracy", "linear"  # beside the progress bar
Record = dict[str, Any]


def find_state(out: Path | None, resume: bool, overwrite: bool, inputs: Sequence[Any] = ()) -> Path | None:
    """Return the training state to resume from, if any. Refuse an `out` whose contents would be lost."""
    if resume and overwrite:
        raise TinyctError("give --resume or --overwrite, not both")
    if out is None:
        if resume:
            raise TinyctError("--resume needs --out, the folder of the run")
        return None
    if out.is_file():
        raise TinyctError(f"{out} is a file, and --out takes a folder")
    check_writable(out, folder=True)
    check_not_an_input(out / LOG, inputs)
    if is_vacant(out):
        return None
    if overwrite:
        return None
    if not resume:
        raise TinyctError(f"{out} is not empty: give --resume to go on with its run, or --overwrite")
    found = Folder.open(out).find(checkpoint.FILE)
    # A run that was killed before its first checkpoint left only its log, and starts again.
    if not found and any(p.name != LOG and not p.name.startswith(".") for p in out.iterdir()):
        raise TinyctError(
            f"{out} has no {checkpoint.FILE} to resume from: give another --out, or --overwrite"
        )
    return found


@contextlib.contextmanager
def lock_output(out: Path, saved: Path | None, resume: bool, overwrite: bool) -> Iterator[None]:
    """Keep other runs and saves out of `out`. `saved` is what `find_state` gave, before the data was read."""
    with write_lock(out):
        if find_state(out, resume, overwrite) != saved:
            raise TinyctError(f"another run has written to {out} since this one started")
        yield


@dataclass
class TrainingLoop:
    trainer: Trainer
    identity: dict[str, Any]
    out: Path | None
    save_every: int
    best: BestModel
    callback: Callable[[Record], Any] | None = None
    started_from: dict[str, str] | None = None  # the name and the digest of the base model
    inputs: Sequence[Any] = ()  # the files that no save may replace
    history: list[Record] = field(default_factory=list)
    shown: dict[str, str] = field(default_factory=dict)
    first_shapes: dict[str, Any] = field(default_factory=dict)  # of the objective's tensors, after its setup

    def __post_init__(self) -> None:
        self.result: Encoder = self.trainer.objective.encoder  # becomes the kept model when the run ends

    def start(self, model: Encoder, saved: Path | None) -> None:
        """Resume from `saved`, or else score the starting `model`. The run can still be refused here."""
        trainer = self.trainer
        ranks = trainer.ranks
        self.first_shapes = checkpoint.shapes(trainer)
        if saved:
            self.history = checkpoint.read_state(saved, trainer, self.identity, self.best)
        local = {
            **self.identity,
            "steps": trainer.config.steps,
            "save_every": self.save_every,
            "the step to resume from": trainer.global_step,
        }
        for rank, remote in enumerate(ranks.gather(local)):
            if differing := [key for key in local if local[key] != remote.get(key)]:
                raise TinyctError(
                    f"ranks {ranks.rank} and {rank} differ in {differing[0]}: all must see the same files"
                )
        if saved and self.out:
            self.best.resume(self.out, trainer.global_step)
        else:
            trainer.check_next_loss()  # a setting that cannot work shows before `out` is touched
            measures = self.best.start(model)
            self.history = [{"step": 0, **measures}] if self.best.validation else []
        self.out = None if ranks.rank else self.out  # the first rank writes for all
        if self.out:  # lines after the last checkpoint are about to be written again
            with write_file(self.out / LOG) as file:
                file.writelines(json.dumps(record).encode() + b"\n" for record in self.history)

    def fit(self, progress: bool) -> list[Record]:
        """Take steps until the run ends or a signal stops it, and return the history."""
        trainer = self.trainer
        steps = trainer.config.steps
        hidden = None if progress else True  # None hides the bar unless standard error is a terminal
        with (
            _held_signals() as signals,
            tqdm(total=steps, initial=trainer.global_step, unit="step", disable=hidden) as bar,
        ):
            if trainer.global_step == steps:  # no step is left, but the model is still saved
                self.best.consider(steps, validate=False)
                self.save()
            while trainer.global_step < steps:
                if not self.step(bar, signals):
                    break
            self.result = self.best.model
        return self.history

    def step(self, bar: tqdm, signals: list[int]) -> bool:
        """Take a step and log it. At a checkpoint, also validate and save. Return whether to go on."""
        trainer = self.trainer
        record = trainer.step()
        step = trainer.global_step
        is_checkpoint = step % self.save_every == 0 or step == trainer.config.steps
        if is_checkpoint:
            trainer.check_next_loss()  # an update can ruin the weights, and only the next loss shows it
            record |= self.best.consider(step, validate=True)
        shown = record | {"loss": trainer.recent_loss([*self.history[-RECENT_STEPS:], record])}
        self.shown |= {key: f"{shown[key]:.4g}" for key in SHOWN if key in shown}
        bar.set_postfix(self.shown, refresh=False)
        bar.update()

        raised = None
        try:
            self.report(record)
        except BaseException as error:  # raising is how a callback stops a run
            raised = error
        stopping = trainer.ranks.gather(bool(raised or signals))  # if one rank stops, all do
        if not any(stopping):
            if is_checkpoint:
                self.save()
            return True
        self.stop_early(is_checkpoint)
        if raised or not signals:
            raise raised or TinyctError(f"rank {stopping.index(True)} stopped the run at step {step}")
        return False

    def stop_early(self, is_checkpoint: bool) -> None:
        """Make this step a checkpoint if it is not one, save, and say which model the folder holds."""
        step = self.trainer.global_step
        if not is_checkpoint:
            self.trainer.check_next_loss()
            self.best.consider(step, validate=False)
            if self.best.validation:
                self.save()  # scoring takes time, and a kill may follow
                self.best.consider(step, validate=True)
        self.save()
        self.result = self.best.model
        if self.out:
            warn(
                f"stopped at step {step} of {self.trainer.config.steps}; {self.out} holds "
                f"{self.describe_kept_model()}. To go on, repeat the command with --resume"
            )
        self.trainer.ranks.stopped_together = True

    def describe_kept_model(self) -> str:
        before, kept = self.best.before, self.best.kept
        if kept is None:
            return f"the model of step {self.trainer.global_step}"
        if kept is before:
            return "the starting model, since no checkpoint has scored better"
        gain = f" ({change(before, kept)})" if before else ""
        return f"the model of step {kept.step}{gain}"

    def report(self, record: Record) -> None:
        self.history.append(record)
        if self.out:
            try:
                with open(self.out / LOG, "a", encoding="utf-8") as file:
                    print(json.dumps(record), file=file)
            except OSError as error:
                raise TinyctError(f"cannot write {self.out / LOG}: {error.strerror}") from error
        if self.callback:
            self.callback(dict(record))

    def save(self) -> None:
        """Save the kept model and the training state in one atomic write."""
        if self.out:
            checkpoint.check_resumable(self.trainer, self.first_shapes)
            with write_folder(self.out, self.inputs) as staging:
                self.best.model.write(staging)
                checkpoint.write_state(
                    staging, self.trainer, self.identity, self.history, self.started_from, self.best
                )
        self.trainer.ranks.wait()  # no rank may exit, and so end the job, during a save


@contextlib.contextmanager
def _held_signals() -> Iterator[list[int]]:
    """Hold back Ctrl-C and SIGTERM until the block ends, and list them. A second one acts at once."""
    held: list[int] = []
    handlers = {}
    if threading.current_thread() is threading.main_thread():
        for number in (signal.SIGINT, signal.SIGTERM):
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                handlers[number] = signal.getsignal(number)

    def restore() -> None:
        for number, handler in handlers.items():
            signal.signal(number, handler)

    def act(number: int) -> None:
        restore()
        is_fatal = signal.getsignal(number) == signal.SIG_DFL
        signal.raise_signal(number)
        if is_fatal:  # yet it has returned: PID 1, as in a container, gets only the signals that it handles
            raise SystemExit(128 + number)

    def hold(number: int, _: Any) -> None:
        held.append(number)
        if len(held) > 1:
            act(number)

    for number in handlers:
        signal.signal(number, hold)
    try:
        yield held
    finally:
        restore()
    if held:
        act(held[0])
