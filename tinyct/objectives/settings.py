"""An objective's settings are its dataclass fields. Some papers take further ones, which swap a part.

SimCSE has no setting `loss`, yet `--set loss=nt_xent` works: naming it builds a general class on top of
the paper's. ablations.py has those classes, and says here which papers they serve.
"""

import abc
import dataclasses
import functools
import typing
from collections.abc import Mapping
from typing import Any, NamedTuple

from tinyct.errors import TinyctError
from tinyct.io.storage import migrations


class Parts(NamedTuple):
    general: type  # its fields are all the settings that the paper takes
    values: dict[str, Any]  # the paper's, where they are not the general class's defaults
    fixed: bool = False  # whether the paper takes only those values


PARTS: dict[type, Parts] = {}  # by the paper's class


class Configurable(abc.ABCMeta):
    """The type of an objective's class. Calling the class picks the one that has the given settings."""

    def __call__(cls, *args: Any, **given: Any) -> Any:
        if _has_own_init(cls):
            return super().__call__(*args, **given)
        by_position = dict(zip(defaults(cls), args))
        if len(by_position) < len(args) or by_position.keys() & given.keys():
            raise TypeError(f"{cls.__name__} got too many arguments, or one of them twice")
        kind, values = _resolve(cls, by_position | given)
        return type.__call__(kind, **values)


def update(objective: Any, given: Mapping[str, Any]) -> None:
    """Change an existing objective's settings."""
    usual = defaults(type(objective))
    changed = {name: value for name, value in values(objective).items() if value is not usual[name]}
    kind, resolved = _resolve(type(objective), changed | dict(given))
    objective.__class__ = kind
    for name, value in resolved.items():
        setattr(objective, name, value)


def defaults(kind: type) -> dict[str, Any]:
    """Every field that a class takes. That of the setting `loss` is `loss_`, since a method has the name."""
    own = _fields(kind)
    paper = _paper(kind)
    if paper is None:
        return own
    return _fields(PARTS[paper].general) | PARTS[paper].values | own


def values(objective: Any) -> dict[str, Any]:
    own = {name: getattr(objective, name, None) for name in _fields(type(objective))}
    return defaults(type(objective)) | own


def types(kind: type) -> dict[str, Any]:
    paper = _paper(kind)
    general = {} if paper is None else typing.get_type_hints(PARTS[paper].general)
    own = typing.get_type_hints(kind)
    if "temperature" in general:  # it may be None, for the default
        own.pop("temperature", None)
    return general | own


def current_name(kind: type, name: str) -> str:
    known = defaults(kind)
    return migrations.SETTINGS[name] if name not in known and migrations.SETTINGS.get(name) in known else name


def _resolve(kind: type, given: Mapping[str, Any]) -> tuple[type, dict[str, Any]]:
    """The class to make, and its arguments."""
    given = {current_name(kind, name): value for name, value in given.items()}
    paper = _paper(kind)
    if paper is None:
        return kind, given
    own = _fields(kind)
    usual = _fields(PARTS[paper].general) | PARTS[paper].values
    chosen = {name: own.get(name, value) for name, value in usual.items()}
    chosen |= {name: value for name, value in given.items() if value is not None or name not in usual}

    parts = [name for name in usual if name not in own or name in ("loss_", "extraction")]
    swapped = [name.rstrip("_") for name in parts if chosen[name] != usual[name]]
    if not swapped:
        return kind, {name: value for name, value in chosen.items() if name in own or name not in usual}
    if PARTS[paper].fixed:
        raise TinyctError(
            f"{kind.__name__} has a head and a loss of its own: to set {swapped[0]}, take simclr"
        )
    if given.get("temperature") is None and own.get("temperature") == _fields(paper).get("temperature"):
        chosen["temperature"] = None  # the paper's was for the paper's loss
    return _general(kind, paper), chosen


@functools.cache
def _general(kind: type, paper: type) -> type:
    """The general class comes just before the paper's, so that a subclass's `super().loss` reaches it."""
    bases = (PARTS[paper].general, paper) if kind is paper else (kind, _general(paper, paper))
    about = {"__doc__": kind.__doc__, "__module__": kind.__module__}
    about["__reduce__"] = lambda self: (_empty_general, (kind, paper), vars(self))  # type: ignore[assignment]
    general: type = Configurable(kind.__name__, bases, about)
    return dataclasses.dataclass(general, eq=False)  # type: ignore[call-overload]


def _empty_general(kind: type, paper: type) -> Any:
    """pickle cannot find a class that is made at run time by its name, so it calls this."""
    return object.__new__(_general(kind, paper))


def _paper(kind: type) -> type | None:
    """The paper that a class is or extends, if that has parts and the class is not general already."""
    paper = next((base for base in kind.__mro__ if base in PARTS), None)
    return None if paper is None or issubclass(kind, PARTS[paper].general) else paper


def _fields(kind: type) -> dict[str, Any]:
    return {field.name: getattr(kind, field.name, None) for field in dataclasses.fields(kind) if field.init}


def _has_own_init(kind: type) -> bool:
    owner = next(base for base in kind.__mro__ if "__init__" in base.__dict__)
    return "__dataclass_params__" not in owner.__dict__ or not owner.__dict__["__dataclass_params__"].init
