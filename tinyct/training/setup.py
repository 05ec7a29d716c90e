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
from tinyct.data.examples import RowDataset
from tinyct.data.flags import inherited_flags
from tinyct.data.images import holds_images
from tinyct.data.migrations import earlier_training_split
from tinyct.errors import TinyctError, warn
from tinyct.io.folder import Folder
from tinyct.io.tables.source import is_file
from tinyct.models.checkpoints.families import IMAGES, STATIC, as_saved
from tinyct.models.checkpoints.weights import check_mapped
from tinyct.models.encoder import Encoder
from tinyct.models.heads import HEADS, PREDICTION_HEADS
from tinyct.models.images.encoder import ImageEncoder, check_precision
from tinyct.models.pooling import output_width
from tinyct.models.text_encoder import TextEncoder, require_text_encoder
from tinyct.nn.cloning import clone
from tinyct.nn.layers import normal
from tinyct.nn.module import Module, modules
from tinyct.nn.transformer import Transformer
from tinyct.objectives import settings
from tinyct.objectives.base import Context, Objective
from tinyct.objectives.settings import by_name
from tinyct.text.pretraining.tokenized_corpus import TokenCache
from tinyct.text.tokenizer.truncation import TruncatingTokenizer
from tinyct.training import checkpoint
from tinyct.training.optim import OPTIMIZERS
from tinyct.training.options import Options
from tinyct.training.trainer import TrainConfig
from tinyct.training.validation import Splits, hold_out, validate_on

SCRATCH_LENGTH = 128  # the least max_length by default, for a new model


def load_splits(
    options: Options, data: Any, corpus: Any, eval_data: Any, read_options: dict[str, Any], saved: Path | None
) -> Splits:
    """Return the training split, and the validation by which the run is scored, if any."""
    objective = options.objective
    if corpus is not None and not objective.takes_corpus:
        raise TinyctError("corpus is for an objective that mines negatives there, such as retrieval")
    if IMAGES not in objective.kinds and is_file(data) and os.path.isfile(data) and holds_images(data):
        raise TinyctError(f"{data} holds images, and this objective reads text: for images, take simclr")
    whole = objective.load_data(data, corpus, read_options)
    training, validation = _split(options, whole, data, eval_data, read_options)
    if saved and (stored_rows := _rows_of_saved_run(whole, training, saved)) is not training:
        warn("this run may have trained on what is now held out, so it gives no verdict")
        training, validation = stored_rows, None
    if len(training) < training.min_examples <= len(whole):
        raise TinyctError(
            "nothing is left to train on, since the training examples are also in --eval or overlap a text "
            "there: give --eval other rows, or train without it"
        )
    is_contrastive = isinstance(training, RowDataset) and objective.in_batch_negatives
    if is_contrastive and all(example == training.examples[0] for example in training.examples):
        raise TinyctError("training needs at least two different examples, to be each other's negatives")
    return training, validation


def _split(options: Options, whole: Any, data: Any, eval_data: Any, read_options: dict[str, Any]) -> Splits:
    objective = options.objective
    if eval_data is not None:
        if isinstance(eval_data, Iterator):
            eval_data = list(eval_data)
        training, validation = validate_on(
            objective, whole, eval_data, inherited_flags(data, eval_data, read_options)
        )
        if options.steps == 0 and not objective.holds_out:  # nothing is trained, so nothing leaks
            return whole, validation
        if left_out := len(whole) - len(training):
            counts = f"{left_out:,} of the {len(whole):,} training examples"
            warn(f"left out {counts}, which are also in --eval or overlap a text there")
        return training, validation
    if objective.holds_out:
        training, validation = hold_out(objective, whole, data, read_options)
        if validation is None:
            warn(
                "there are too few independent rows to hold some out: "
                "give --eval to see whether training helps"
            )
        return training, validation
    if options.keep == "best":
        raise TinyctError("--keep best needs --eval, to tell which model is the best")
    return whole, None


def _rows_of_saved_run(whole: Any, training: Any, saved: Path) -> Any:
    """Return the training split of the saved run, even if some of its rows would be held out now."""
    stored = checkpoint.read_data_fingerprint(saved)
    if stored.startswith(training.fingerprint) and " less " not in stored:
        return training
    candidates = earlier_training_split(whole), whole
    return next((rows for rows in candidates if stored.startswith(rows.fingerprint)), training)


def given_model(options: Options, resumed: Path | None, progress: bool) -> Encoder | None:
    """Return the model to start from, or None if it is to be made from the data."""
    if isinstance(options.model, Encoder):
        encoder = options.model
        if resumed is not None and isinstance(encoder, TextEncoder):
            family = as_saved(encoder.origin.family, Folder.open(resumed).json("config.json"))
            encoder.origin = encoder.origin._replace(family=family)
    elif resumed is not None or not options.scratch:
        encoder = Encoder.load(resumed or options.model, precision="float32", progress=progress)
    else:
        return None
    check_kind(options.objective, encoder)
    check_mapped(encoder)
    return encoder


def new_model(options: Options, dataset: Any) -> Encoder:
    objective = options.objective
    length = options.max_length or max(objective.get_defaults().max_length, SCRATCH_LENGTH)
    encoder = objective.new_model(dataset.inputs(), options.size, options.vocab_size, length, options.seed)
    check_kind(objective, encoder)
    return encoder


def check_kind(objective: Objective, encoder: Encoder) -> None:
    if encoder.kind not in objective.kinds:
        needed = " or ".join(objective.kinds)
        raise TinyctError(f"this model is {encoder.kind}, and the objective needs {needed}")


def on_device(encoder: Encoder, options: Options) -> Encoder:
    device = options.device or encoder.device
    encoder.precision = options.precision or encoder.precision
    if encoder.precision == "int8":
        raise TinyctError(NO_TRAINING)
    backend.working_dtype(encoder.precision, device)
    if encoder.kind == IMAGES:
        check_precision(encoder.precision)
    return encoder.to(device)


def choose_length(options: Options, encoder: Encoder) -> int:
    """Return the most tokens in a sequence, or the size of an image."""
    if isinstance(encoder, ImageEncoder):
        if options.max_length is not None:
            raise TinyctError("max_length counts tokens: for images, set image_size")
        return encoder.config.image_size
    encoder = require_text_encoder(encoder)
    default = options.objective.get_defaults().max_length
    if options.scratch:
        default = max(default, SCRATCH_LENGTH)
    length = options.max_length or min(encoder.max_seq_length, default)
    longest = encoder.transformer.config.longest
    if length > longest:
        raise TinyctError(f"max_length {length} is more than the model's {longest} positions")
    return length


def apply_overrides(encoder: Encoder, options: Options, length: int) -> None:
    """Set the pooling, the dropout and the prompts that the caller gave."""
    if options.pooling is not None:
        model = require_text_encoder(encoder)
        if model.kind == STATIC and options.pooling != ("mean",):
            raise TinyctError("a static model's pooling is always the mean")
        model.pooling = dataclasses.replace(model.pooling, modes=options.pooling)
        output_width(model.transformer.config.width, model.pooling, model.layers)  # a Dense must still fit
    if options.common.dropout is not None:
        config = require_text_encoder(encoder).transformer.config
        config.dropout = config.attention_dropout = config.classifier_dropout = options.common.dropout
    if options.prompts:
        require_text_encoder(encoder).prompts.update(options.prompts)
    if isinstance(encoder, TextEncoder):  # it must be able to read texts as long as it was trained on
        encoder.max_seq_length = max(encoder.max_seq_length, length)
        encoder.distilled_from = None  # training moves it out of its teacher's space


def make_context(
    options: Options,
    dataset: Any,
    encoder: Encoder,
    length: int,
    exit_stack: contextlib.ExitStack,
    cache: TokenCache,
    progress: bool,
) -> Context:
    tokenize = None
    if isinstance(encoder, TextEncoder):  # at the end, it reports how many texts were truncated
        tokenize = exit_stack.enter_context(TruncatingTokenizer(encoder.tokenizer, length))
    exit_stack.enter_context(cache)
    examples, corpus = options.objective.make_examples(dataset, encoder, length, cache)
    init = normal(options.seed + 2**32)  # no encoder starts from that seed
    widths = options.common.matryoshka
    return Context(encoder, tokenize, init, examples, corpus, options.scratch, widths, progress)


def set_up_objective(options: Options, context: Context) -> bool:
    """Let the objective build its layers. Say whether the heads that it trains all came with the model."""
    objective = options.objective
    encoder = context.encoder
    given_heads = dict(encoder.heads)
    objective.setup(context)

    # A head that is not trained along with the Transformer would no longer fit it.
    trained = set(map(id, modules(objective, outside=encoder)))
    kinds = [kind for kind in ("first", *HEADS) if id(encoder.heads.get(kind)) in trained]
    encoder.heads = {kind: encoder.heads[kind] for kind in kinds}
    for kind in sorted(given_heads.keys() & PREDICTION_HEADS):
        if encoder.heads.get(kind) is not given_heads[kind]:
            warn(f"the model's head {kind!r} is dropped, since this run does not train it")

    if options.common.freeze is not None:
        freeze(encoder.body, options.common.freeze)
        if not objective.parameters():
            raise TinyctError(f"with freeze={options.common.freeze}, nothing is left to train")
    objective.to(encoder.device)
    can_predict = not PREDICTION_HEADS.isdisjoint(kinds)
    return can_predict and all(given_heads.get(kind) is encoder.heads[kind] for kind in kinds)


def with_new_heads(start: Encoder, objective: Objective) -> Encoder:
    """Return the starting model with the untrained heads of this run, so that it can be scored at all."""
    model = clone(objective.encoder)
    if isinstance(start, TextEncoder):
        model.pooling = start.pooling
        model.prompts = start.prompts
    return objective.finalize(model)


def train_config(options: Options, example_count: int) -> TrainConfig:
    objective = options.objective
    defaults = objective.get_defaults()
    common = options.common
    if common.optimizer == "adamw":
        lr = objective.default_lr(options.scratch)
        weight_decay = defaults.weight_decay
    else:
        _, lr, weight_decay = OPTIMIZERS[common.optimizer]
        lr *= options.batch_size / 256
    if common.matryoshka and not objective.compares_vectors():
        name = settings.paper_name(type(objective))
        raise TinyctError(f"matryoshka needs a loss on the vectors, and {name}'s is on a head")
    epochs = defaults.epochs if options.epochs is None else options.epochs
    steps = epochs * math.ceil(example_count / options.batch_size)
    return TrainConfig(
        steps=steps if options.steps is None else options.steps,
        batch_size=options.batch_size,
        lr=lr if options.lr is None else options.lr,
        seed=options.seed,
        warmup=objective.default_warmup(options.scratch) if common.warmup is None else common.warmup,
        weight_decay=weight_decay if common.weight_decay is None else common.weight_decay,
        max_grad_norm=common.max_grad_norm,
        decay=defaults.decay,
        optimizer=common.optimizer,
        widths=common.matryoshka,
    )


def run_identity(
    options: Options, dataset: Any, length: int, config: TrainConfig, keeps_best: bool
) -> dict[str, Any]:
    """Return what a resumed run must find unchanged. A setting that is not JSON goes by its type's name."""
    objective = options.objective
    encoder: Any = objective.encoder
    new_model = f"size {options.size} with vocab_size {options.vocab_size}"
    identity = {
        "objective": settings.paper_name(type(objective)),
        "the data": dataset.fingerprint,
        "the grades": getattr(dataset, "grades_fingerprint", None),
        "the start": new_model if options.scratch else "a checkpoint",
        "max_length": length,
        "the kept model": "best" if keeps_best else "last",
        "the frozen layers": options.common.freeze,
    }
    shape = encoder.config if encoder.kind == IMAGES else encoder.transformer.config
    identity |= {f"the model's {name}": value for name, value in dataclasses.asdict(shape).items()}
    if encoder.kind != IMAGES:
        identity |= {"pooling": encoder.pooling.modes, "the prompts": encoder.prompts}
    identity |= {name: value for name, value in dataclasses.asdict(config).items() if name != "steps"}
    identity |= by_name(settings.values(objective))
    return json.loads(json.dumps(identity, default=lambda value: type(value).__name__))


def freeze(body: Module, count: int) -> None:
    """Take the embeddings and the lowest `count` layers of the Transformer in `body` out of training."""
    transformer = next((part for part in modules(body) if isinstance(part, Transformer)), None)
    if transformer is None:
        raise TinyctError("freeze counts a Transformer's layers, and this model has no Transformer")
    layers = transformer.layers()
    if count > len(layers):
        raise TinyctError(f"freeze is at most the model's {len(layers)} layers, not {count}")
    above: list[Module | None] = [*layers[count:], transformer.final_norm]
    trained = {p for part in above if part is not None for p in part.parameters()}
    if any(p in trained for layer in layers[:count] for p in layer.parameters()):
        raise TinyctError(f"this model's layers share weights, so the lowest {count} cannot be frozen alone")
    for p in body.parameters():
        p.requires_grad = p in trained
