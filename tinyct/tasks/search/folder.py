"""Read a folder's text files, for an index that follows that folder."""

import fnmatch
import os
from collections.abc import Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import NamedTuple

from tinyct.errors import TinyctError
from tinyct.io.storage.atomic import real_path
from tinyct.io.tables.source import Source
from tinyct.io.tables.text import read_lines

INDEX_FILE = "index.safetensors"
GLOBS = ("*.md", "*.markdown", "*.rst", "*.txt")
MAX_CHARS = 10_000_000  # of a file


class FollowedFolder(NamedTuple):
    """Which files an index holds. It is saved with the index, so an update need not say it again."""

    path: str  # absolute
    globs: Sequence[str]
    encoding: str | None

    @classmethod
    def of(
        cls,
        path: str | os.PathLike[str],
        glob: str | Sequence[str] | None,
        encoding: str | None,
        before: "FollowedFolder | None",
    ) -> "FollowedFolder":
        if not isinstance(path, str | os.PathLike) or not os.path.isdir(os.path.expanduser(path)):
            raise TinyctError(f"{path} is not a folder")
        root = str(real_path(path))
        if before and os.path.isdir(before.path) and not os.path.samefile(root, before.path):
            raise TinyctError(
                f"this index follows the folder {before.path}, so it cannot take {path}: "
                "make another index, or index a folder that holds both"
            )
        default = before or cls(root, GLOBS, None)
        globs = [glob] if isinstance(glob, str) else list(glob or default.globs)
        if not all(isinstance(pattern, str) for pattern in globs):
            raise TinyctError(f"glob takes a pattern such as '*.md', or a list of them, not {glob!r:.60}")
        return cls(root, globs, Source(path, encoding=encoding or default.encoding).encoding)

    def read(self) -> tuple[dict[str, str], dict[str, str]]:
        """Return each file's text; and why each other file or subfolder cannot be read. Keys are paths."""
        texts: dict[str, str] = {}
        unreadable: dict[str, str] = {}
        for file in self._files(unreadable):
            try:
                texts[self._relative(file)] = _read(Source(str(file), encoding=self.encoding))
            except TinyctError as error:
                unreadable[self._relative(file)] = str(error)
        return {path: text for path, text in texts.items() if text.strip()}, unreadable

    def _files(self, unreadable: dict[str, str]) -> Iterator[Path]:
        def note(error: OSError) -> None:
            unreadable[self._relative(error.filename)] = f"{error.filename} cannot be read: {error.strerror}"

        for parent, folders, names in os.walk(self.path, onerror=note):  # it follows no link to a folder
            if INDEX_FILE in names:  # the vocabulary of a saved index's model is no document
                folders[:] = [name for name in folders if name != "encoder"]
            folders[:] = sorted(name for name in folders if not name.startswith("."))
            for file in (Path(parent, name) for name in sorted(names) if not name.startswith(".")):
                if self._matches(self._relative(file)) and self._stays_inside(file):
                    yield file

    def _matches(self, path: str) -> bool:
        """A pattern with no slash is for a file's name, at any depth. Case does not count."""
        patterns = [each.lower().removeprefix("./") for each in self.globs]
        patterns += [pattern.replace("**/", "") for pattern in patterns]  # it may stand for no folder
        whole = PurePosixPath(path.lower())
        return any(fnmatch.fnmatchcase(str(whole) if "/" in each else whole.name, each) for each in patterns)

    def _stays_inside(self, file: Path) -> bool:
        """A link may lead only to a file that is in the folder and not hidden."""
        target = real_path(file)
        if not target.is_relative_to(self.path):
            return False
        return not any(part.startswith(".") for part in target.relative_to(self.path).parts)

    def _relative(self, file: str | Path) -> str:
        return Path(file).relative_to(self.path).as_posix()


class FolderChanges(NamedTuple):
    """How many files an update found of each kind."""

    encoded: int  # new or changed
    unchanged: int
    removed: int
    unreadable: int


def is_gone(path: str, texts: dict[str, str], unreadable: dict[str, str]) -> bool:
    """A file that cannot be read, or whose folder cannot, is not gone."""
    places = [path, *map(str, PurePosixPath(path).parents)]
    return path not in texts and not any(place in unreadable for place in places)


def _read(source: Source) -> str:
    if os.path.exists(source.path) and not os.path.isfile(source.path):  # a pipe would never end
        raise source.error("it is not a regular file")
    lines = []
    size = 0
    for line in read_lines(source):
        size += len(line)
        if size > MAX_CHARS or "\0" in line:
            raise source.error("it is not text" if "\0" in line else f"it has over {MAX_CHARS:,} characters")
        lines.append(line)
    return "".join(lines)
