"""A model's files, wherever they are: in a folder on this disk or under a name on the hub."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path, PurePosixPath, PureWindowsPath
from typing import TYPE_CHECKING, Any

from tinyct.errors import TinyctError, warn
from tinyct.io.storage.atomic import COMMITTED, is_vacant, write_file, write_folder, write_json
from tinyct.io.storage.json_config import MAX_BYTES, REQUIRED, JsonConfig, parse_json

if TYPE_CHECKING:
    from tinyct.io.storage.hub import Repository

__all__ = ["REQUIRED", "Folder", "is_vacant", "write_file", "write_folder", "write_json"]

HUB_NAME = re.compile(r"(\w[\w.-]*/)?\w[\w.-]*", re.ASCII)


@dataclass(frozen=True)
class Folder:
    name: str  # as the user gave it, for messages
    root: "Path | Repository"
    prefix: PurePosixPath = PurePosixPath()

    @classmethod
    def open(
        cls,
        name_or_path: str | os.PathLike[str],
        *,
        revision: str | None = None,
        local_files_only: bool = False,
        progress: bool = False,
        cache_folder: str | os.PathLike[str] | None = None,
        token: str | bool | None = None,
    ) -> "Folder":
        """Open a folder or, failing that, a name on the hub. `progress` shows a bar for each download."""
        name = os.fspath(name_or_path)
        path = os.path.expanduser(name)
        if os.path.isdir(path):
            return cls(name, Path(path).absolute())
        if os.path.exists(path):
            raise TinyctError(f"{name} is a file: give the folder that holds the model")
        if not isinstance(name_or_path, str) or not HUB_NAME.fullmatch(name):
            raise TinyctError(f"{name or repr(name)}: no such folder")
        from tinyct.io.storage.hub import Repository

        return cls(name, Repository(name, revision, local_files_only, progress, cache_folder, token))

    @property
    def is_from_hub(self) -> bool:
        """Its files then lie in the hub's cache, which names each by its contents and never changes it."""
        return not isinstance(self.root, Path)

    def find(self, relative: str) -> Path | None:
        """The file's path on this disk, downloaded if need be, or None if the folder has no such file."""
        inside = self._inside(relative)
        if not isinstance(self.root, Path):
            return self.root.find(str(inside))
        try:
            places = self.root / COMMITTED / inside, self.root / inside
            for place in places:
                if place.is_file():
                    return place
                if place.is_symlink() and not place.exists():
                    raise TinyctError(f"{self.name}: {relative} is a link to a file that is gone")
        except OSError as error:
            raise TinyctError(f"{self.name}: cannot read {relative}: {error.strerror}") from error
        return None

    def has(self, relative: str) -> bool:
        """Is there such a file? Downloads nothing."""
        if not isinstance(self.root, Path):
            return self.root.has(str(self._inside(relative)))
        return self.find(relative) is not None

    def names_in(self, relative: str) -> list[str]:
        """The names of what a folder within this one holds; none if there is no such folder."""
        inside = self._inside(relative)
        if not isinstance(self.root, Path):
            paths = map(PurePosixPath, self.root.files)
            return sorted(path.name for path in paths if path.parent == inside)
        places = self.root / COMMITTED / inside, self.root / inside
        return sorted({path.name for place in places for path in place.glob("*")})

    def read(self, relative: str) -> bytes:
        """A small file, whole."""
        path = self.find(relative)
        if path is None:
            raise TinyctError(f"{self.name} has no {relative}")
        where = self._where(relative)
        try:
            if path.stat().st_size > MAX_BYTES:
                raise TinyctError(f"{where}: over the limit of {MAX_BYTES // 10**6} MB for such a file")
            return path.read_bytes()
        except OSError as error:
            raise TinyctError(f"cannot read {where}: {error.strerror}") from error

    def json(self, relative: str, default: Any = REQUIRED) -> Any:
        """The value in a JSON file, or `default` if there is no such file."""
        if default is not REQUIRED and not self.has(relative):
            return default
        return parse_json(self.read(relative), self._where(relative))

    def config(self, relative: str, default: Any = REQUIRED) -> JsonConfig:
        """The object in a JSON file, ready to have its values checked."""
        return JsonConfig(self.json(relative, default), f"{self.name}/{relative}")

    def sub(self, relative: str) -> "Folder":
        """A folder within this one; "" is this one."""
        prefix = self._inside(relative)
        name = self._where(relative) if relative else self.name
        return replace(self, name=name, prefix=prefix)

    def _where(self, relative: str) -> str:
        return f"{self.name.rstrip('/')}/{relative}"

    def _inside(self, relative: str) -> PurePosixPath:
        # These names come from a model's own files. Windows' rules catch both kinds of slash, and drives.
        if not isinstance(relative, str) or not relative.isprintable():
            raise TinyctError(f"{self.name}: {relative!r} is not a file name")
        path = PureWindowsPath(relative)
        if path.anchor or ".." in path.parts:
            raise TinyctError(f"{self.name}: the path {relative!r} leads out of the folder")
        return self.prefix.joinpath(*path.parts)


ExtraFiles = dict[str, bytes | str]  # by name: a file's contents, or why it could not be read


def read_extra_files(folder: Folder, names: Iterable[str]) -> ExtraFiles:
    """The model works without these files, so one that is out of reach matters only to a save."""
    files: ExtraFiles = {}
    for name in names:
        try:
            if folder.has(name):
                files[name] = folder.read(name)
        except TinyctError as error:
            files[name] = str(error)
    return files


def write_extra_files(files: ExtraFiles, directory: Path) -> None:
    for name, contents in files.items():
        if isinstance(contents, str):
            warn(f"saving without {name}, which could not be read ({contents})")
        else:
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(contents)
