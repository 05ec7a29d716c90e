"""The training state: one safetensors file, saved with the model, from which a run goes on bit for bit."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from tinyct import backend
from tinyct.errors import TinyctError, warn
from tinyct.io.storage import migrations
from tinyct.io.storage.json_config import Section
from tinyct.io.storage.jsontext import parse_json
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.nn.module import check_state
from tinyct.objectives import settings
from tinyct.training.best_model import Keeper, Score
from tinyct.training.trainer import Trainer

FILE = "training_state.safetensors"
FORMAT = 2
BEGAN = "the format that the run began in"  # a key of its identity
SCORES = "before", "after"  # the keeper's


def write_state(
    directory: Path,
    trainer: Trainer,
    identity: dict[str, Any],
    history: list[Any],
    start: dict[str, str] | None,
    keeper: Keeper,
) -> None:
    """`identity` is all that makes this run this run: objective, settings, data."""
    arrays = {name: backend.to_host(array) for name, array in _arrays(trainer).items()}
    arrays["history"] = np.frombuffer(json.dumps(history).encode(), np.uint8)  # too long for the header
    facts: dict[str, Any] = {"tinyct_format": FORMAT, "step": trainer.done, "steps": trainer.config.steps}
    if keeper.evaluation:
        facts["scores"] = {"data": keeper.evaluation.fingerprint}
        for when in SCORES:
            if score := getattr(keeper, when):
                facts["scores"][when] = {key: x for key, x in score._asdict().items() if key != "items"}
                arrays[f"scores.{when}"] = score.items
    facts_json = json.dumps({**facts, "identity": identity, "start": start, "machine": _machine(trainer)})
    write_safetensors(directory / FILE, arrays, {"tinyct": facts_json})


def read_state(path: Path, trainer: Trainer, identity: dict[str, Any], keeper: Keeper) -> list[Any]:
    """Put the trainer where the saved run stood, and return its history. On any error, nothing changes."""
    arrays, facts = _open(path)
    history = parse_json(arrays.pop("history").tobytes(), str(path))
    scores = _pop_scores(arrays, facts.section("scores", {}), keeper)
    live = _arrays(trainer)
    saved_identity = facts.get("identity", dict)
    saved_machine = facts.get("machine", dict)
    if migrations.is_old(facts.values):
        arrays = migrations.state_arrays(arrays, saved_identity, live)
        temperature = settings.defaults(type(trainer.objective)).get("temperature")
        saved_identity = migrations.run_identity(saved_identity, identity, temperature)
        saved_machine = migrations.run_machine(saved_machine)

    if keeper.evaluation is None:  # with nothing to score, there is no best model to keep
        saved_identity.pop("the kept model", None)
    if change := _changes(saved_identity, identity):
        raise facts.error(
            f"cannot resume, since {change}; repeat the first run's settings, or use --overwrite"
        )
    step = facts.get("step", int)
    steps = facts.get("steps", int)
    if not 0 <= step <= trainer.config.steps:
        raise facts.error(f"cannot resume to step {trainer.config.steps}: the run is at step {step} already")
    check_state({name: array.shape for name, array in live.items()}, arrays, f"{path}: ")

    if steps != trainer.config.steps:
        warn(f"the run was planned for {steps} steps; its learning rate now follows {trainer.config.steps}")
    if change := _changes(saved_machine, _machine(trainer)):
        warn(f"{change}, so the resumed run may round differently from an unbroken one")
    for name, array in live.items():
        array[...] = backend.to_device(arrays.pop(name), backend.device_of(array))
    trainer.done = step
    keeper.before, keeper.after = scores
    if trainer.optimizer:
        trainer.optimizer.steps = step
    return history


def _pop_scores(arrays: dict[str, np.ndarray], facts: Section, keeper: Keeper) -> list[Score | None]:
    """Those from other data than this run's cannot be compared with, and are dropped."""
    is_same_data = keeper.evaluation is not None and facts.values.get("data") == keeper.evaluation.fingerprint
    scores: list[Score | None] = []
    for when in SCORES:
        items = arrays.pop(f"scores.{when}", None)
        if items is None or not is_same_data:
            scores.append(None)
            continue
        get = facts.section(when).get
        scores.append(Score(get("name", str), get("value", float), items, get("unit", str), get("step", int)))
    return scores


def shapes(trainer: Trainer) -> dict[str, tuple[int, ...]]:
    return {name: tensor.shape for name, tensor in trainer.objective.named_tensors().items()}


def check_resumable(trainer: Trainer, first_shapes: dict[str, tuple[int, ...]]) -> None:
    """A resumed run fills the tensors that `setup` makes. Say so now, and not when the run is lost."""
    for name, shape in shapes(trainer).items():
        if first_shapes.get(name) != shape:
            warn(f"this run cannot be resumed: the objective's setup must make {name}, at its final shape")
            return


def read_start(path: Path) -> dict[str, str]:
    """The name and the digest of the model that the saved run started from; nothing if it does not say."""
    start = _open(path, mapped=True)[1].section("start", {})
    return {key: start.get(key, str) for key in ("name", "digest")} if start.values else {}


def read_data_fingerprint(path: Path) -> str:
    return _open(path, mapped=True)[1].section("identity").get("the data", str)


def first_format(path: Path | None) -> int:
    """The one that a run began in. A new run has no `path`."""
    if path is None:
        return FORMAT
    facts = _open(path, mapped=True)[1]
    return 1 if migrations.is_old(facts.values) else facts.section("identity").get(BEGAN, int, FORMAT)


def _open(path: Path, mapped: bool = False) -> tuple[dict[str, np.ndarray], Section]:
    arrays, metadata = read_safetensors(path, mapped=mapped)
    if "tinyct" not in metadata or "history" not in arrays:
        raise TinyctError(f"{path} is not a training state of tinyct")
    facts = Section(parse_json(metadata["tinyct"].encode(), str(path)), str(path))
    facts.check_format(FORMAT)
    return arrays, facts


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
        f"{key} was {old[key]} and is now {new.get(key)}" for key in old if old[key] != new.get(key)
    )
