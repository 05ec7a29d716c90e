"""A model's files that tinyct does not use, and that a save writes back unchanged for those who do."""

from collections.abc import Iterable
from pathlib import Path

from tinyct.errors import TinyctError, warn
from tinyct.io.folder import Folder

Carried = dict[str, bytes | str]  # by name: a file's contents, or why it could not be read


def read_carried(folder: Folder, names: Iterable[str]) -> Carried:
    """The model works without these files, so one that is out of reach matters only to a save."""
    files: Carried = {}
    for name in names:
        try:
            if folder.has(name):
                files[name] = folder.read(name)
        except TinyctError as error:
            files[name] = str(error)
    return files


def write_carried(files: Carried, directory: Path) -> None:
    for name, contents in files.items():
        if isinstance(contents, str):
            warn(f"saving without {name}, which could not be read ({contents})")
        else:
            (directory / name).parent.mkdir(exist_ok=True)
            (directory / name).write_bytes(contents)
