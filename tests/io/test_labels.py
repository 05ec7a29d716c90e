"""Labels and scores: their spellings, and rows that have none."""

import pytest
from small_tables import CLASSIFY, SCORED, STS, read_scored_pairs, table

from tinyct.data.rows import load_documents, load_examples
from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import read_labelled, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects


@pytest.mark.parametrize("score", ["NaN", "inf", "n/a", "1_0"])
def test_a_bad_score_names_its_line(read, score):
    with pytest.raises(TinyctError, match=r"a\.csv, line 3: the score"):
        read(read_scored_pairs, "a.csv", STS.replace("3.25", score))


def test_a_label_that_looks_like_a_slip_is_kept_and_reported():
    def labels(*labels):
        return [label for _, label in load_examples([("a", label) for label in labels], ["labelled text"])]

    assert labels("1.00E+00", "１", "007", "1,000") == ["1", "1", "007", "1,000"]
    assert labels("e\u0301", "C", "C++", "C#") == ["é", "C", "C++", "C#"]
    for slips, notice in (["spam", "Spam."], "two classes"), (["0", "1", "l"], "the others are numbers"):
        with pytest.warns(TinyctWarning, match=notice):
            assert labels(*slips) == slips


def test_pairs_with_an_empty_score_are_skipped_and_counted(read):
    content = "".join(f"{a}\t{b}\t{score}\n{b}\t{a}\t\n" for a, b, score in SCORED)
    with pytest.warns(TinyctWarning, match="skipped 3 rows with no score, the first at line 2"):
        assert read(read_scored_pairs, "a.tsv", content) == SCORED


@pytest.mark.parametrize("mark", ["-", "?", "NaN", "nan", "N/A", "#N/A", "NA", "null", "None", "-1"])
def test_a_mark_for_no_label_is_no_class(read, mark):
    rows = [("a b", "entailment"), ("c d", mark), ("e f", "neutral")]
    content = table([("text", "label"), *rows])
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        assert read(CLASSIFY, "a.csv", content) == rows[::2]
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        assert load_examples(rows, ["labelled text"]) == rows[::2]
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        documents = load_documents([{"context": text, "label": label} for text, label in rows])
    assert [(document.n, document.label) for document in documents] == [(0, "entailment"), (1, "neutral")]
    with pytest.warns(TinyctWarning, match="is read as no label"):
        assert read(read_labelled, "a.csv", content) == [rows[0], ("c d", ""), rows[2]]


@pytest.mark.parametrize(
    "labels", ["+ -", "? . !", "-1 1", "-1 0 1", "-2 -1 2", "NA EU", "None Mild", "none hate"]
)
def test_a_mark_among_its_own_kind_is_a_class(labels):
    rows = [("a b", label) for label in labels.split()]
    assert load_examples(rows, ["labelled text"]) == rows


def test_a_json_nan_is_a_missing_value(read):
    assert read(read_texts, "a.jsonl", '{"text": "a"}\n{"text": NaN}\n') == ["a", ""]
    with pytest.raises(TinyctError, match="line 2: the label is missing"):
        read(CLASSIFY, "a.jsonl", '{"text": "a", "label": "x"}\n{"text": "b", "label": NaN}\n')
