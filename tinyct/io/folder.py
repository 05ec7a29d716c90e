"""Read a model's files, from a local folder or the hub, and copy those that tinyct only passes on."""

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
        """Return whether the files lie in the hub's cache, where a file's contents never change."""
        return not isinstance(self.root, Path)

    def find(self, relative: str) -> Path | None:
        """Return the file's local path, downloading it if need be, or None if there is no such file."""
        inside = self._inside(relative)
        if not isinstance(self.root, Path):
            return self.root.find(str(inside))
        try:
            for path in self.root / COMMITTED / inside, self.root / inside:
                if path.is_file():
                    return path
                if path.is_symlink() and not path.exists():
                    raise TinyctError(f"{self.name}: {relative} is a link to a file that is gone")
        except OSError as error:
            raise TinyctError(f"{self.name}: cannot read {relative}: {error.strerror}") from error
        return None

    def has(self, relative: str) -> bool:
        """Return whether the file exists, without downloading it."""
        if not isinstance(self.root, Path):
            return str(self._inside(relative)) in self.root.files
        return self.find(relative) is not None

    def names_in(self, relative: str) -> list[str]:
        """Return the names in a subfolder, or none if there is no such subfolder."""
        inside = self._inside(relative)
        if not isinstance(self.root, Path):
            paths = map(PurePosixPath, self.root.files)
            return sorted(path.name for path in paths if path.parent == inside)
        folders = self.root / COMMITTED / inside, self.root / inside
        return sorted({path.name for folder in folders for path in folder.glob("*")})

    def read(self, relative: str) -> bytes:
        """Return all the bytes of a small file."""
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
        """Return the value in a JSON file, or `default` if there is no such file."""
        if default is not REQUIRED and not self.has(relative):
            return default
        return parse_json(self.read(relative), self._where(relative))

    def config(self, relative: str, default: Any = REQUIRED) -> JsonConfig:
        """Return the object in a JSON file as a JsonConfig, which checks the types of its values."""
        return JsonConfig(self.json(relative, default), f"{self.name}/{relative}")

    def sub(self, relative: str) -> "Folder":
        """Return a subfolder; "" is this folder."""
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
    """Read files that the model works without. A failure is recorded, since it matters only to a save."""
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
