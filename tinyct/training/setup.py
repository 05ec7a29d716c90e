"""The stages between the options and the first step. train.py calls them in order."""

import contextlib
import dataclasses
import json
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from tinyct import backend
from tinyct.autograd.low_precision import NO_TRAINING
from tinyct.data.corpus import CorpusDataset
from tinyct.data.examples import RowDataset
from tinyct.data.flags import inherited_flags
from tinyct.data.images import ImageDataset, load_pictures
from tinyct.data.migrations import earlier_training_split
from tinyct.data.retrieval import RetrievalDataset
from tinyct.data.retrieval_files import load_for_training
from tinyct.data.tagging import TaggedDataset, load_tagged
from tinyct.errors import TinyctError, warn
from tinyct.io.pictures import holds_pictures
from tinyct.io.storage import migrations
from tinyct.io.tables.source import is_file
from tinyct.models.checkpoints.families import IMAGES
from tinyct.models.checkpoints.weights import check_mapped
from tinyct.models.encoder import Encoder
from tinyct.models.heads import HEADS, PREDICTING
from tinyct.models.images.encoder import ImageEncoder, check_precision
from tinyct.models.pooling import output_width
from tinyct.models.text_encoder import TextEncoder, of_text
from tinyct.nn.layers import Init
from tinyct.nn.module import modules
from tinyct.nn.transformer import Transformer
from tinyct.objectives import settings
from tinyct.objectives.base import Context, Objective
from tinyct.objectives.sentence.recipe import Recipe
from tinyct.objectives.sentence.retrieval import Retrieval
from tinyct.text.tokenizer.truncation import Truncation
from tinyct.training import checkpoint as state
from tinyct.training.distributed import Ranks
from tinyct.training.freezing import frozen
from tinyct.training.optim import OPTIMIZERS
from tinyct.training.options import Options, by_name
from tinyct.training.trainer import TrainConfig
from tinyct.training.validation import Validation, hold_out, validate_on

Dataset = RowDataset | RetrievalDataset | CorpusDataset | TaggedDataset | ImageDataset
SCRATCH_LENGTH = 128  # the least max_length by default, for a new model


def load_dataset(objective: Any, data: Any, reading: dict[str, Any], corpus: Any = None) -> Dataset:
    if isinstance(objective, Retrieval):
        return load_for_training(data, corpus, objective.made_up, **reading)
    if corpus is not None:
        raise TinyctError("corpus is for the objective retrieval, which mines its negatives there")
    if IMAGES in objective.kinds:
        return ImageDataset(load_pictures(data, objective.accepts() == ("labelled image",), **reading))
    if is_file(data) and os.path.isfile(data) and holds_pictures(data):
        raise TinyctError(f"{data} holds images, and this objective reads text: for images, take simclr")
    layouts = objective.accepts()
    if "corpus" in layouts:
        return CorpusDataset(data, layouts, reading, objective.extra_files())
    if "tagged" in layouts:
        return TaggedDataset(load_tagged(data, **reading))
    return RowDataset.read(data, layouts, **reading)


def split_dataset(
    objective: Objective, dataset: Any, data: Any, held_out: Any, reading: dict[str, Any], options: Options
) -> tuple[Any, Validation | None]:
    """Give what the run trains on, and what it is scored on. A recipe may hold out some of its own data."""
    if held_out is not None:
        held_out = list(held_out) if isinstance(held_out, Iterator) else held_out
        validation = validate_on(objective, dataset, held_out, inherited_flags(data, held_out, reading))
        if options.steps == 0 and not isinstance(objective, Recipe):  # nothing is trained, so nothing leaks
            return dataset, validation
        if left_out := len(dataset) - len(validation.training):
            counts = f"{left_out:,} of the {len(dataset):,} training examples"
            warn(f"left out {counts}, which are also in --eval or overlap a text there")
        return validation.training, validation
    if isinstance(objective, Recipe):
        if found := hold_out(dataset, data, reading):
            return found.training, found
        warn("there are too few independent rows to hold some out: give --eval to see whether training helps")
    elif options.keep == "best":
        raise TinyctError("--keep best needs --eval, to tell which model is the best")
    return dataset, None


def rows_of_saved_run(whole: Any, training: Any, saved: Path) -> Any:
    """A resumed run goes on with its own rows, even if some of them would be held out now."""
    stored = state.read_data_fingerprint(saved)
    if stored.startswith(training.fingerprint) and " less " not in stored:
        return training
    candidates = earlier_training_split(whole), whole
    return next((rows for rows in candidates if stored.startswith(rows.fingerprint)), training)


def check_enough(objective: Objective, whole: Any, training: Any) -> None:
    least = 2 if isinstance(training, RetrievalDataset | ImageDataset) else 1
    if len(training) < least <= len(whole):
        raise TinyctError(
            "nothing is left to train on, since the training examples are also in --eval or overlap a text "
            "there: give --eval other rows, or train without it"
        )
    if isinstance(training, ImageDataset) and len(training) < least:
        raise TinyctError("training needs at least two images")
    is_contrastive = isinstance(training, RowDataset) and objective.in_batch_negatives
    if is_contrastive and all(example == training.examples[0] for example in training.examples):
        raise TinyctError("training needs at least two different examples, to be each other's negatives")


def given_model(
    objective: Objective, options: Options, resumed: Path | None, progress: bool
) -> Encoder | None:
    """Give the model to start from, or None if it is to be made from the data."""
    if isinstance(options.model, Encoder):
        encoder = options.model
    elif resumed is not None or not options.scratch:
        encoder = Encoder.load(resumed or options.model, progress=progress)
    else:
        return None
    check_kind(objective, encoder)
    check_mapped(encoder)
    return encoder


def new_model(objective: Objective, dataset: Dataset, options: Options) -> Encoder:
    length = options.max_length or max(objective.get_defaults().max_length, SCRATCH_LENGTH)
    encoder = objective.new_model(dataset.inputs(), options.size, options.vocab_size, length, options.seed)
    check_kind(objective, encoder)
    return encoder


def check_kind(objective: Objective, encoder: Encoder) -> None:
    if encoder.kind not in objective.kinds:
        needed = " or ".join(objective.kinds)
        raise TinyctError(f"this model is {encoder.kind}, and the objective needs {needed}")


def choose_length(objective: Objective, encoder: Encoder, given: int | None, scratch: bool) -> int:
    """The tokens in a sequence, or the size of an image."""
    if isinstance(encoder, ImageEncoder):
        if given is not None:
            raise TinyctError("max_length counts tokens: for images, set image_size")
        return encoder.config.image_size
    encoder = of_text(encoder)
    usual = objective.get_defaults().max_length
    length = given or min(encoder.max_seq_length, max(usual, SCRATCH_LENGTH) if scratch else usual)
    longest = encoder.transformer.config.longest
    if length > longest:
        raise TinyctError(f"max_length {length} is more than the model's {longest} positions")
    return length


def set_device(encoder: Encoder, options: Options) -> None:
    device = options.device or encoder.device
    encoder.precision = options.precision or encoder.precision
    if encoder.precision == "int8":
        raise TinyctError(NO_TRAINING)
    backend.working_dtype(encoder.precision, device)
    if encoder.kind == IMAGES:
        check_precision(encoder.precision)
    encoder.to(device)


def adapt(encoder: Encoder, options: Options, length: int) -> None:
    """Change what the caller asked to have changed."""
    if options.pooling is not None:
        model = of_text(encoder)
        model.pooling = dataclasses.replace(model.pooling, modes=options.pooling)
        output_width(model.transformer.config.width, model.pooling, model.layers)  # a Dense must still fit
    if options.shared.dropout is not None:
        config = of_text(encoder).transformer.config
        config.dropout = config.attention_dropout = config.classifier_dropout = options.shared.dropout
    if options.prompts:
        of_text(encoder).prompts.update(options.prompts)
    if isinstance(encoder, TextEncoder):  # it must be able to read texts as long as it was taught on
        encoder.max_seq_length = max(encoder.max_seq_length, length)


def keep_its_ways(objective: Objective, saved: Path | None) -> dict[str, int]:
    """A resumed run goes on as it began. Gives what its identity must hold for that."""
    first = state.first_format(saved)
    if first == 1:
        vars(objective).update({name: False for name in migrations.LATER if hasattr(objective, name)})
    return {state.BEGAN: first}


@contextlib.contextmanager
def open_context(
    objective: Any, dataset: Dataset, encoder: Any, length: int, init: Init, out: Path | None, ranks: Ranks
) -> Iterator[Context]:
    """The dataset as this model reads it. On closing, it reports how many texts were cut."""
    if isinstance(dataset, ImageDataset):
        yield Context(encoder, None, init, dataset.examples(encoder.pixels))
        return
    tokenizer = encoder.tokenizer
    with Truncation(tokenizer, length) as tokenize:
        if isinstance(dataset, RowDataset):
            yield Context(encoder, tokenize, init, dataset.examples)
            return
        if isinstance(dataset, RetrievalDataset):
            yield Context(encoder, tokenize, init, dataset.examples, dataset.documents)
            return
        if isinstance(dataset, TaggedDataset):
            yield Context(encoder, tokenize, init, list(objective.cut(dataset.texts, tokenizer, length)))
            return
        checkpoint = None if out is None else out / state.FILE
        with dataset.tokenized(
            tokenizer, objective.marked, checkpoint, ranks.rank == 0, ranks.wait
        ) as corpus:
            yield Context(encoder, tokenize, init, objective.cut(corpus, tokenizer, length), corpus)


def drop_unused_heads(objective: Objective, given_heads: dict[str, Any]) -> None:
    """A head that is not trained along with the Transformer would no longer fit it."""
    heads = objective.encoder.heads
    held = set(map(id, modules(objective, outside=objective.encoder)))
    objective.encoder.heads = {
        kind: heads[kind] for kind in ("first", *HEADS) if kind in heads and id(heads[kind]) in held
    }
    for kind in sorted(given_heads.keys() & PREDICTING):
        if objective.encoder.heads.get(kind) is not given_heads[kind]:
            warn(f"the model's head {kind!r} is dropped, since this run does not train it")


@contextlib.contextmanager
def freezing(objective: Objective, count: int | None) -> Iterator[None]:
    if count is None:
        yield
        return
    encoder = objective.encoder
    if isinstance(encoder, ImageEncoder):
        body, kind = encoder.network, "convolutional"
    else:
        body, kind = encoder.transformer, encoder.kind
    transformer = next((part for part in modules(body) if isinstance(part, Transformer)), None)
    if transformer is None:
        raise TinyctError(f"freeze counts a Transformer's layers, and this model is {kind}")
    with frozen(transformer, count, body):
        if not objective.parameters():
            raise TinyctError(f"with freeze={count}, nothing is left to train")
        yield


def train_config(objective: Objective, options: Options, example_count: int) -> TrainConfig:
    usual = objective.get_defaults()
    shared = options.shared
    if shared.optimizer == "adamw":
        lr = objective.default_lr(options.scratch)
        weight_decay = usual.weight_decay
    else:
        _, lr, weight_decay = OPTIMIZERS[shared.optimizer]
        lr *= options.batch_size / 256
    if shared.matryoshka and not objective.compares_vectors():
        raise TinyctError(
            f"matryoshka needs a loss on the vectors, and {type(objective).__name__}'s is on a head"
        )
    epochs = usual.epochs if options.epochs is None else options.epochs
    steps = epochs * math.ceil(example_count / options.batch_size)
    warmup = usual.warmup if options.scratch or isinstance(objective, Recipe) else 0.0
    return TrainConfig(
        steps=steps if options.steps is None else options.steps,
        batch_size=options.batch_size,
        lr=lr if options.lr is None else options.lr,
        seed=options.seed,
        warmup=warmup if shared.warmup is None else shared.warmup,
        weight_decay=weight_decay if shared.weight_decay is None else shared.weight_decay,
        max_grad_norm=shared.max_grad_norm,
        decay=usual.decay,
        optimizer=shared.optimizer,
        widths=shared.matryoshka,
    )


def run_identity(
    objective: Objective, dataset: Dataset, options: Options, length: int, config: TrainConfig, best: bool
) -> dict[str, Any]:
    """What a resumed run must find unchanged. Of a setting that has no form in JSON, only its type."""
    encoder: Any = objective.encoder
    shape = encoder.config if encoder.kind == IMAGES else encoder.transformer.config
    new_model = f"size {options.size} with vocab_size {options.vocab_size}"
    identity = {
        "objective": type(objective).__name__,
        "the data": dataset.fingerprint,
        "the grades": getattr(dataset, "grades_fingerprint", None),
        **{f"the model's {name}": value for name, value in dataclasses.asdict(shape).items()},
        **(
            {}
            if encoder.kind == IMAGES
            else {"pooling": encoder.pooling.modes, "the prompts": encoder.prompts}
        ),
        "the start": new_model if options.scratch else "a checkpoint",
        "max_length": length,
        "the kept model": "best" if best else "last",
        "the frozen layers": options.shared.freeze,
        **{name: value for name, value in dataclasses.asdict(config).items() if name != "steps"},
        **by_name(settings.values(objective)),
    }
    return json.loads(json.dumps(identity, default=lambda value: type(value).__name__))
