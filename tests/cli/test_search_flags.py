import json
from pathlib import Path

import pytest

import tinyct
from helpers import ROWS, TEXTS, tiny_encoder
from tinyct.cli import main

PROMPTS = {"query_prompt": "the dog ", "document_prompt": "my "}
FLAGS = ["--query-prompt", "the dog ", "--document-prompt", "my "]


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    tiny_encoder().save("model")
    Path("texts.txt").write_text("\n".join(TEXTS))

    def run(command, *more):
        assert main([*command.split(), *more, "--json"]) == 0
        out, err = capsys.readouterr()
        return json.loads(out), err

    return run


def test_search_takes_prompts_and_an_index_remembers_them(run):
    index = tinyct.Index(tiny_encoder(), **PROMPTS)
    index.add(TEXTS)
    expected = [hit._asdict() for hit in index.search("cat")]
    run("index model texts.txt --out saved", *FLAGS)
    assert run("search model texts.txt cat", *FLAGS)[0] == expected != run("search model texts.txt cat")[0]
    assert run("search model saved cat")[0] == run("search model saved cat", *FLAGS)[0] == expected


def test_retrieval_takes_a_split_and_prompts(run):
    Path("beir/qrels").mkdir(parents=True)
    for name, start in ("corpus", "d"), ("queries", "q"):
        records = [{"_id": f"{start}{n}", "text": text} for n, text in enumerate(TEXTS)]
        Path(f"beir/{name}.jsonl").write_text("\n".join(map(json.dumps, records)))
    rows = [f"q{n}\td{n + 1}\t1\n" for n in range(11)]
    Path("beir/qrels/dev.tsv").write_text("query-id\tcorpus-id\tscore\n" + "".join(rows))
    scores, _ = run("eval retrieval model beir --split dev", *FLAGS)
    assert scores == tinyct.tasks.evaluate_retrieval(tiny_encoder(), "beir", split="dev", **PROMPTS)
    assert scores != run("eval retrieval model beir --split dev")[0] and scores["queries"] == 11


@pytest.mark.parametrize("command", ["search pairs texts.txt cat", "encode pairs texts.txt --out x.npy"])
def test_a_cross_encoder_gets_one_warning(run, command):
    tinyct.train("classify", ROWS["labelled pair"], model="model", steps=0, out="pairs")
    assert run(command)[1].count("cross-encoder") == 1
