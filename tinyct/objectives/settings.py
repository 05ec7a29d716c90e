"""An objective's settings are its dataclass fields. Some papers take further ones, which swap a part.

SimCSE has no setting `loss`, yet `--set loss=nt_xent` works: naming it picks the subclass SimCSEAnyLoss.
ablations.py has those subclasses.
"""

import dataclasses
import typing
from collections.abc import Callable, Mapping
from typing import Any

ABLATIONS: dict[type, type] = {}  # from a paper's class to its subclass whose parts can be swapped


def ablation_of(paper: type) -> Callable[[type], type]:
    """Return a decorator that makes a class a dataclass, and records it as the paper's ablation."""
    return lambda ablation: ABLATIONS.setdefault(paper, dataclasses.dataclass(eq=False)(ablation))


def class_for(kind: type, given: Mapping[str, Any]) -> type:
    """Return the class itself, or its ablation if a setting is given that only the ablation has."""
    if kind in ABLATIONS and not given.keys() <= _fields(kind).keys():
        return ABLATIONS[kind]
    return kind


def build(objective: Any, given: Mapping[str, Any]) -> Any:
    """Return an objective with these settings. An instance is changed in place, unless a part is swapped."""
    kind = objective if isinstance(objective, type) else type(objective)
    if kind in ABLATIONS:  # None and the paper's own value swap nothing
        paper = defaults(kind)
        swappable = paper.keys() - _fields(kind).keys()
        given = {
            name: x for name, x in given.items() if name not in swappable or x not in (None, paper[name])
        }
        if "temperature" in given and given["temperature"] is None:
            del given["temperature"]
    if objective is kind:
        return kind(**given)
    if class_for(kind, given) is kind:
        for name, value in given.items():
            setattr(objective, name, value)
        return objective
    changed = {name: x for name, x in values(objective).items() if x is not defaults(kind)[name]}
    return kind(**changed | dict(given))


def defaults(kind: type) -> dict[str, Any]:
    """Return each setting's default. The field of `loss` is `loss_`, since a method has the name."""
    return _fields(ABLATIONS.get(kind, kind)) | _fields(kind)


def values(objective: Any) -> dict[str, Any]:
    current = {name: getattr(objective, name, None) for name in _fields(type(objective))}
    return defaults(type(objective)) | current


def types(kind: type) -> dict[str, Any]:
    return typing.get_type_hints(ABLATIONS.get(kind, kind))


def paper_name(kind: type) -> str:
    """Return the name of the class, or for an ablation, the name of its paper's class."""
    return next((paper for paper, ablation in ABLATIONS.items() if ablation is kind), kind).__name__


def _fields(kind: type) -> dict[str, Any]:
    return {field.name: getattr(kind, field.name, None) for field in dataclasses.fields(kind) if field.init}


def by_name(values: Mapping[str, Any]) -> dict[str, Any]:
    """Rename an objective's fields to the names that `--set` uses."""
    return {field.rstrip("_"): value for field, value in values.items()}
