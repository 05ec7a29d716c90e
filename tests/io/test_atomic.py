"""Saves among other savers, readers and kills, and on disks that refuse a rename."""

import errno
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

from helpers import TEXTS, assert_same_weights, tiny_encoder
from tinyct import Encoder, TinyctError, train
from tinyct.io.folder import Folder
from tinyct.io.storage import atomic
from tinyct.io.storage.atomic import is_vacant, write_folder
from tinyct.io.storage.npy import write_rows

pytestmark = pytest.mark.skipif(os.name != "posix", reason="needs flock")

STUCK = """
import sys
from tinyct.io.storage import atomic
with getattr(atomic, sys.argv[1])(sys.argv[2]):
    print(flush=True)
    sys.stdin.read()
"""
SAVING = """
import sys
from tinyct.io.storage.atomic import write_folder
print(flush=True)
sys.stdin.read()
for _ in range(30):
    with write_folder(sys.argv[1]) as staging:
        for name in "abcd":
            (staging / name).write_text(sys.argv[2])
"""


def started(code, *arguments):
    child = subprocess.Popen(
        [sys.executable, "-c", code, *arguments], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    assert child.stdout.readline() == b"\n"
    return child


def test_processes_that_save_at_once_leave_one_whole_version(tmp_path):
    with started(SAVING, tmp_path, "1") as first, started(SAVING, tmp_path, "2") as second:
        first.stdin.close()
        second.stdin.close()
    assert (first.returncode, second.returncode) == (0, 0)
    assert sorted(os.listdir(tmp_path)) == [*"abcd"]
    assert len({path.read_text() for path in tmp_path.iterdir()}) == 1


def test_threads_that_save_at_once_take_turns_and_a_reader_gets_one_whole_model(tmp_path):
    models = [tiny_encoder(0), tiny_encoder(1, layers=1)]
    models[0].save(tmp_path)
    with ThreadPoolExecutor(2) as threads:
        saves = [threads.submit(model.save, tmp_path) for model in models * 10]
        seen = [Encoder.load(tmp_path) for _ in range(20)]
    assert [save.exception() for save in saves] == [None] * 20
    for loaded in *seen, Encoder.load(tmp_path):
        assert_same_weights(loaded, models[len(loaded.transformer.blocks) == 1])


@pytest.mark.parametrize("moment", range(1, 8))
def test_a_load_that_a_save_overtakes_starts_again(tmp_path, monkeypatch, moment):
    tiny_encoder(0).save(tmp_path)
    new = tiny_encoder(1, layers=1)
    new.max_seq_length = 9
    calls = []
    find = Folder.find

    def find_then_save(folder, name):
        found = find(folder, name)
        calls.append(name)
        if len(calls) == moment:
            new.save(tmp_path)
        return found

    monkeypatch.setattr(Folder, "find", find_then_save)
    loaded = Encoder.load(tmp_path)
    assert_same_weights(loaded, new)
    assert loaded.max_seq_length == 9


def test_a_live_saver_keeps_others_out_and_a_killed_one_does_not(tmp_path, monkeypatch):
    monkeypatch.setattr(atomic, "PATIENCE", 0)
    with started(STUCK, "write_folder", tmp_path) as child:
        with pytest.raises(TinyctError, match="another run or save is writing"), write_folder(tmp_path):
            pass
        child.kill()
    assert is_vacant(tmp_path)
    with write_folder(tmp_path) as staging:
        (staging / "a").touch()
    assert os.listdir(tmp_path) == ["a"]


def test_a_second_run_to_one_folder_is_refused_but_a_callback_may_save_there(tmp_path):
    model = tiny_encoder()

    def meanwhile(record):
        with ThreadPoolExecutor(1) as other:
            second = other.submit(train, "simcse", TEXTS, steps=5, out=tmp_path, overwrite=True)
        assert "another run or save is writing" in str(second.exception())
        model.save(tmp_path)

    train("simcse", TEXTS, model=model, steps=2, out=tmp_path, callback=meanwhile)
    assert_same_weights(Encoder.load(tmp_path), model)
    assert (tmp_path / "metrics.jsonl").read_text().count("\n") == 2
    assert not [*tmp_path.glob(".*")]


def test_a_run_does_not_replace_one_that_ended_while_it_read_its_data(tmp_path):
    def texts():
        other = threading.Thread(target=tiny_encoder(1).save, args=[tmp_path / "out"])
        other.start()
        other.join()
        yield from TEXTS

    with pytest.raises(TinyctError, match="is not empty"):
        train("simcse", texts(), steps=1, out=tmp_path / "out")
    assert_same_weights(Encoder.load(tmp_path / "out"), tiny_encoder(1))


def test_a_disk_without_locks_still_takes_saves(tmp_path, monkeypatch):
    monkeypatch.setattr("fcntl.flock", failing(errno.ENOSYS))
    tiny_encoder().save(tmp_path)
    assert_same_weights(Encoder.load(tmp_path), tiny_encoder())


def failing(number):
    def fail(*arguments):
        raise OSError(number, os.strerror(number))

    return fail


def test_a_killed_writer_leaves_the_old_file(tmp_path):
    out = tmp_path / "v.npy"
    write_rows(out, [np.ones((2, 3), np.float32)], 3)
    with started(STUCK, "write_file", out) as child:
        child.kill()
    assert np.load(out).sum() == 6


def test_a_rename_that_fails_gives_the_systems_reason_and_loses_nothing(tmp_path, monkeypatch):
    (tmp_path / "a.npy").write_bytes(b"old")
    monkeypatch.setattr(Path, "replace", failing(errno.EBUSY))
    with pytest.raises(TinyctError, match="a.npy: Device or resource busy|a.npy: Resource busy"):
        write_rows(tmp_path / "a.npy", [], 3)
    assert os.listdir(tmp_path) == ["a.npy"] and (tmp_path / "a.npy").read_bytes() == b"old"
    with pytest.raises(TinyctError, match="busy"), write_folder(tmp_path) as staging:
        (staging / "b.json").write_text("2")
    assert Folder.open(tmp_path).json("b.json") == 2


@pytest.mark.parametrize("rows", [0, 1, 12345])
def test_rows_are_written_as_numpy_saves_them(tmp_path, rows):
    values = np.arange(rows * 3, dtype=np.float32).reshape(rows, 3)
    assert write_rows(tmp_path / "a.npy", np.array_split(values, 4), 3) == rows
    np.save(tmp_path / "b.npy", values)
    assert (tmp_path / "a.npy").read_bytes() == (tmp_path / "b.npy").read_bytes()
