"""`tinyct.train`. Everything flows one way:

    arguments -> options -> dataset -> encoder -> objective.setup -> steps -> save

A step is prepare -> embed -> loss -> backward -> update, and is in training/trainer.py.
"""

import contextlib
import dataclasses
import math
import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

from tinyct import backend
from tinyct.data.flags import first_flags
from tinyct.errors import TinyctError, warn
from tinyct.io.storage.inputs import sparing
from tinyct.io.tables.source import FLAGS
from tinyct.models.encoder import Encoder
from tinyct.models.text_encoder import TextEncoder
from tinyct.nn.layers import normal
from tinyct.objectives.base import Objective
from tinyct.objectives.sentence.recipe import Recipe
from tinyct.objectives.settings import values
from tinyct.tasks.analysis.plot import check_picture, plot_history
from tinyct.training import setup
from tinyct.training.best_model import Keeper
from tinyct.training.bootstrap import verdict
from tinyct.training.distributed import joined
from tinyct.training.lineage import start_of_run
from tinyct.training.loop import Record, Run, claimed, find_state
from tinyct.training.options import Options, configure, own_settings
from tinyct.training.snapshot import Snapshot, restored_on_error
from tinyct.training.trainer import Trainer
from tinyct.training.validation import as_evaluation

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
    with joined() as ranks, contextlib.ExitStack() as until_the_end:
        # Options.
        if not isinstance(set or {}, Mapping):
            raise TinyctError("set takes a dict of settings, such as {'temperature': 0.1}")
        reading = {key: settings.pop(key, None) for key in FLAGS}
        flags = {"corpus": corpus, "keep": keep}
        for name in own_settings(objective) & flags.keys():  # a user's objective may be older than the flag
            if flags[name] is not None:
                settings[name] = flags.pop(name)
        objective, shared = configure(objective, {**(set or {}), **settings})
        options = Options(
            objective, shared, model=model, size=size, steps=steps, epochs=epochs, batch_size=batch_size,
            chunk_size=chunk_size, lr=lr, max_length=max_length, pooling=pooling, seed=seed,
            save_every=save_every, device=device, precision=precision,
            prompts={"query": query_prompt, "document": document_prompt}, keep=flags.get("keep"),
        )  # fmt: skip
        until_the_end.enter_context(sparing(data, corpus, eval, *values(objective).values()))
        if plot is not None:
            check_picture(plot)
        folder = None if out is None else Path(out).expanduser()
        saved = find_state(folder, resume, overwrite)
        ranks.wait()  # all look before any writes

        # Dataset. The objective may read other rows for another kind of model.
        if ranks.size > 1 and isinstance(data, str) and data == "-":
            raise TinyctError("standard input reaches only one of the processes: give a file")
        shows_progress = progress and ranks.rank == 0
        encoder = setup.given_model(objective, options, folder if saved else None, shows_progress)
        objective.adapt_to(encoder)
        reading = first_flags(data, [flags.get("corpus"), eval], reading)
        whole = setup.load_dataset(objective, data, reading, flags.get("corpus"))
        dataset, validation = setup.split_dataset(objective, whole, data, eval, reading, options)
        keep_best = options.keep == "best" or (options.keep is None and isinstance(objective, Recipe))
        best = keep_best and validation is not None
        if saved and (own_rows := setup.rows_of_saved_run(whole, dataset, saved)) is not dataset:
            warn("this run may have trained on what is now held out, so it gives no verdict")
            dataset, validation = own_rows, None
        setup.check_enough(objective, whole, dataset)
        evaluation = validation and as_evaluation(validation, objective, shows_progress)

        # Encoder.
        encoder = encoder or setup.new_model(objective, dataset, options)
        started_from = start_of_run(model, encoder, saved, folder)
        length = setup.choose_length(objective, encoder, options.max_length, options.scratch)
        if threads is None:
            threads = encoder.threads or ranks.threads()
        until_the_end.enter_context(backend.threads(threads))
        if folder is not None and ranks.rank == 0:
            until_the_end.enter_context(claimed(folder, saved, resume, overwrite))

        # Setup. It changes the encoder, and the run can still be refused.
        with restored_on_error(encoder):
            setup.set_device(encoder, options)
            given = Snapshot(encoder)
            given_heads = dict(encoder.heads)
            setup.adapt(encoder, options, length)
            init = normal(options.seed + 2**32)  # no encoder starts from that seed
            opened = setup.open_context(objective, dataset, encoder, length, init, folder, ranks)
            context = dataclasses.replace(
                until_the_end.enter_context(opened),
                scratch=options.scratch, widths=shared.matryoshka, progress=shows_progress,
            )  # fmt: skip
            began = setup.keep_its_ways(objective, saved)
            objective.setup(context)
            setup.drop_unused_heads(objective, given_heads)
            until_the_end.enter_context(setup.freezing(objective, shared.freeze))

            config = setup.train_config(objective, options, len(context.examples))
            trainer = Trainer(
                objective.to(encoder.device), context.examples, config, options.chunk_size, ranks
            )
            if config.steps and objective.trains_vectors() and isinstance(encoder, TextEncoder):
                encoder.is_sentence_encoder = True
            trainer.watch_geometry = plot is not None and objective.in_batch_negatives
            identity = setup.run_identity(objective, dataset, options, length, config, best) | began
            keeper = Keeper(objective, evaluation, best, given)
            run = Run(trainer, identity, folder, options.save_every, keeper, callback, started_from)
            run.start(saved)

        # Steps, with a save at each checkpoint.
        history = History(run.to_the_end(progress))
        history.model = encoder
        history.loss = trainer.recent_loss(history)
        _judge(history, keeper, math.ceil(config.steps / options.save_every) if keeper.best else 1)
    if plot is not None and ranks.rank == 0:
        plot_history(_curves(history) if trainer.watch_geometry else history, plot)
    return history


def _judge(history: History, keeper: Keeper, checkpoints: int) -> None:
    before, after, kept = keeper.before, keeper.after, keeper.kept
    if not (before and after and kept and keeper.evaluation):
        return
    history.verdict = verdict(before, after, kept, keeper.evaluation, checkpoints)
    history.kept_step = kept.step
    if kept is before:
        warn("no checkpoint scored better than the starting model, so that was kept")
    elif after.gain_over(before) < 0:
        warn("the trained model scores worse than the starting one, which --keep best would have kept")


def _curves(history: History) -> list[Record]:
    """The batches' alignment and uniformity, which every step has, in place of the evaluation's."""
    return [
        record | {key: record.get(f"batch_{key}") for key in ("alignment", "uniformity")}
        for record in history
    ]
