import errno
import logging
import os
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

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
    [("{\n,", "line 2, character 1"), ("[" * 101 + "]" * 101, "100 deep"), ("[" * 10**6, "100 deep")],
    ids=["broken", "deep", "endless"],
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


class Hub:
    """Stands in for huggingface_hub: one model, and a cache laid out like the real one."""

    def __init__(self, cache):
        self.snapshots, self.main, self.cached_main = cache / "model" / "snapshots", "c1", None
        self.online, self.bars, self.downloads = True, True, []
        errors = ["HFValidationError", "GatedRepoError", "RepositoryNotFoundError", "RevisionNotFoundError"]
        self.utils = SimpleNamespace(
            **{name: type(name, (Exception,), {}) for name in errors},
            are_progress_bars_disabled=lambda: not self.bars,
            disable_progress_bars=lambda: setattr(self, "bars", False),
            enable_progress_bars=lambda: setattr(self, "bars", True),
        )

    def try_to_load_from_cache(self, name, file, revision):
        path = self.snapshots / str(revision or self.cached_main) / file
        return str(path) if path.exists() else None

    def list_repo_files(self, name, revision):
        if not self.online:
            raise ConnectionError("the network is down\nand more")
        return FILES

    def hf_hub_download(self, name, file, revision, local_files_only):
        if cached := self.try_to_load_from_cache(name, file, revision):
            return cached
        if local_files_only or not self.online:
            raise FileNotFoundError from ConnectionError("the network is down\nand more")
        if name != "owner/model":
            raise self.utils.RepositoryNotFoundError
        if revision not in (None, "c1", "c2"):
            raise self.utils.RevisionNotFoundError
        self.downloads.append((file, self.bars))
        commit = revision or self.main
        self.cached_main = self.cached_main if revision else commit
        write_json(self.snapshots / commit / file, commit)
        return str(self.snapshots / commit / file)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    monkeypatch.setitem(sys.modules, "huggingface_hub.utils", hub.utils)
    return hub


def test_only_what_is_asked_for_is_fetched_quietly_and_from_one_commit(hub):
    level = logging.getLogger("huggingface_hub").level
    folder = Folder.open("owner/model")
    hub.main = "c2"
    assert folder.sub("pool").json("config.json") == "c1"
    assert folder.has("weights.json") and folder.find("no.json") is None
    assert hub.downloads == [("config.json", False), ("pool/config.json", False)]
    assert hub.bars and logging.getLogger("huggingface_hub").level == level
    assert Folder.open("owner/model", revision="c2", progress=True).json("config.json") == "c2"
    assert hub.downloads[-1] == ("config.json", True)


@pytest.mark.parametrize("local_files_only", [False, True])
def test_offline_a_file_is_absent_only_if_the_hub_has_said_so(hub, local_files_only):
    online = Folder.open("owner/model")
    hub.online = local_files_only
    with pytest.raises(TinyctError, match="cannot tell whether the model has no.json.*give the folder .*c1$"):
        Folder.open("owner/model", local_files_only=local_files_only).json("no.json", None)
    hub.online = True
    assert not online.has("no.json")
    hub.online = local_files_only
    folder = Folder.open("owner/model", local_files_only=local_files_only)
    assert folder.json("config.json") == "c1" and folder.json("no.json", None) is None
    with pytest.raises(TinyctError, match=r"weights.json is not in the cache, and .*(is set|is down\))$"):
        folder.json("weights.json", None)


def test_a_wrong_name_or_revision(hub):
    with pytest.raises(TinyctError, match="owner/typo: no such folder.*hub has none of that name"):
        Folder.open("owner/typo")
    with pytest.raises(TinyctError, match="no revision 'v9'"):
        Folder.open("owner/model", revision="v9")


def test_a_path_never_reaches_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for path in "./x", "../x/y", "~/no such model", "a/b/c", "x/", "", Path("x"), str(tmp_path / "x"):
        with pytest.raises(TinyctError, match="no such folder$"):
            Folder.open(path)
    with pytest.raises(TinyctError, match=r"needs huggingface_hub.*\[hub\]"):
        Folder.open("owner/model")
    Path("x").touch()
    with pytest.raises(TinyctError, match="x is a file"):
        Folder.open("x")
