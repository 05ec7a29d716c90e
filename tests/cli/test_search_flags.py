import json
from pathlib import Path

import pytest

import tinyct
from helpers import ROWS, TEXTS, tiny_cross_encoder, tiny_encoder
from tinyct.cli import main

PROMPTS = {"query_prompt": "the dog ", "document_prompt": "my "}
FLAGS = ["--query-prompt", "the dog ", "--document-prompt", "my "]


@pytest.fixture
def run(cli):
    def run(line, *more):
        status, out, err = cli(line, *more, "--json")
        assert status == 0, err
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


def test_an_index_keeps_ids_and_other_columns_and_where_matches_a_number_or_a_text(run):
    years = [1999, "1999", 2001, 1999.5]
    records = [{"key": f"k{n}", "text": TEXTS[n], "year": year, "old": n < 1} for n, year in enumerate(years)]
    Path("texts.jsonl").write_text("\n".join(map(json.dumps, records)))
    run("index model texts.jsonl --out saved --id-column key")
    for conditions, expected in [
        ("--where year=1999", ["k0", "k1"]),
        ("--where year=2001 --where year=1999.5", ["k2", "k3"]),
        ("--where year=1999 --where old=false", ["k1"]),
    ]:
        hits, _ = run(f"search model saved cat {conditions}")
        assert sorted(hit["id"] for hit in hits) == expected
        assert run(f"search model texts.jsonl cat --id-column key {conditions}") == (hits, "")
    assert hits[0]["metadata"] == {"year": "1999", "old": False}
    hits, err = run("search model saved cat --where Year=NaN")
    assert hits == [] and 'no row matches --where; the metadata of the nearest is {"year": ' in err


def test_where_finds_a_value_as_a_data_frame_or_a_spreadsheet_writes_it(run):
    Path("texts.csv").write_text("text,code,old\na dog,7.0,True\na cat,007,TRUE\na horse,7,False\n")
    for condition, rows in ("code=7", [0, 2]), ("code=007", [1]), ("old=true", [0, 1]):
        assert sorted(hit["row"] for hit in run("search model texts.csv cat --where", condition)[0]) == rows


def test_search_and_retrieval_rerank(run):
    reranker = tiny_cross_encoder()
    reranker.save("reranker")
    index = tinyct.Index(tiny_encoder())
    index.add(TEXTS)
    expected = [hit._asdict() for hit in index.search("cat", 2, rerank=reranker, rerank_depth=6)]
    assert run("search model texts.txt cat --top 2 --rerank reranker --rerank-depth 6") == (expected, "")
    Path("pairs.tsv").write_text("".join(f"{a}\t{b}\n" for a, b in [("query", "document"), *ROWS["pair"]]))
    scores = tinyct.tasks.evaluate_retrieval(
        index.encoder, "pairs.tsv", top=2, rerank=reranker, rerank_depth=6
    )
    assert run("eval retrieval model pairs.tsv --top 2 --rerank reranker --rerank-depth 6")[0] == scores


def test_truncate_dim_cuts_the_vectors_and_an_index_remembers_it(run):
    assert run("encode model texts.txt --out x.npy --truncate-dim 4")[0]["width"] == 4
    run("index model texts.txt --out saved --truncate-dim 4")
    cut = run("search model texts.txt cat --truncate-dim 4")
    assert run("search model saved cat") == run("search model saved cat --truncate-dim 4") == cut
    assert cut != run("search model texts.txt cat")


@pytest.mark.parametrize(
    "flags, cause",
    [
        ("texts.txt cat --where year", "--where takes KEY=VALUE"),
        ("texts.txt cat --rerank model", "model: this model is no cross-encoder"),
        ("texts.txt cat --rerank-depth 5", "without a model to rerank with"),
        ("texts.txt cat --truncate-dim 0", "truncate_dim should be"),
        ("model cat --id-column 1", "--id-column says how to read a file"),
    ],
)
def test_a_mistake_in_a_search_is_named(run, capsys, flags, cause):
    assert main(["search", "model", *flags.split()]) == 2
    assert cause in capsys.readouterr().err
