"""A command spares its inputs and the terminal, and ends in one line however it fails."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from helpers import CORPUS, HELD_OUT, TEXTS
from tinyct import Encoder, TinyctError
from tinyct.errors import warn

HUGE = "1" + "0" * 20
TINYCT = [sys.executable, "-m", "tinyct"]


@pytest.fixture
def run(cli, tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("TINYCT_KERNELS", "off")
    return cli


def contents():
    return {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}


def assert_refused(run, command):
    before = contents()
    status, _, err = run(command, "--overwrite")
    assert status == 2 and "own input" in err.splitlines()[-1]
    assert contents() == before


@pytest.mark.parametrize("out", ["./texts.txt", "model/../texts.txt", "~/texts.txt", "soft", "hard"])
def test_encode_spares_its_input_by_any_name(run, out):
    os.symlink("texts.txt", "soft")
    os.link("texts.txt", "hard")
    assert_refused(run, f"encode model texts.txt --out {out}")
    assert_refused(run, f"encode model {out} --out texts.txt")


@pytest.mark.parametrize(
    "command",
    [
        "encode model texts.txt --out model/model.safetensors",
        "map model texts.txt --out link.png",
        "map model pictures --out pictures/cats/a.png",
        "index model out/index.safetensors --format txt --out out",
        "train simcse texts.txt --out new --plot link.png",
        "train simclr pictures --out new --plot pictures/cats/a.png",
        "train simcse out/metrics.jsonl --out out",
        "train simcse texts.txt --out out --eval out/metrics.jsonl",
        "train ernie2 prose.txt --out out --set relevance=out/metrics.jsonl",
    ],
)
def test_no_command_writes_over_its_own_input(run, command):
    os.symlink("texts.txt", "link.png")
    os.makedirs("pictures/cats")
    Path("pictures/cats/a.png").write_text("mine")
    os.mkdir("out")
    Path("prose.txt").write_text("\n".join(CORPUS))
    Path("out/index.safetensors").write_text("\n".join(TEXTS))
    names = (
        '"sentence1": "{}", "sentence2": "{}", "label": {:.0f}'
        if "=" in command or "eval" in command
        else '"text": "{}"'
    )
    Path("out/metrics.jsonl").write_text("".join("{" + names.format(*row) + "}\n" for row in HELD_OUT))
    assert_refused(run, command)


def test_standard_input_is_spared_too(run):
    with open("texts.txt") as texts:
        command = [*TINYCT, "encode", "model", "-", "--out", "texts.txt", "--overwrite"]
        done = subprocess.run(command, stdin=texts, capture_output=True, text=True)
    assert done.returncode == 2 and "own input, standard input" in done.stderr
    assert Path("texts.txt").read_text() == "\n".join(TEXTS)


def test_a_model_trains_in_place_beside_its_data(run):
    os.rename("texts.txt", "model/texts.txt")
    before = Encoder.load("model").encode(TEXTS)
    command = (
        "train simcse model/texts.txt --model model --out model --steps 2 --plot model/a.png --overwrite"
    )
    assert run(command)[0] == run(command)[0] == 0
    assert (Encoder.load("model").encode(TEXTS) != before).any()
    command = "encode model model/texts.txt --out model/v.npy --overwrite"
    assert run(command)[0] == run(command)[0] == 0


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="needs /dev/full")
@pytest.mark.parametrize("command", ["objectives", "--version", "search model texts.txt dog --top 1"])
def test_standard_output_on_a_full_disk_is_one_line(run, monkeypatch, command):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    with open("/dev/full", "w") as full:
        done = subprocess.run([*TINYCT, *command.split()], stdout=full, stderr=subprocess.PIPE, text=True)
    assert done.returncode == 2
    assert done.stderr == "tinyct: error: cannot write to standard output: No space left on device\n"


@pytest.mark.parametrize(
    "command",
    [
        "encode model texts.txt --out v.npy --batch-size ",
        "encode model texts.txt --out v.npy --threads ",
        "encode model texts.txt --out v.npy --truncate-dim ",
        "search model texts.txt dog --top ",
        "cluster model texts.txt --clusters ",
        "cluster model texts.txt --seed ",
        "outliers model texts.txt --neighbours ",
        "train simcse texts.txt --out new --steps 1 --batch-size ",
        "train simcse texts.txt --out new --steps 1 --max-length ",
        "train simcse texts.txt --out new --steps 1 --set vocab_size=",
        "train simcse texts.txt --out new --steps 1 --set freeze=",
        "train skipgram texts.txt --out new --steps 1 --set min_count=1 negatives=",
        "train skipgram texts.txt --out new --steps 1 --set min_count=1 dimensions=",
    ],
)
def test_a_number_of_21_digits_works_or_gives_one_line(run, command):
    status, _, err = run(command + HUGE)
    assert status == 0 or (status, err.count("tinyct: error")) == (2, 1)


def test_a_size_that_no_array_can_have_is_one_line(run):
    status, _, err = run(f"train simcse texts.txt --out new --max-length {10**18}")
    assert (status, err.count("\n")) == (2, 1) and "out of memory" in err


def test_escape_characters_are_shown_escaped(run):
    name = "a\x1b[2J\x9b\n\u202e.txt"
    shown = r"a\x1b[2J\x9b\n\u202e.txt"
    assert shown in run("encode model --out v.npy", name)[2]
    Path(name).write_text("a dog\n\na cat\n")
    status, _, err = run("encode model --out v.npy", name)
    assert status == 0 and "warning" in err and shown in err and "\x1b" not in err
    with pytest.warns() as caught:
        warn(name)
    assert str(caught[0].message) == str(TinyctError(name)) == shown


AS_PID_1 = ["unshare", "--user", "--map-root-user", "--pid", "--fork"]
STOPPED = {
    "train": "tinyct.train('simcse', 'texts.txt', steps=9, out='out', callback=stop)",
    "twice": "tinyct.train('simcse', 'texts.txt', steps=9, out='out', callback=lambda _: [stop(), stop()])",
    "encode": "tinyct.cli.commands.track = stop; tinyct.cli.main('encode model texts.txt --out v'.split())",
}


@pytest.mark.parametrize("what", STOPPED)
def test_sigterm_as_pid_1_exits_143(run, what):
    if sys.platform != "linux" or subprocess.run([*AS_PID_1, "true"], capture_output=True).returncode:
        pytest.skip("needs a PID namespace")
    stop = "import os, signal, tinyct.cli; stop = lambda *_: os.kill(os.getpid(), signal.SIGTERM); "
    done = subprocess.run([*AS_PID_1, sys.executable, "-c", stop + STOPPED[what]], capture_output=True)
    assert done.returncode == 143, done.stderr
    if what == "train":
        assert Path("out/metrics.jsonl").read_text().count("\n") == 1 and Encoder.load("out")
