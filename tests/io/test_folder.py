import errno
import os
import shutil
from pathlib import Path

import pytest

from tinyct.errors import TinyctError
from tinyct.io.folder import Folder, is_vacant, write_file, write_folder, write_json

FILES = ["config.json", "pool/config.json", "weights.json"]


def save(path, version):
    with write_folder(path) as staging:
        assert not os.listdir(staging)
        for name in FILES:
            write_json(staging / name, version)


def contents(path):
    return {
        entry.relative_to(path).as_posix(): entry.read_text() for entry in path.rglob("*") if entry.is_file()
    }


def test_a_local_folder(tmp_path):
    save(tmp_path, {"é": 1})
    (tmp_path / "bom.json").write_bytes(b"\xef\xbb\xbf[1]")
    folder = Folder.open(tmp_path)
    assert (
        folder.find("pool/config.json")
        == folder.sub("pool").sub("").find("config.json")
        == tmp_path / FILES[1]
    )
    assert folder.json("config.json") == {"é": 1} and folder.json("bom.json") == [1]
    assert not folder.has("pool") and not folder.has("no.json") and folder.json("no.json", None) is None
    with pytest.raises(TinyctError, match="pool has no no.json"):
        folder.sub("pool").json("no.json")


@pytest.mark.parametrize("relative", ["../a", "a/../../b", "/a", "..\\a", "C:a", "a\0", 3])
def test_names_cannot_leave_the_folder(tmp_path, relative):
    folder = Folder.open(tmp_path)
    for method in folder.find, folder.has, folder.json, folder.sub:
        with pytest.raises(TinyctError, match="leads out of the folder|is not a file name"):
            method(relative)


@pytest.mark.parametrize(
    "content, message",
    [("{\n,", "line 2, character 1"), ("[" * 10**6, "too deeply")],
    ids=["broken", "endless"],
)
def test_bad_json_is_an_error_even_when_optional(tmp_path, content, message):
    (tmp_path / "a.json").write_text(content)
    with pytest.raises(TinyctError, match=rf"a\.json.*{message}"):
        Folder.open(tmp_path).json("a.json", None)


def test_huge_json_and_broken_links(tmp_path):
    (tmp_path / "huge.json").touch()
    os.truncate(tmp_path / "huge.json", 10**8 + 1)
    (tmp_path / "link.json").symlink_to(tmp_path / "gone")
    for name, message in ("huge.json", "limit of 100 MB"), ("link.json", "link to a file that is gone"):
        with pytest.raises(TinyctError, match=message):
            Folder.open(tmp_path).json(name, None)


def test_a_kill_at_any_moment_leaves_one_whole_version(tmp_path, monkeypatch):
    out, moments = tmp_path / "out", []
    save(out, 1)
    (out / "notes").write_text("mine")

    def after_copying(rename):  # a copy of the folder is what a kill would leave
        def run(*arguments):
            moments.append(shutil.copytree(out, tmp_path / str(len(moments))))
            return rename(*arguments)

        return run

    with monkeypatch.context() as patch:
        patch.setattr(Path, "rename", after_copying(Path.rename))
        patch.setattr(Path, "replace", after_copying(Path.replace))
        save(out, 2)
    versions = [[Folder.open(moment).json(name) for name in FILES] for moment in moments]
    assert versions == [[1, 1, 1]] * 4 + [[2, 2, 2]] * 3
    for moment, (version, _, _) in zip(moments, versions):
        with write_folder(moment):
            pass
        assert contents(moment) == dict.fromkeys(FILES, f"{version}\n") | {"notes": "mine"}


def test_a_full_disk_changes_nothing(tmp_path, monkeypatch):
    def full(descriptor):
        raise OSError(errno.ENOSPC, "No space left on device")

    save(tmp_path / "old", 1)
    before = contents(tmp_path)
    monkeypatch.setattr(os, "fsync", full)
    for write, name in (save, "old"), (save, "new"), (write_json, "old/config.json"):
        with pytest.raises(TinyctError, match=f"{name}: No space left on device$"):
            write(tmp_path / name, 2)
    assert contents(tmp_path) == before and os.listdir(tmp_path) == ["old"]


def test_an_interrupt_changes_nothing(tmp_path):
    save(tmp_path, 1)
    with pytest.raises(KeyboardInterrupt), write_folder(tmp_path) as staging:
        write_json(staging / "config.json", 2)
        raise KeyboardInterrupt
    with pytest.raises(KeyboardInterrupt), write_file(tmp_path / "config.json") as file:
        file.write(b"2")
        raise KeyboardInterrupt
    assert contents(tmp_path) == dict.fromkeys(FILES, "1\n")


def test_something_in_the_way_is_refused_before_the_commit(tmp_path):
    (tmp_path / "pool").write_text("mine")
    for write, path in (save, tmp_path), (save, tmp_path / "pool"), (write_json, tmp_path):
        with pytest.raises(TinyctError, match="cannot write"):
            write(path, 1)
    assert contents(tmp_path) == {"pool": "mine"}


def test_vacancy(tmp_path):
    assert is_vacant(tmp_path / "absent") and is_vacant(tmp_path)
    with write_folder(tmp_path) as staging:
        (staging / "a").touch()
        assert is_vacant(tmp_path)
    assert not is_vacant(tmp_path) and not is_vacant(tmp_path / "a")


@pytest.mark.skipif(os.name != "posix", reason="no umask")
def test_permissions_follow_the_umask(tmp_path):
    umask = os.umask(0o027)
    try:
        save(tmp_path / "out", 1)
    finally:
        os.umask(umask)
    assert [(tmp_path / "out" / name).stat().st_mode & 0o777 for name in ("", "pool", FILES[1])] == [
        0o750,
        0o750,
        0o640,
    ]
