"""Which columns are read: by flag, by name, or by order."""

import json

import pytest
from small_tables import (
    CLASSIFY,
    LABELLED,
    NLI,
    PAIRS,
    RETRIEVAL,
    SCORED,
    STS,
    SUPERVISED,
    TEXTS,
    TRIPLETS,
    json_lines,
    read_candidates,
    read_scored_pairs,
    reader,
    table,
)

from tinyct.data.examples import load_examples
from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import read_examples, read_inputs, read_labelled, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects


@pytest.mark.parametrize(
    "header",
    [["anchor", "positive"], ["Query", "Document"], ["sentence1", "sentence2"], ["query", "text"], None],
)
def test_pairs_are_recognised(read, header):
    assert read(read_examples, "a.csv", table([header, *PAIRS] if header else PAIRS)) == PAIRS


def test_examples_are_single_unless_they_are_clearly_pairs(read):
    singles = [(text,) for text in TEXTS]
    assert read(read_examples, "a.txt", "\n".join(TEXTS)) == singles
    assert read(read_examples, "a.csv", table([("text", "author"), *PAIRS])) == singles
    assert read(read_examples, "a.csv", STS, column=["sentence1"]) == singles
    classes = table([(f"It is number {i}.", "very good") for i in range(6)])
    with pytest.raises(TinyctError, match="is column 2 .* a text or a class.*--column"):
        read(read_examples, "a.csv", classes)


def test_graded_pairs_are_positives_only_on_request(read):
    for content in STS, table(SCORED), STS.replace("score", "label"):
        with pytest.raises(TinyctError, match=r"column 3 .* may grade these pairs.*--column"):
            read(read_examples, "a.csv", content)
        with pytest.warns(TinyctWarning, match="column 3 .* is not used"):
            assert read(read_examples, "a.csv", content, column=["1", "2"]) == PAIRS
    with pytest.warns(TinyctWarning, match="column 3 'negative' is not used"):
        assert read(read_examples, "a.csv", "anchor,positive,negative\na,b,c\n") == [("a", "b")]


@pytest.mark.parametrize(
    "function, content, flags, rows",
    [
        (SUPERVISED, table(TRIPLETS), {}, TRIPLETS),
        (SUPERVISED, table(PAIRS), {}, PAIRS),
        (SUPERVISED, "Negative,Anchor,Positive\nc,a,b\n", {}, [("a", "b", "c")]),
        (SUPERVISED, "anchor,positive,negative\na,b,c\n", {"column": ["1", "3"]}, [("a", "c")]),
        (CLASSIFY, table(LABELLED), {}, LABELLED),
        (CLASSIFY, NLI, {"column": ["premise", "hypothesis"]}, LABELLED),
        (CLASSIFY, NLI, {"column": ["hypothesis", "label"]}, [row[1:] for row in LABELLED]),
        (CLASSIFY, "text,category,label\na,b,c\n", {}, [("a", "c")]),
        (CLASSIFY, "id,text,topic\n1,a,b\n", {}, [("a", "b")]),
        (
            CLASSIFY,
            "text;label\na;1.0\nb;1,0\nc;TRUE\nd;1.5\n",
            {},
            [*zip("abcd", ["1", "1", "true", "1.5"])],
        ),
        (lambda source: read_inputs(source, 2), NLI + ",b,\n", {}, [*PAIRS, ("", "b")]),
    ],
)
def test_a_file_is_read_in_the_layout_that_it_has(read, function, content, flags, rows):
    assert read(function, "a.csv", content, **flags) == rows


@pytest.mark.parametrize(
    "function, content, message",
    [
        (SUPERVISED, NLI, "may grade these pairs"),
        (SUPERVISED, table(LABELLED), "may grade these pairs"),
        (SUPERVISED, "text\na b\n", "two texts, or an anchor, a positive and a negative"),
        (reader("triplet"), NLI, "an anchor, a positive and a negative"),
        (reader("triplet"), NLI.replace("label", "subset"), "an anchor, a positive and a negative"),
        (reader("text"), table([("anchor", "positive"), *PAIRS]), "one column of text.*--column"),
        (reader("labelled text"), NLI, "a text and a label"),
        (reader("labelled pair"), STS, "two texts and a label"),
        (reader("labelled pair"), table(SCORED), "two texts and a label"),
    ],
)
def test_a_file_of_another_layout_is_told_what_is_needed(read, function, content, message):
    with pytest.raises(TinyctError, match=message):
        read(function, "a.csv", content)


def test_a_column_that_counts_the_rows_is_no_label(read):
    rows = [(f"Text number {n}.", "") for n in range(9)]
    assert read(read_labelled, "a.csv", table((n, text) for n, (text, _) in enumerate(rows))) == rows


def test_a_list_has_one_layout_too():
    layouts = "labelled text", "labelled pair"
    rows = [("a", 1), ["b", 1.0], ("c", True), ("d", "x")]
    assert load_examples(rows, layouts) == [*zip("abcd", ["1", "1", "true", "x"])]
    assert load_examples([("a", "b", 1)], ["scored pair"]) == [("a", "b", 1.0)]
    for row in ("a", "b", 1), "a":
        with pytest.raises(TinyctError, match="example [01]: .*, but (another|the first) row"):
            load_examples([("a", 1), row], layouts)
    for missing in None, float("nan"):
        with pytest.warns(TinyctWarning, match="skipped 1 row with no label, the first at example 1"):
            assert load_examples([("a", 1), ("b", missing)], layouts) == [("a", "1")]


@pytest.mark.parametrize(
    "name", ["negative", "neg", "Hard Negatives", "negative_1", "neg_doc", "Wrong Answer", "score", "url"]
)
def test_a_column_whose_name_says_otherwise_is_no_positive(read, name):
    with pytest.raises(TinyctError, match="cannot tell where to find two texts"):
        read(SUPERVISED, "a.csv", table([("query", name), *PAIRS]))
    assert read(SUPERVISED, "a.csv", table([("query", name), *PAIRS]), column=["query", name]) == PAIRS


@pytest.mark.parametrize(
    "name, values",
    [("entry", [3, 1, 2]), ("Lfd", [1, 2, 3]), ("item", [10, 25, 31]), ("year", [2012, 2012, 2013])],
)
def test_a_running_number_is_no_score(read, name, values):
    content = table([(name, "sentence1", "sentence2"), *((n, *pair) for n, pair in zip(values, PAIRS))])
    with pytest.raises(TinyctError, match="cannot tell where to find two texts and a score"):
        read(read_scored_pairs, "a.csv", content)


@pytest.mark.parametrize(
    "rows",
    [
        [("sentence1", "sentence2", "Wert"), *SCORED],
        [("links", "rechts", "Wert"), *SCORED],
        [("left", "right", "label"), *SCORED],
        [("0", "1", "2"), *SCORED],
        [(score, a, b) for a, b, score in SCORED],
    ],
)
def test_columns_with_no_known_name_are_read_in_order_if_there_are_just_enough(read, rows):
    assert read(read_scored_pairs, "a.csv", table(rows)) == SCORED


@pytest.mark.parametrize(
    "header", [("question", "context"), ("title", "context", "question"), ("question", "answer", "category")]
)
def test_questions_and_what_answers_them_are_pairs(read, header):
    cells = [{"question": a, "context": b, "answer": b, "title": "On", "category": "x"} for a, b in PAIRS]
    content = table([header, *([row[name] for name in header] for row in cells)])
    assert read(reader("text", "candidates", "graded pair"), "a.csv", content) == [
        (a, (b,), ()) for a, b in PAIRS
    ]


def test_a_question_beside_another_text_is_no_document(read):
    with pytest.raises(TinyctError, match="cannot tell where to find.*--column"):
        read(read_examples, "a.csv", table([("question", "reply"), *PAIRS]))


@pytest.mark.parametrize("values", ["1 0", "TRUE FALSE", "yes no", "good bad", "0.9 0.1"])
def test_pairs_beside_a_grade_with_an_unknown_name_are_refused(read, values):
    rows = [(f"Query {n}?", f"Text {n}.", values.split()[n % 2]) for n in range(8)]
    content = table([("query", "document", "clicked"), *rows])
    with pytest.raises(TinyctError, match="column 3 'clicked' may grade these pairs.*--column"):
        read(reader("text", "candidates", "graded pair"), "a.csv", content)


@pytest.mark.parametrize("second", ["text_b", "text_pair", "text2"])
def test_a_text_beside_a_second_text_is_the_first(read, second):
    assert read(CLASSIFY, "a.csv", table([("text", second, "label"), *LABELLED])) == LABELLED


def test_a_label_may_come_before_its_text(read):
    rows = [(f"Message number {n}.", ["spam", "ham"][n % 2]) for n in range(8)]
    assert read(CLASSIFY, "a.tsv", "".join(f"{label}\t{text}\n" for text, label in rows)) == rows


def test_columns_without_a_header_keep_their_order(read):
    rows = [("owl", "A bird that hunts at night."), ("pike", "A fish with many teeth.")]
    assert read(SUPERVISED, "a.csv", table(rows)) == rows
    assert read(CLASSIFY, "a.csv", "owl,bird\npike,fish\n", header=False, column=[1, 2]) == [
        ("owl", "bird"),
        ("pike", "fish"),
    ]


def test_simcse_s_own_header(read):
    assert read(SUPERVISED, "a.csv", table([("sent0", "sent1", "hard_neg"), *TRIPLETS])) == TRIPLETS
    assert read(SUPERVISED, "a.csv", table([("sent0", "sent1"), *PAIRS])) == PAIRS
    assert read(SUPERVISED, "a.csv", table([("sent1", "sent2"), *PAIRS])) == PAIRS


def test_pos_may_be_a_part_of_speech(read):
    content = "word1,word2,POS,score\nold,new,A,1.5\n"
    assert read(read_scored_pairs, "a.csv", content) == [("old", "new", 1.5)]
    assert read(read_texts, "a.csv", "text,neg,pos\nIt rains.,0.7,0.1\n") == ["It rains."]


def test_a_relevance_that_starts_late_is_read(read):
    rows = [("query", "document", "relevance"), *[("a b", "c d", "")] * 120, ("e f", "g h", 0)]
    with pytest.warns(TinyctWarning, match="skipped 120 rows with no score"):
        assert read(RETRIEVAL, "a.csv", table(rows)) == [("e f", "g h", 0.0)]
    records = [{"query": "a b", "document": "c d"}] * 120 + [dict(zip(rows[0], rows[-1]))]
    with pytest.warns(TinyctWarning, match="skipped 120 rows with no score"):
        assert read(RETRIEVAL, "a.json", json.dumps(records)) == [("e f", "g h", 0.0)]
    with pytest.warns(TinyctWarning, match="skipped 120 rows with no score"):
        assert read(RETRIEVAL, "a.jsonl", json_lines(records)) == [("e f", "g h", 0.0)]
    with pytest.raises(TinyctError, match="column 3 'relevance' may grade these pairs"):
        read(SUPERVISED, "a.csv", table(rows))


def test_a_beir_record_is_its_title_and_its_text(read):
    records = [
        {"_id": "d1", "title": "Owls", "text": "They hunt at night."},
        {"_id": "d2", "title": "", "text": "No title."},
        {"_id": "d3", "title": "No text", "text": ""},
    ]
    content = json_lines(records)
    texts = [record["text"] for record in records]
    assert read(read_texts, "a.jsonl", content) == ["Owls They hunt at night.", "No title.", "No text"]
    assert read(read_texts, "a.jsonl", content, column="text") == texts
    assert read(read_texts, "a.jsonl", content.replace("_id", "id")) == texts


def test_labelled_pairs_are_told_how_to_train(read):
    advice = "Keep only the positive rows.*sbert-classify"
    with pytest.raises(TinyctError, match=advice):
        read(read_candidates, "a.csv", NLI)
    with pytest.raises(TinyctError, match=advice):
        load_examples([("a", "b", 1)], ["pair", "triplet", "candidates"])
    with pytest.raises(TinyctError, match=advice):
        load_examples(LABELLED * 3, ["pair", "triplet", "candidates"])
