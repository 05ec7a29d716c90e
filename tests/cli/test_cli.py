import functools
import json
import subprocess
import sys
import sysconfig
from pathlib import Path

import numpy as np
import pytest

from helpers import HELD_OUT, TEXTS, tiny_encoder
from tinyct import Encoder, Index
from tinyct.cli import demo
from tinyct.objectives import OBJECTIVES
from tinyct.tasks.analysis import reports


@pytest.fixture
def run(cli):
    Path("sts.csv").write_text(
        "".join(f"{a};{b};{score:.1f}\n".replace(".0", ",0") for a, b, score in HELD_OUT)
    )
    Path("kinds.csv").write_text("text,label\n" + "".join(f"{text},{text.split()[-1]}\n" for text in TEXTS))
    return cli


def test_train_then_evaluate(run):
    status, out, err = run(
        "train instance texts.txt --out new --steps 2 --eval sts.csv --json --set rate=0.3 views=mask"
    )
    assert status == 0 and json.loads(out)["step"] == 2 and "2/2" not in err
    scores = json.loads(run("eval sts new sts.csv --json")[1])
    assert (
        list(scores) == ["spearman", "alignment", "uniformity"] and scores.items() <= json.loads(out).items()
    )


def test_train_draws_its_curves_and_spares_an_existing_picture(run):
    command = "train simcse texts.txt --model model --steps 2 --chunk-size 4 --plot run.png --out"
    assert run(command, "new")[0] == 0 and Path("run.png").read_bytes().startswith(b"\x89PNG")
    assert "run.png exists" in run(command, "other")[2]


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


def test_a_saved_index_answers_as_its_file_does_but_only_for_its_model(run, monkeypatch):
    answer = run("search model kinds.csv dog")
    assert run("index model kinds.csv --out saved")[0] == 0
    assert "--overwrite" in run("index model sts.csv --column 1 --out saved")[2]
    monkeypatch.setattr(Index, "add", None)
    assert run("search model saved dog") == run("search saved/encoder saved dog") == answer
    tiny_encoder(seed=1).save("other")
    status, _, err = run("search other saved dog")
    assert status == 2 and "another model" in err


def test_retrieval_reads_pairs_and_relevance_labels(run):
    rows = [f"{text.upper()},{text},1\n{text.upper()},nothing here,0\n" for text in TEXTS]
    Path("judged.csv").write_text("query,document,label\n" + "".join(rows))
    for flags in "", "--column query --column document":
        result = json.loads(run("eval retrieval model judged.csv --json --top 3 " + flags)[1])
        assert result == dict.fromkeys(["recall@1", "recall@3", "mrr@3", "ndcg@3"], 100) | {
            "queries": 12,
            "documents": 13,
        }


def test_probe(run):
    result = json.loads(run("eval probe model kinds.csv kinds.csv --json")[1])
    assert list(result) == ["linear", "knn"] and min(result.values()) > 60


def test_cluster_takes_its_number_of_clusters_from_the_labels(run):
    rows = [f"{TEXTS[n % 3]},{n % 3}\n" for n in range(9)]
    Path("three.csv").write_text("Text,Label\n" + "".join(rows) + f"{TEXTS[1]},\n")
    for flags in "", "--column text":
        _, out, err = run("cluster model three.csv --json " + flags)
        result = json.loads(out)
        assert result["nmi"] == pytest.approx(100) and "1 of 10 rows have no label" in err
        assert (
            result["clusters"][0] == {"size": 4, "examples": [TEXTS[1]] * 3} and result["assignments"][9] == 0
        )
    assert "nmi" not in run("cluster model texts.txt")[1]
    assert "more than 3 of 5" in run("cluster model three.csv --clusters 5")[2]


def test_outliers_are_scored_against_whatever_the_labels_say(run):
    Path("normal.csv").write_text("text,label\n" + f"{TEXTS[0]},ok\n" * 6)
    Path("mixed.csv").write_text("text,label\n" + f"{TEXTS[0]},ok\n" * 6 + f"{TEXTS[5]},odd\n")
    for flags, auroc in ("", 100), ("--outlier-label ok", 0), ("--normal normal.csv", 100):
        result = json.loads(run("outliers model mixed.csv --json " + flags)[1])
        assert (result["auroc"], result["outliers"][0]["row"], len(result["scores"])) == (auroc, 6, 7)
    assert result["above_threshold"] == 1 and result["outlier_labels"] == ["odd"]
    alone = run("outliers model kinds.csv")[1]
    assert "auroc" not in alone and run("outliers model kinds.csv --normal kinds.csv")[1].startswith(alone)


def test_map_draws_a_picture_and_spares_an_existing_one(run, monkeypatch):
    assert run("map model kinds.csv")[0] == 0 and Path("map.png").read_bytes().startswith(b"\x89PNG")
    assert "--overwrite" in run("map model kinds.csv")[2]
    monkeypatch.setattr(reports, "TSNE_ROWS", 8)
    _, out, err = run("map model texts.txt --method tsne --overwrite --json")
    assert np.shape(json.loads(out)["points"]) == (8, 2) and "8 of the 12 rows" in err


def test_a_classifier_learns_then_predicts_and_is_scored(run):
    command = "train classify kinds.csv --model model --out new --steps 60 --lr 3e-3"
    assert run(command, "--set", "r_drop=1")[0] == 0
    assert json.loads(run("eval classify new kinds.csv --json")[1]) == {"accuracy": 100}
    for file in "texts.txt", "kinds.csv":
        assert run("predict new", file)[1].split()[::2] == [text.split()[-1] for text in TEXTS]
    first = json.loads(run("predict new texts.txt --json")[1])[0]
    assert sum(first["scores"].values()) == pytest.approx(1) and first["score"] == first["scores"]["sleeps."]


def test_a_classifier_of_pairs_takes_pairs(run):
    Path("pairs.csv").write_text(
        "premise,hypothesis,label\n" + "".join(f"{a},{b},{s > 2}\n" for a, b, s in HELD_OUT)
    )
    assert run("train classify pairs.csv --model model --out new --steps 1")[0] == 0
    assert len(json.loads(run("predict new pairs.csv --json")[1])) == len(HELD_OUT)
    assert run("predict new texts.txt")[0] == 2


def test_pretraining_leaves_a_model_that_fills_blanks(run):
    Path("prose.txt").write_text("the dog runs home.\n\n" * 40)
    assert run("train bert prose.txt --out new --steps 60")[0] == 0
    filled = json.loads(run("fill-mask new --top 2 --json", "The [MASK] runs <mask>.")[1])
    assert filled["text"] == "The dog runs home." and np.shape(filled["candidates"]) == (2, 2, 2)
    assert "has no [MASK]" in run("fill-mask new dog")[2]


def test_info_and_objectives(run, monkeypatch):
    assert [line.split()[0] for line in run("objectives")[1].splitlines()] == list(OBJECTIVES)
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
        ("search model dog", "not a saved index"),
        ("search model model dog --column 1", "--column"),
        ("index model texts.txt --out texts.txt --overwrite", "a file has that name"),
        ("train simcse texts.txt --out new --plot texts.txt/a.png", "cannot write"),
        ("eval retrieval model kinds.csv", "two texts"),
        ("eval probe model texts.txt kinds.csv", "cannot tell where to find a text and a label"),
        ("cluster model texts.txt --clusters 13", "12 rows"),
        ("outliers model texts.txt --outlier-label x", "no row has the label 'x'"),
        ("outliers model texts.txt --neighbours 0", "neighbours"),
        ("map model texts.txt --out new", ".png"),
        ("predict model texts.txt", "no classifier"),
        ("fill-mask model [MASK]", "no head"),
    ],
)
def test_a_mistake_exits_2_with_one_line(run, command, cause):
    status, out, err = run(command)
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err
    assert not Path("v.npy").exists() and not Path("new").exists()


def test_a_missing_extra_says_what_to_install(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    monkeypatch.setitem(sys.modules, "cupy", None)
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert "pip install matplotlib" in run("map some/name texts.txt")[2]
    assert "pip install huggingface_hub" in run("search some/name texts.txt dog")[2]
    assert "cupy-cuda13x" in run("search model texts.txt dog --device cuda")[2]


def test_standard_input_in_a_real_process(run):
    command = [sys.executable, "-m", "tinyct", "search", "model", "-", "a horse", "--top", "1"]
    done = subprocess.run(command, input="a dog\r\na horse\r\n".encode("utf-16"), capture_output=True)
    assert (done.returncode, done.stdout.split()) == (0, [b"1.0000", b"1", b"a", b"horse"])


def test_the_demo_learns(run, monkeypatch):
    library = Path(sysconfig.get_path("stdlib")) / "email"
    monkeypatch.setattr(demo, "run_demo", functools.partial(demo.run_demo, 30, library))
    status, out, _ = run("demo")
    before, after = (float(line.split()[2][:-1]) for line in out.splitlines() if " top ten " in line)
    assert status == 0 and after > before and out.count("Search:") == 3
