"""`tinyct.train`. Everything flows one way:

    options -> data -> the two splits -> model -> objective.setup -> steps -> the kept model

options.py checks the arguments, validation.py holds data out, setup.py prepares the model, and loop.py runs
the steps. One step is in trainer.py. best_model.py chooses the model that is saved and returned.
"""

import contextlib
import math
import os
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from tinyct import backend
from tinyct.data.flags import first_flags
from tinyct.errors import TinyctError, warn
from tinyct.io.tables.source import FLAGS
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.cloning import assign, clone
from tinyct.objectives import Objective
from tinyct.objectives import settings as objective_settings
from tinyct.tasks.analysis.plot import check_plot_path, plot_history
from tinyct.text.pretraining.tokenized_corpus import TokenCache
from tinyct.training import checkpoint, setup
from tinyct.training.best_model import BestModel
from tinyct.training.bootstrap import verdict
from tinyct.training.distributed import process_group
from tinyct.training.loop import Record, TrainingLoop, find_state, lock_output
from tinyct.training.options import Options, configure
from tinyct.training.trainer import Trainer

FilePath = str | os.PathLike[str]


class History(list[Record]):
    """A record for each step, as in metrics.jsonl; and `model`, the encoder that was trained."""

    model: Any
    loss: float | None  # the mean over the examples of the last steps
    verdict: str | None = None  # with an evaluation: whether training helped, in one line
    kept_step: int | None = None  # with an evaluation: the step whose model was kept


def train(
    objective: str | Objective | type[Objective],
    data: Any,
    *,
    model: Encoder | FilePath | None = None,
    size: str | None = None,
    out: FilePath | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    batch_size: int | None = None,
    chunk_size: int | None = None,
    lr: float | None = None,
    max_length: int | None = None,
    pooling: str | None = None,
    query_prompt: str | None = None,
    document_prompt: str | None = None,
    seed: int = 0,
    corpus: Any = None,
    eval: Any = None,
    keep: str | None = None,
    plot: FilePath | None = None,
    save_every: int | None = None,
    resume: bool = False,
    overwrite: bool = False,
    device: str | None = None,
    threads: int | None = None,
    precision: str | None = None,
    progress: bool = False,
    callback: Callable[[Record], Any] | None = None,
    set: Mapping[str, Any] | None = None,
    **settings: Any,
) -> History:
    """Train `model` in place, or a new encoder of a `size`, on a file or a list of the objective's rows.

    The keywords are the flags of `tinyct train`. Those of `--set` may be given directly, or in `set`.
    """
    with process_group() as ranks, contextlib.ExitStack() as exit_stack:
        # The options.
        if not isinstance(set or {}, Mapping):
            raise TinyctError("set takes a dict of settings, such as {'temperature': 0.1}")
        read_options = {key: settings.pop(key, None) for key in FLAGS}
        objective, common = configure(objective, {**(set or {}), **settings})
        options = Options(
            objective, common, model, size, steps, epochs, batch_size, chunk_size, lr, max_length, pooling,
            {"query": query_prompt, "document": document_prompt}, seed, keep, save_every, device, precision,
        )  # fmt: skip
        inputs = [data, corpus, eval, *objective_settings.values(objective).values()]
        if plot is not None:
            check_plot_path(plot, inputs)
        folder = None if out is None else Path(os.path.expanduser(out))
        saved = find_state(folder, resume, overwrite, inputs)
        ranks.wait()  # every rank must look at the folder before one writes to it
        progress = progress and ranks.rank == 0

        # The data. The objective may read other rows for another kind of model.
        if ranks.size > 1 and isinstance(data, str) and data == "-":
            raise TinyctError("standard input reaches only one of the processes: give a file")
        given = setup.given_model(
            options, folder if saved and not objective.makes_student else None, progress
        )
        objective.adapt_to(given)
        read_options = first_flags(data, [corpus, eval], read_options)
        dataset, validation = setup.load_splits(options, data, corpus, eval, read_options, saved)
        default_keep = "best" if objective.holds_out else "last"
        keeps_best = validation is not None and (keep or default_keep) == "best"

        # The model. The run works on a clone, so a run that is refused leaves the caller's as it was.
        # The two share their weights' arrays, which therefore take memory only once.
        given = given or setup.new_model(options, dataset)
        base_model = checkpoint.check_same_base_model(model, given, saved, folder)
        if threads is None:
            threads = given.threads or ranks.threads()
        exit_stack.enter_context(backend.threads(threads))
        if folder is not None and ranks.rank == 0:
            exit_stack.enter_context(lock_output(folder, saved, resume, overwrite))
        if objective.makes_student:
            given = objective.model_to_train(clone(given).to(device or given.device), dataset)
        start = setup.on_device(clone(given), options)  # is scored as the starting model
        encoder = clone(start)  # gets the overrides and the objective's heads, and is trained
        length = setup.choose_length(options, encoder)
        setup.apply_overrides(encoder, options, length)

        # The objective and the trainer.
        cache = TokenCache(folder and folder / checkpoint.FILE, ranks.rank == 0, ranks.wait)
        context = setup.make_context(options, dataset, encoder, length, exit_stack, cache, progress)
        has_trained_heads = setup.set_up_objective(options, context)
        config = setup.train_config(options, len(context.examples))
        trainer = Trainer(objective, context.examples, config, options.chunk_size, ranks)
        trainer.log_alignment = plot is not None and objective.in_batch_negatives
        if config.steps and objective.trains_vectors() and isinstance(encoder, TextEncoder):
            encoder.is_sentence_encoder = True
        if validation and validation.scores_head and not has_trained_heads and not saved:
            start = setup.with_new_heads(start, objective)

        # The steps, with a save at each checkpoint.
        identity = setup.run_identity(options, dataset, length, config, keeps_best)
        best = BestModel(objective, validation, keeps_best, progress)
        run = TrainingLoop(trainer, identity, folder, options.save_every, best, callback, base_model, inputs)
        run.start(start, saved)
        with _in_place(given, run):
            history = History(run.fit(progress))
        history.model = given
        history.loss = trainer.recent_loss(history)
        _add_verdict(history, best, math.ceil(config.steps / options.save_every))
    if plot is not None and ranks.rank == 0:
        plot_history(_with_batch_geometry(history) if trainer.log_alignment else history, plot)
    return history


@contextlib.contextmanager
def _in_place(given: Encoder, run: TrainingLoop) -> Iterator[None]:
    """Update the caller's Encoder. Only this writes to it, once the run can no longer be refused.

    During the steps it is the model that is being trained, so a callback can use it. Then it is the kept
    model, with its own Tensor objects, so an optimizer that the caller made earlier still trains it.
    """
    tensors = given.named_tensors()
    vars(given).update(vars(run.result))
    try:
        yield
    finally:
        assign(given, run.result, tensors)
        given.base_digest = run.started_from["digest"] if run.started_from else None


def _add_verdict(history: History, best: BestModel, checkpoints: int) -> None:
    before, after, kept = best.before, best.after, best.kept
    if not (before and after and kept and best.validation):
        return
    tries = checkpoints if best.keeps_best else 1
    history.verdict = verdict(before, after, kept, best.validation, tries)
    if summary := best.objective.summary(history.model):
        history.verdict += f"; {summary}"
    history.kept_step = kept.step
    if kept is before:
        warn("no checkpoint scored better than the starting model, so that was kept")
    elif after.gain_over(before) < 0:
        warn("the trained model scores worse than the starting one, which --keep best would have kept")


def _with_batch_geometry(history: History) -> list[Record]:
    """Return the history with each batch's alignment and uniformity in place of the validation's."""
    return [
        record | {key: record.get(f"batch_{key}") for key in ("alignment", "uniformity")}
        for record in history
    ]
