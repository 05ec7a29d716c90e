"""The training state: one safetensors file, saved with the model, from which a run goes on bit for bit."""

import json
import os
from pathlib import Path
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.errors import TinyctError, warn
from tinyct.io.storage import migrations
from tinyct.io.storage.json_config import JsonConfig, parse_json
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.models.encoder import Encoder
from tinyct.nn.module import check_state, digest
from tinyct.objectives import settings
from tinyct.training.best_model import BestModel
from tinyct.training.trainer import Trainer
from tinyct.training.validation import Score

FILE = "training_state.safetensors"
FORMAT = 2  # is written where it is enough, so that earlier releases resume the run
NEWEST_FORMAT = 3  # has the same layout, and marks a run of a method that has changed since format 2
SCORES = "before", "after"  # of the BestModel
DIGEST_SAMPLES = 32  # values of each weight


def write_state(
    directory: Path,
    trainer: Trainer,
    identity: dict[str, Any],
    history: list[Any],
    start: dict[str, str] | None,
    best: BestModel,
) -> None:
    """Write the training state. `identity` holds what defines the run: objective, settings and data."""
    arrays = {name: backend.to_host(array) for name, array in _arrays(trainer).items()}
    arrays["history"] = np.frombuffer(json.dumps(history).encode(), np.uint8)  # too long for JSON metadata
    has_changed = identity["objective"] in migrations.CHANGED_METHODS.get(FORMAT, ())
    header: dict[str, Any] = {
        "tinyct_format": NEWEST_FORMAT if has_changed else FORMAT,
        "step": trainer.global_step,
        "steps": trainer.config.steps,
    }
    if best.validation:
        header["scores"] = {"data": best.validation.fingerprint}
        for when in SCORES:
            if score := getattr(best, when):
                header["scores"][when] = {key: x for key, x in score._asdict().items() if key != "items"}
                arrays[f"scores.{when}"] = score.items
    header_json = json.dumps({**header, "identity": identity, "start": start, "machine": _machine(trainer)})
    write_safetensors(directory / FILE, arrays, {"tinyct": header_json})


def read_state(path: Path, trainer: Trainer, identity: dict[str, Any], best: BestModel) -> list[Any]:
    """Put the trainer where the saved run stood, and return its history. On any error, nothing changes."""
    arrays, header = _open(path)
    history = parse_json(arrays.pop("history").tobytes(), str(path))
    scores = _pop_scores(arrays, header.section("scores", {}), best)
    live = _arrays(trainer)
    saved_identity = header.get("identity", dict)
    saved_machine = header.get("machine", dict)
    if migrations.is_format_1(header.values):
        arrays = migrations.state_arrays(arrays, saved_identity, live)
        temperature = settings.defaults(type(trainer.objective)).get("temperature")
        saved_identity = migrations.run_identity(saved_identity, identity, temperature)
        saved_machine = migrations.run_machine(saved_machine)

    if best.validation is None:  # with nothing to score, there is no best model to keep
        saved_identity.pop("the kept model", None)
    if change := _changes(saved_identity, identity):
        raise header.error(
            f"cannot resume, since {change}; repeat the first run's settings, or use --overwrite"
        )
    step = header.get("step", int)
    steps = header.get("steps", int)
    if not 0 <= step <= trainer.config.steps:
        raise header.error(f"cannot resume to step {trainer.config.steps}: the run is at step {step} already")
    check_state({name: array.shape for name, array in live.items()}, arrays, f"{path}: ")

    first_format = saved_identity.get(migrations.FIRST_FORMAT, header.get("tinyct_format", int))
    if identity["objective"] in migrations.CHANGED_METHODS.get(first_format, ()):
        warn(f"{identity['objective']} has changed since this run began, and goes on with today's method")
    if steps != trainer.config.steps:
        warn(f"the run was planned for {steps} steps; its learning rate now follows {trainer.config.steps}")
    if change := _changes(saved_machine, _machine(trainer)):
        warn(f"{change}, so the resumed run may round differently from an unbroken one")
    for name, array in live.items():
        array[...] = backend.to_device(arrays.pop(name), backend.device_of(array))
    trainer.global_step = step
    best.before, best.after = scores
    if trainer.optimizer:
        trainer.optimizer.steps = step
    return history


def _pop_scores(arrays: dict[str, np.ndarray], header: JsonConfig, best: BestModel) -> list[Score | None]:
    """Take the stored scores out of `arrays`. Scores on another validation split become None."""
    is_same_data = best.validation is not None and header.values.get("data") == best.validation.fingerprint
    scores: list[Score | None] = []
    for when in SCORES:
        items = arrays.pop(f"scores.{when}", None)
        if items is None or not is_same_data:
            scores.append(None)
            continue
        get = header.section(when).get
        unit = get("unit", str)
        is_loss = get("is_loss", bool, unit == "targets")  # earlier states did not say
        scores.append(Score(get("name", str), get("value", float), items, unit, get("step", int), is_loss))
    return scores


def shapes(trainer: Trainer) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in trainer.objective.named_tensors().items()}


def check_resumable(trainer: Trainer, first_shapes: dict[str, tuple[int, ...]]) -> None:
    """Warn if a tensor is new or has changed shape, since resuming fills only those that `setup` makes."""
    for name, shape in shapes(trainer).items():
        if first_shapes.get(name) != shape:
            warn(f"this run cannot be resumed: the objective's setup must make {name}, at its final shape")
            return


def check_same_base_model(
    given: Any, encoder: Encoder, saved: Path | None, out: Any
) -> dict[str, str] | None:
    """Return the name and the digest of the model that the run started from. `given` is `train`'s `model`.

    A resumed run takes its weights from the checkpoint, so it would ignore another model in silence.
    It takes the base model, wherever that lies now, or what the run has made of it.
    """
    if given is None:
        return None
    name = "an Encoder" if given is encoder else os.fspath(given)
    if saved is None:
        return {"name": name, "digest": _digest(encoder)}
    stored = _open(saved, mapped=True)[1].section("start", {})
    if not stored.values:  # format 1 did not say
        return None
    base = {key: stored.get(key, str) for key in ("name", "digest")}
    if given is not encoder and name == base["name"]:  # it need not be there any more
        return base
    if given is encoder and encoder.base_digest == base["digest"]:  # this run has trained it in place
        return base
    given_digest = _digest(encoder if given is encoder else Encoder.load(given))
    if given_digest != base["digest"] and given_digest != _digest(Encoder.load(out)):
        now = "another Encoder" if given is encoder else name
        raise TinyctError(
            f"cannot resume, since the model was {base['name']} and is now {now}: "
            "give the first, or --overwrite"
        )
    return base


def _digest(encoder: Encoder) -> str:
    """Hash the body alone, since setting up a run adds and drops heads."""
    return digest([encoder.body], DIGEST_SAMPLES)


def read_data_fingerprint(path: Path) -> str:
    return _open(path, mapped=True)[1].section("identity").get("the data", str)


def _open(path: Path, mapped: bool = False) -> tuple[dict[str, np.ndarray], JsonConfig]:
    arrays, metadata = read_safetensors(path, mapped=mapped)
    if "tinyct" not in metadata or "history" not in arrays:
        raise TinyctError(f"{path} is not a training state of tinyct")
    header = JsonConfig(parse_json(metadata["tinyct"].encode(), str(path)), str(path))
    header.check_format(NEWEST_FORMAT)
    return arrays, header


def _arrays(trainer: Trainer) -> dict[str, backend.Array]:
    optimizer = trainer.optimizer
    arrays = {f"weights.{name}": array for name, array in trainer.objective.state_dict().items()}
    if optimizer:
        for name, parameter in trainer.objective.named_parameters():
            arrays |= {f"{kind}.{name}": getattr(optimizer, kind)[parameter] for kind in optimizer.state}
    return arrays


def _machine(trainer: Trainer) -> dict[str, Any]:
    encoder = trainer.objective.encoder
    return {
        "the device": encoder.device,
        "the precision": encoder.precision,
        "the number of processes": trainer.ranks.size,
        "the chunk size": trainer.chunk_size,
        "the thread count": backend.thread_count(),
        "the kernel path": "kernels" if backend.kernel("linear", encoder.any_weight) else "reference ops",
    }


def _changes(old: dict[str, Any], new: dict[str, Any]) -> str:
    new = json.loads(json.dumps(new))  # as it would be stored: tuples become lists
    return "; ".join(
        f"{key} was {old[key]} and is now {new.get(key)}" for key in old if old[key] != new.get(key, old[key])
    )
