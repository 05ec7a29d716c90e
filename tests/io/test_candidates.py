"""Rows with several positives and negatives."""

import json

import pytest
from small_tables import PAIRS, TRIPLETS, json_lines, read_candidates, table

from tinyct.data.examples import Example, RowDataset, load_examples
from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import read_examples, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects

ANY = ("pair", "triplet", "candidates")
ROWS = [("q", ("a",), ("b", "c")), ("r", ("d", "e"), ()), ("s", ("f",), ("g",))]
EXAMPLES = [Example(("q", "a", "b", "c"), 1), Example(("r", "d", "e"), 2), Example(("s", "f", "g"), 1)]
FLAG_EMBEDDING = [{"query": q, "pos": pos, "neg": neg, "prompt": "Find it."} for q, pos, neg in ROWS]
NUMBERED = "anchor,positive_1,positive_2,negative_1,negative_2\nq,a,,b,c\nr,d,e,,\ns,f,,,g\n"
SPARSE = [
    {"anchor": "q", "positive": "a", "negatives": ["b", "c"]},
    {"anchor": "r", "positive": ["d", "e"]},
    {"anchor": "s", "positive": "f", "negatives": "g"},
]


@pytest.mark.parametrize(
    "name, content",
    [("a.jsonl", json_lines(FLAG_EMBEDDING)), ("a.csv", NUMBERED), ("a.json", json.dumps(SPARSE))],
    ids=["lists", "numbered", "sparse"],
)
def test_every_positive_and_negative_is_used(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    assert RowDataset.read(tmp_path / name, ANY).examples == EXAMPLES


@pytest.mark.parametrize(
    "rows", [ROWS, FLAG_EMBEDDING, SPARSE, [("q", "a", ["b", "c"]), ("r", ["d", "e"]), ("s", "f", "g")]]
)
def test_a_list_may_hold_such_rows(rows):
    assert RowDataset.read(rows, ANY).examples == EXAMPLES


@pytest.mark.parametrize("rows", [PAIRS, TRIPLETS])
def test_pairs_and_triplets_stay_as_they_are(rows):
    plain = RowDataset.read(rows, ("pair", "triplet"))
    records = [{"query": row[0], "pos": row[1:2], "neg": row[2:]} for row in rows]
    for data in rows, records:
        dataset = RowDataset.read(data, ANY)
        assert dataset.examples == [Example(row) for row in rows]
        assert dataset.fingerprint == plain.fingerprint


def test_flags_may_list_the_negatives(read):
    content = "id,frage,gut,falsch,auch\n1,q,a,b,c\n"
    assert read(read_candidates, "a.csv", content, column=["frage", 3, 4, 5]) == [ROWS[0]]
    assert read(read_candidates, "a.csv", NUMBERED, column=[1, 2, 3, 4, 5]) == ROWS


def test_negatives_that_first_come_late_are_used(read):
    records = [{"query": "q", "positive": "a"}] * 120 + [{"query": "q", "positive": "a", "neg": ["b", "c"]}]
    assert read(read_candidates, "a.jsonl", json_lines(records))[-1] == ROWS[0]
    with pytest.warns(TinyctWarning, match="'neg' is not used"):
        assert read(read_examples, "a.jsonl", json_lines(records)) == [("q", "a")] * 121


@pytest.mark.parametrize("data", [ROWS, FLAG_EMBEDDING])
def test_for_pairs_or_triplets_alone_a_row_is_expanded_and_any_loss_is_told(data):
    with pytest.warns(TinyctWarning, match="not used"):
        assert load_examples(data, ["pair"]) == [("q", "a"), ("r", "d"), ("r", "e"), ("s", "f")]
    with pytest.warns(TinyctWarning, match="skipped 1 "):
        assert load_examples(data, ["triplet"]) == [("q", "a", "b"), ("q", "a", "c"), ("s", "f", "g")]


def test_lists_written_into_csv_are_refused(read):
    with pytest.raises(TinyctError, match="column 3 'neg' holds lists written as text"):
        read(read_candidates, "a.csv", table([("query", "pos", "neg"), ("q", "a", ["b", "c"])]))


def test_a_plain_text_beside_a_positive_is_the_anchor(read):
    assert read(read_candidates, "a.csv", "positive,text,negative\na,q,b\n") == [("q", "a", "b")]


def test_the_anchor_is_the_only_single_text_among_lists(read):
    records = [{"query": q, "pos": pos, "neg": neg} for q, pos, neg in ROWS]
    assert read(read_texts, "a.jsonl", json_lines(records)) == ["q", "r", "s"]
