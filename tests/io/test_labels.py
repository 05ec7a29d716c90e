"""Labels and scores: their spellings, and rows that have none."""

import pytest
from small_tables import CLASSIFY, SCORED, STS, read_scored_pairs, table

from tinyct.data.examples import load_examples
from tinyct.data.long_documents import load_documents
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


@pytest.mark.parametrize("mark", ["-", "?", "NaN", "nan", "N/A", "#N/A", "NA", "null", "None", "-1", ""])
def test_a_row_has_no_label_if_its_cell_is_empty_or_the_flag_says_so(read, mark):
    rows = [("a b", "entailment"), ("c d", mark), ("e f", "neutral")]
    content = table([("text", "label"), *rows])
    flag = {"no_label": mark} if mark else {}
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        assert read(CLASSIFY, "a.csv", content, **flag) == rows[::2]
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        assert load_examples(rows, ["labelled text"], **flag) == rows[::2]
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        documents = load_documents([{"context": text, "label": label} for text, label in rows], **flag)
    assert [(document.n, document.label) for document in documents] == [(0, "entailment"), (1, "neutral")]
    assert read(read_labelled, "a.csv", content, **flag) == [rows[0], ("c d", ""), rows[2]]


@pytest.mark.parametrize(
    "labels", ["NA EMEA APAC", "None mild severe", "-1 0 1 2", "nan eng fra", "+ -", "NA"]
)
def test_a_class_that_looks_like_no_label_is_kept_and_the_flag_is_offered(read, labels):
    rows = [("a b", label) for label in labels.split()]
    assert read(CLASSIFY, "a.csv", table([("text", "label"), *rows])) == rows
    with pytest.warns(TinyctWarning, match="is a class; if it means no label, pass --no-label"):
        assert load_examples(rows, ["labelled text"]) == rows


@pytest.mark.parametrize(
    "header, mark",
    [(("premise", "hypothesis", "label"), "-1"), (("sentence1", "sentence2", "gold_label"), "-")],
)
def test_snli_has_its_own_marks_for_no_label(read, header, mark):
    rows = [("a b", "c d", "0"), ("e f", "g h", mark), ("i j", "k l", "1")]
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        assert read(CLASSIFY, "a.csv", table([header, *rows])) == rows[::2]


def test_a_json_nan_is_a_missing_value(read):
    assert read(read_texts, "a.jsonl", '{"text": "a"}\n{"text": NaN}\n') == ["a", ""]
    content = '{"text": "a", "label": "x"}\n{"text": "b", "label": NaN}\n'
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label, the first at line 2"):
        assert read(CLASSIFY, "a.jsonl", content) == [("a", "x")]
