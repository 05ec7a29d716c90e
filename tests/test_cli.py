import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from helpers import SCORED, TEXTS, tiny_encoder
from tinyct import Encoder
from tinyct.cli import commands, main
from tinyct.tasks import demo


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tiny_encoder().save("model")
    Path("texts.txt").write_text("\n".join(TEXTS))
    Path("sts.csv").write_text(
        "".join(f"{a};{b};{score:.1f}\n".replace(".0", ",0") for a, b, score in SCORED)
    )

    def run(command, *more):
        return main([*command.split(), *more]), *capsys.readouterr()

    return run


def test_train_then_evaluate(run):
    status, out, err = run(
        "train instance texts.txt --out new --steps 2 --eval sts.csv --json --set rate=0.3 views=mask"
    )
    assert status == 0 and json.loads(out)["step"] == 2 and "2/2" in err
    scores = json.loads(run("eval sts new sts.csv --json")[1])
    assert (
        list(scores) == ["spearman", "alignment", "uniformity"] and scores.items() <= json.loads(out).items()
    )


def test_train_on_chinese_pairs_from_chosen_columns(run):
    Path("pairs.tsv").write_text("id\t问\t答\n1\t狗在叫\t小狗叫了\n2\t猫在睡觉\t小猫睡了\n", encoding="utf-8")
    assert run("train instance pairs.tsv --header --column 问 --column 答 --out new --epochs 2")[0] == 0
    tokenizer = Encoder.load("new").tokenizer
    assert tokenizer.tokens(tokenizer.encode("小猫在叫")) == ["[CLS]", *"小猫在叫", "[SEP]"]


def test_encode_gives_a_vector_for_each_row_and_spares_an_existing_file(run):
    Path("rows.csv").write_text('id,Text\n1,"a dog, a cat"\n2,\n\n3,a horse\n')
    status, _, err = run("encode model rows.csv --out v.npy")
    assert status == 0 and "1 blank" in err
    np.testing.assert_array_equal(
        np.load("v.npy"), Encoder.load("model").encode(["a dog, a cat", "", "a horse"])
    )
    assert run("encode model texts.txt --out v.npy")[0] == 2 and len(np.load("v.npy")) == 3
    assert run("encode model texts.txt --out v.npy --overwrite")[0] == 0 and len(np.load("v.npy")) == 12


def test_search_prints_one_line_for_each_hit(run):
    hits = json.loads(run("search model texts.txt --top 2 --json", TEXTS[4])[1])
    assert len(hits) == 2 and (hits[0]["row"], hits[0]["text"]) == (4, TEXTS[4])
    Path("odd.jsonl").write_text(json.dumps({"text": "a\n\x1b[2Jdog \ud800"}))
    out = run("search model odd.jsonl dog")[1]
    assert out.count("\n") == 1 and "\x1b" not in out


def test_info_and_objectives(run, monkeypatch):
    assert [line.split()[0] for line in run("objectives")[1].splitlines()] == ["simcse", "instance"]
    monkeypatch.setenv("TINYCT_KERNELS", "off")
    assert json.loads(run("info --json")[1])["kernels"] == "off (TINYCT_KERNELS=off)"


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("", "COMMAND"),
        ("train simcse texts.txt", "--out"),
        ("train simcse texts.txt --out model", "not empty"),
        ("train simcse texts.txt --out texts.txt", "is a file"),
        ("train simcse texts.txt --out texts.txt/new --steps 1", "cannot write"),
        ("train simcse texts.txt --out new --steps many", "--steps"),
        ("train simcse texts.txt --out new --set temperature", "KEY=VALUE"),
        ("train simcse texts.txt --out new --set temperature=-1", "temperature"),
        ("train simcse texts.txt --out new --set column=1", "no setting 'column'"),
        ("encode ./absent texts.txt --out v.npy", "no such folder"),
        ("encode model absent.txt --out v.npy", "absent.txt"),
        ("encode model texts.txt --out v.npy --threads 0", "threads"),
        ("eval sts model texts.txt", "texts.txt"),
        ("search model texts.txt dog --top 0", "--top"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, command, cause):
    status, out, err = run(command)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert not Path("v.npy").exists() and not Path("new").exists()


def test_a_missing_extra_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    assert "[hub]" in run("search some/name texts.txt dog")[2]
    assert "[cuda13]" in run("search model texts.txt dog --device cuda")[2]


def test_standard_input_in_a_real_process(run):
    command = [sys.executable, "-m", "tinyct", "search", "model", "-", "a horse", "--top", "1"]
    done = subprocess.run(command, input="a dog\r\na horse\r\n".encode("utf-16"), capture_output=True)
    assert (done.returncode, done.stdout.split()) == (0, [b"1.0000", b"1", b"a", b"horse"])


def test_the_demo_learns(run, monkeypatch):
    library = Path(sysconfig.get_path("stdlib")) / "email"
    monkeypatch.setattr(commands, "run_demo", lambda **flags: demo.run_demo(30, library, **flags))
    status, out, _ = run("demo")
    before, after = (float(line.split()[2][:-1]) for line in out.splitlines() if " top ten " in line)
    assert status == 0 and after > before and out.count("Search:") == 3
