import csv
import functools
import gzip
import io
import json
import os
import sys
import threading
import tracemalloc
import warnings

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinyct.data.rows import load_examples
from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import Source, read_examples, read_inputs, read_labelled, read_texts

compress = functools.partial(gzip.compress, mtime=0)  # the bytes are in the names of tests

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects

TEXTS = ["A café opens, at last.", 'He said "no"; twice.', "Dogs bark"]
PAIRS = list(zip(TEXTS, ["It is open.", "He refuses.", "Cats sleep"]))
SCORED = [(*pair, score) for pair, score in zip(PAIRS, [4.5, 3.25, 0.0])]
STS_HEADER = ("sentence1", "sentence2", "score")


def reader(*layouts):
    return lambda source: read_examples(source, layouts)


read_scored_pairs = reader("scored pair")
CLASSIFY, SUPERVISED = reader("labelled text", "labelled pair"), reader("pair", "triplet")


def table(rows, **dialect):
    text = io.StringIO()
    csv.writer(text, **{"lineterminator": "\n"} | dialect).writerows(rows)
    return text.getvalue()


STS = table([STS_HEADER, *SCORED])


@pytest.fixture
def read(tmp_path):
    """Save `content` under `name`, or pipe it in if that is "-", and read it."""

    def run(function, name, content, **flags):
        content = content.encode() if isinstance(content, str) else content
        with pytest.MonkeyPatch.context() as patch:
            if name == "-":
                patch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(content)))
            else:
                (tmp_path / name).write_bytes(content)
            return list(function(Source(name if name == "-" else tmp_path / name, **flags)))

    return run


SAVED = {
    "clean.csv": STS,
    "CAPITALS.CSV": STS,
    "bom.csv": STS.encode("utf-8-sig"),
    "utf16.csv": STS.encode("utf-16"),
    "utf16be.csv": ("\ufeff" + STS).encode("utf-16-be"),
    "utf32.csv": STS.encode("utf-32"),
    "zipped.csv.gz": compress(STS.encode("utf-16")),
    "zipped-unsaid.csv": compress(STS.encode()),
    "crlf.csv": STS.replace("\n", "\r\n"),
    "cr.csv": STS.replace("\n", "\r"),
    "unended.csv": STS.rstrip(),
    "all-quoted.csv": table([STS_HEADER, *SCORED], quoting=csv.QUOTE_ALL),
    "all-quoted.tsv": table([STS_HEADER, *SCORED], quoting=csv.QUOTE_ALL, delimiter="\t"),
    "spreadsheet.tsv": table([STS_HEADER, *SCORED], delimiter="\t"),
    "spreadsheet.txt": table([STS_HEADER, *SCORED], delimiter="\t").encode("utf-16"),
    "unquoted.tsv": "".join("\t".join(map(str, row)) + "\n" for row in [STS_HEADER, *SCORED]),
    "commas.tsv": STS,
    "bars.csv": table([STS_HEADER, *SCORED], delimiter="|"),
    "european.csv": table([(a, b, str(score).replace(".", ",")) for a, b, score in SCORED], delimiter=";"),
    "headerless.csv": table(SCORED),
    "header-case.csv": table([(" Sentence 1", "SENTENCE_2 ", "Score"), *SCORED]),
    "reversed.csv": table([row[::-1] for row in [STS_HEADER, *SCORED]]),
    "pandas.csv": table([("", *STS_HEADER), *((i, *row) for i, row in enumerate(SCORED))]),
    "label.csv": table([("pair_id", "s1", "s2", "label"), *((i, *row) for i, row in enumerate(SCORED))]),
    "trailing.csv": STS.replace("\n", ",\n"),
    "records.jsonl": "".join(json.dumps(dict(zip(STS_HEADER, row))) + "\n" for row in SCORED),
    "lists.jsonl": "".join(json.dumps(row) + "\n" for row in SCORED),
}


@pytest.mark.parametrize("name", SAVED)
def test_a_file_as_people_save_it_reads_like_a_clean_one(read, name):
    assert read(read_scored_pairs, name, SAVED[name]) == SCORED
    if name != "lists.jsonl":
        assert read(read_scored_pairs, "-", SAVED[name]) == SCORED


@pytest.mark.parametrize(
    "content, notice",
    [
        (STS.encode("cp1252"), "line 2: not UTF-8, so read as Windows-1252"),
        ("Survey of May\n" + STS, "starts at line 2; skipped the title above it, 'Survey of May'"),
        ("Survey of May,,\nBy,Ann,Lee\n" + STS, "starts at line 3"),
        ("sep=,\n" + STS, "starts at line 2"),
        (STS.replace("Dogs", "\n  \nDogs") + ",,\n", "skipped 3 blank lines, the first at line 4"),
        (STS + "Total,,7.75\n", "skipped 1 row with an empty text, the first at line 5"),
        (table([("links", "rechts", "Wert"), *SCORED]), "line 1: taken for a header.*reading column 1"),
        (table([(score, a, b) for a, b, score in SCORED]), "reading column 2 .* and 3 .* and 1 .*--column"),
        (table([("left", "right", "label"), *SCORED]), "reading column 1 'left' and 2 'right'"),
    ],
)
def test_whatever_is_skipped_or_assumed_is_reported_once(read, content, notice):
    with pytest.warns(TinyctWarning, match=notice) as caught:
        assert read(read_scored_pairs, "a.csv", content) == SCORED
    assert len(caught) == 1


@pytest.mark.parametrize("title", ["My notes\n\n", 'My notes\n""\n', "My notes,\n,\n"])
def test_a_title_set_off_by_a_blank_row_above_one_column(read, title):
    with pytest.warns(TinyctWarning) as caught:
        assert read(read_texts, "a.csv", title + "Text\nDogs bark\n") == ["Dogs bark"]
    assert any("skipped the title" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "name, content, flags, texts",
    [
        ("a.txt", 'text\na, "b\tc\u2028d\x0ce\x85f\n"g"\n', {}, ["text", 'a, "b\tc\u2028d\x0ce\x85f', '"g"']),
        ("a.txt", "a\tb\nc\td\n", {}, ["a\tb", "c\td"]),
        ("a.txt", "a\tb\nc\td\n", {"column": "2", "header": False}, ["b", "d"]),
        ("a.txt", "a, b\n", {"column": "text"}, ["a, b"]),
        ("a.txt", "Title\nbody\n", {"header": True}, ["body"]),
        ("a.txt", "\ufeffone\n\ufefftwo\x00\n", {}, ["one", "two\x00"]),
        ("a.txt", "犬が吠える\n".encode("shift_jis"), {"encoding": "shift_jis"}, ["犬が吠える"]),
        ("-", "Well, yes.\nNo, never.\n", {}, ["Well, yes.", "No, never."]),
        ("-", "id,text\n1,a b\n", {}, ["a b"]),
        ("-", '{"text": "a b"}\n', {}, ["a b"]),
        ("-", "a\tb\n", {"format": "txt"}, ["a\tb"]),
        ("a.csv", "id,Text,label\n1,a,x\n2,,y\n3, 42 ,z\n", {}, ["a", "", "42"]),
        ("a.csv", 'text\na\n""\n"b\n\nc"\n', {}, ["a", "", "b\n\nc"]),
        ("a.csv", "text\nWell, yes\nNo; never\n", {}, ["Well, yes", "No; never"]),
        ("a.csv", 'id, text\n1, "a, b"\n', {}, ["a, b"]),
        ("a.csv", "title,text\nBig news,It rains\n", {}, ["It rains"]),
        ("a.csv", "It was good.,1\nIt was bad.,0\n", {}, ["It was good.", "It was bad."]),
        ("a.csv", "Q1,Q2\na,b\n", {"column": ["q2"]}, ["b"]),
        ("a.csv", "Q1,Q2\na,b\n", {"column": ["2"], "header": True}, ["b"]),
        ("a.csv", "Frage,\nWer?,\nWo?,Notiz\n", {"header": True, "column": "1"}, ["Wer?", "Wo?"]),
        ("a.csv", "text\nb\n", {"header": False}, ["text", "b"]),
        ("a.csv", "id:text\n1:a,b\n", {"delimiter": ":"}, ["a,b"]),
        ("a.tsv", "Well, yes.\nNo.\n", {}, ["Well, yes.", "No."]),
        ("a.jsonl", '{"id": 1, "text": "a"}\n{"text": null}\n{"text": 7}\n"b"\n', {}, ["a", "", "7", "b"]),
    ],
)
def test_one_text_for_each_row(read, name, content, flags, texts):
    assert read(read_texts, name, content, **flags) == texts


@pytest.mark.parametrize(
    "name, content, texts, notice",
    [
        ("a.csv", "Why not?,question\nGo away.,order\n", ["Why not?", "Go away."], "reading column 1"),
        (
            "a.csv",
            "why,question\nhow so,question\nand then,order\n",
            ["why", "how so", "and then"],
            "column 1",
        ),
        ("a.csv", "question,context\nWhy not?,It rains.\n", ["Why not?"], "reading column 1 'question'"),
        ("a.txt", "text\tlabel\na\t1\n", ["text\tlabel", "a\t1"], "if it is a header, pass --column"),
        ("a.tsv", "1;It rains.\n2;It snows.\n", ["1;It rains.", "2;It snows."], "pass --delimiter ';'"),
        ("a.txt", "naïve\n".encode() + "café\n".encode("cp1252"), ["naïve", "café"], "line 2: not UTF-8"),
        ("a.jsonl", '"a\\ud83d \\ud83d\\ude00"\n', ["a\ufffd 😀"], "half of a surrogate pair"),
        ("a.csv", ",Frage\n0,Wer?\n1,Wo?\n", ["Wer?", "Wo?"], "line 1: taken for a header"),
        ("a.csv", "review,sentiment\ngood,positive\n", ["good"], "reading column 1 'review'"),
        ("a.txt", "", [], "holds no rows"),
        ("a.csv", "id,text\n", [], "holds no rows"),
    ],
)
def test_a_doubtful_reading_of_texts_is_reported(read, name, content, texts, notice):
    with pytest.warns(TinyctWarning, match=notice):
        assert read(read_texts, name, content) == texts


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
    with pytest.warns(TinyctWarning, match="reading column 1"):
        assert {len(example) for example in read(read_examples, "a.csv", classes)} == {1}


def test_graded_pairs_are_positives_only_on_request(read):
    for content in STS, table(SCORED), STS.replace("score", "gold_label"):
        with pytest.raises(TinyctError, match=r"column 3 .* may grade these pairs.*--column"):
            read(read_examples, "a.csv", content)
        assert read(read_examples, "a.csv", content, column=["1", "2"]) == PAIRS
    with pytest.warns(TinyctWarning, match="column 3 'negative' is not used"):
        assert read(read_examples, "a.csv", "anchor,positive,negative\na,b,c\n") == [("a", "b")]


@pytest.mark.parametrize(
    "rows",
    [
        [('"Quoted whole."', "b")] + [("a", "b")] * 300 + [('He said "no"', "b")],
        [('"It opens', "b"), ("a", "b"), ('and closes"', "b")],
        [('"It opens', 'and closes"')],
        [('"Never closed', "b"), ("a", "b")],
        [('"Go," he said', "b")],
    ],
)
def test_stray_quotes_in_tsv_are_text(read, rows):
    content = "".join("\t".join(row) + "\n" for row in [("anchor", "positive"), *rows])
    assert read(read_examples, "a.tsv", content) == read(read_examples, "-", content) == rows


cells = st.text('ab é"\t\n,;|\\\u2028', min_size=1).map(str.strip).filter(bool)


@given(st.lists(st.tuples(cells, cells), min_size=1), st.sampled_from(",;\t"), st.booleans())
def test_what_a_spreadsheet_writes_is_read_back(tmp_path, rows, delimiter, quote_all):
    path = tmp_path / "a.csv"
    dialect = {"delimiter": delimiter, "quoting": csv.QUOTE_ALL if quote_all else csv.QUOTE_MINIMAL}
    path.write_bytes(table([("id", "anchor", "positive"), *((7, *row) for row in rows)], **dialect).encode())
    assert (
        list(
            read_examples(Source(path, delimiter="tab", format="csv") if "\t" in delimiter else Source(path))
        )
        == rows
    )


pieces = st.sampled_from([*'\n\n\n\t,;" \r\0{}[]:1é', "text", "id", "score", "a b c.", '{"text":', "\ufeff"])


@given(
    st.lists(pieces), st.sampled_from(["a.txt", "a.csv", "a.tsv", "a.jsonl", "a"]), st.none() | st.booleans()
)
def test_any_file_is_read_or_refused_in_one_line(read, content, name, header):
    for function in read_texts, read_examples, read_scored_pairs, CLASSIFY, SUPERVISED:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TinyctWarning)
            try:
                assert len(read(function, name, "".join(content), header=header)) <= len(content)
            except TinyctError as error:
                assert name in str(error) and len(str(error).splitlines()) == 1


@pytest.mark.parametrize(
    "name, content, flags, message",
    [
        ("a.csv", STS, {}, r"columns are 1 'sentence1', 2 'sentence2', 3 'score': .* --column"),
        ("a.csv", "anchor,positive\na,b\n", {}, "cannot tell where to find one column of text"),
        ("a.csv", "label\n1\n", {}, "cannot tell where to find one column of text"),
        ("a.csv", STS, {"column": ["nope"]}, "there is no column 'nope'"),
        ("a.csv", STS, {"column": ["0"]}, "there is no column '0'"),
        ("a.csv", STS, {"column": ["1", "2"]}, "--column is given 2 times"),
        ("a.csv", "text,text\na,b\n", {"column": ["text"]}, "more than one column 'text'"),
        ("a.csv", "Frage\nWie geht es?\n", {}, "line 1: is 'Frage' a header or data. Pass --header or"),
        ("a.csv", "apple\npear\ntext\n", {}, "line 3: is 'text' a header or data"),
        ("a.csv", "text,label\na,1\nb, c,1\n", {}, "line 3: 3 cells, but line 1 has 2"),
        ("a.csv", ",text\n0,a\n1,b, c\n", {}, "line 3: 3 cells, but line 1 has 2"),
        ("a.csv", "text,label\n" + "a,1\n" * 200 + "b\n", {}, "line 202: 1 cell, but line 1 has 2"),
        ("a.csv", "It rains.\nWell, yes.\nIt snows.\n", {}, "line 2: 2 cells.*--format txt"),
        ("a.csv", 'text,label\n"a\nb",1\n"c,1\nd,2\n', {}, "line 4: badly quoted"),
        ("a.csv", "a," * 20_000, {"delimiter": ","}, "line 1: over 10,000 columns"),
        ("-", "a b\t1\nc d\t2\n", {}, "--format tsv for a table, or --format txt"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', {}, "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"id": 1}\n', {}, "line 2: there is no value for column 1 'text'"),
        ("a.jsonl", '{"text": ["a"]}\n', {}, "line 1: column 1 'text' holds a list"),
        ("a.jsonl", '{"text": "a"}\n["b"]\n', {}, "line 2: a list of 1, but the first record is"),
        ("a.jsonl", "[" * 100_000, {}, "nested more than 100 deep"),
        ("a.json", '{\n"text": ["a"]}', {}, "a .json file is one array of records"),
        ("a.txt.gz", compress(b"a b\n" * 9000)[:-9], {}, "gzip data is truncated or damaged"),
        ("a.txt.gz", compress(b"a b\n")[:-8] + bytes(8), {}, "gzip data is truncated or damaged"),
        ("a.csv", b"PK\x03\x04" + bytes(range(256)), {}, "a binary file"),
        ("a.txt", "a b c\n".encode("utf-16-le"), {}, "--encoding utf-16-le"),
        ("a.txt", "a b c\n".encode("utf-16")[:-1], {}, "not valid utf-16"),
        ("a.txt", b"a\n\x81\n", {}, "line 2: neither UTF-8 nor Windows-1252: pass --encoding"),
        ("a.txt", b"caf\xe9\n", {"encoding": "utf-8"}, "not valid utf-8"),
        ("a.txt", "a", {"encoding": "zip"}, "not a known text encoding"),
        ("a.txt", "a", {"delimiter": "::"}, "--delimiter takes one character"),
        ("a.txt", "a", {"format": "doc"}, "--format takes one of"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_a_mistake_is_named(read, name, content, flags, message):
    with pytest.raises(TinyctError, match=message) as caught:
        read(read_texts, name, content, **flags)
    assert ("standard input" if name == "-" else name) in str(caught.value)


@pytest.mark.parametrize("score", ["NaN", "inf", "n/a", "1_0"])
def test_a_bad_score_names_its_line(read, score):
    with pytest.raises(TinyctError, match=r"a\.csv, line 3: the score"):
        read(read_scored_pairs, "a.csv", STS.replace("3.25", score))


def test_nothing_to_read(read, tmp_path):
    for function in read_examples, read_scored_pairs:
        with pytest.raises(TinyctError, match="there are no rows"):
            read(function, "a.csv", "")
    with pytest.raises(TinyctError, match="holds one text a line"):
        read(read_scored_pairs, "a.txt", "Well, yes.\nNo.\n")
    for path in tmp_path, tmp_path / "absent.txt":
        with pytest.raises(TinyctError, match="cannot be read"):
            list(read_texts(Source(path)))


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="no named pipes")
def test_a_pipe_is_read_as_it_fills(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    may_finish = threading.Event()

    def write():
        with open(path, "w") as pipe:
            print("id,text" + "\n1,a b" * 30_000, file=pipe, flush=True)
            if may_finish.wait(60):
                print("2,last", file=pipe)

    threading.Thread(target=write, daemon=True).start()
    texts = read_texts(Source(path))
    assert next(texts) == "a b"
    may_finish.set()
    assert list(texts) == ["a b"] * 29_999 + ["last"]


@pytest.mark.parametrize(
    "name, form",
    [
        ("a.txt", "%s"),
        ("a.csv", 'id,text\n1,"%s"'),
        ("a.tsv", 'id\ttext\n1\t"%s"'),
        ("a.jsonl", '{"text":"%s"}'),
    ],
)
def test_a_huge_cell_is_read_whole_and_the_csv_limit_is_left_alone(read, name, form):
    text, limit = "word, " * 500_000 + "end", csv.field_size_limit()

    def watched(source):
        return [(found == text, csv.field_size_limit()) for found in read_texts(source)]

    assert read(watched, name, form % text) == [(True, limit)]


@pytest.mark.parametrize("name, row", [("a.txt", "%s\n"), ("a.csv", '1,"%s"\n'), ("a.tsv", '1\t"%s"\n')])
def test_memory_is_flat(tmp_path, name, row):
    (tmp_path / name).write_text(row % ("word " * 400) * 8000)  # 16 MB
    tracemalloc.start()
    try:
        assert sum(1 for _ in read_texts(Source(tmp_path / name))) == 8000
        assert tracemalloc.get_traced_memory()[1] < 5_000_000
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", "stsb-en stsb-zh sick sts12 sts13 sts14 sts15 sts16 agnews mrpc".split())  # noqa: SIM905
def test_public_data_sets_read_as_splitting_on_tabs_gives(data, name):
    paths = list((data / name).glob("*.tsv.gz"))
    assert paths
    for path in paths:
        rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().split("\n")[1:-1]]
        if name == "agnews":
            assert list(read_texts(Source(path))) == [row[1] for row in rows]
        else:
            assert list(read_scored_pairs(Source(path))) == [(row[0], row[1], float(row[2])) for row in rows]


@pytest.mark.parametrize(
    "name, layouts, columns",
    [
        ("snli/test", ["labelled pair"], [0, 1, 2]),
        ("snli/test", ["labelled text", "labelled pair"], [0, 1, 2]),
        ("snli/train-triplets", ["triplet"], [0, 1, 2]),
        ("snli/train-triplets", ["pair", "triplet"], [0, 1, 2]),
        ("sick/dev", ["labelled pair"], [0, 1, 3]),
        ("mrpc/dev", ["labelled text", "labelled pair"], [0, 1, 2]),
        ("sst2/dev", ["labelled text", "labelled pair"], [0, 1]),
        ("trec/test", ["labelled text"], [0, 1]),
        ("agnews/all", ["labelled text", "labelled pair"], [1, 2]),
        ("stackoverflow/all", ["labelled text"], [0, 1]),
    ],
)
def test_public_data_sets_need_no_flags_in_any_layout(data, name, layouts, columns):
    path = data / f"{name}.tsv.gz"
    rows = [line.split("\t") for line in gzip.decompress(path.read_bytes()).decode().split("\n")[1:-1]]
    assert load_examples(path, layouts) == [tuple(row[i] for i in columns) for row in rows]


LABELLED = [(*pair, label) for pair, label in zip(PAIRS, ["yes", "no", "yes"])]
TRIPLETS = [(*pair, "Nothing like it.") for pair in PAIRS]
NLI = table([("premise", "hypothesis", "label"), *LABELLED])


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
        (CLASSIFY, "text,label\na,1\nb,\n", "line 3: the label is missing"),
    ],
)
def test_a_file_of_another_layout_is_told_what_is_needed(read, function, content, message):
    with pytest.raises(TinyctError, match=message):
        read(function, "a.csv", content)


def test_a_label_that_looks_like_a_slip_is_kept_and_reported():
    def labels(*labels):
        return [label for _, label in load_examples([("a", label) for label in labels], ["labelled text"])]

    assert labels("1.00E+00", "１", "007", "1,000") == ["1", "1", "007", "1,000"]
    assert labels("e\u0301", "C", "C++", "C#") == ["é", "C", "C++", "C#"]
    for slips, notice in (["spam", "Spam."], "two classes"), (["0", "1", "l"], "the others are numbers"):
        with pytest.warns(TinyctWarning, match=notice):
            assert labels(*slips) == slips


def test_a_column_that_counts_the_rows_is_no_label(read):
    rows = [(f"Text number {n}.", "") for n in range(9)]
    assert read(read_labelled, "a.csv", table((n, text) for n, (text, _) in enumerate(rows))) == rows


def test_a_list_has_one_layout_too():
    layouts = "labelled text", "labelled pair"
    rows = [("a", 1), ["b", 1.0], ("c", True), ("d", "x")]
    assert load_examples(rows, layouts) == [*zip("abcd", ["1", "1", "true", "x"])]
    assert load_examples([("a", "b", 1)], ["scored pair"]) == [("a", "b", 1.0)]
    for row in ("a", "b", 1), ("a", None), ("a", float("nan")), "a":
        with pytest.raises(TinyctError, match="example 1 should be a text and a label, like those before"):
            load_examples([("a", 1), row], layouts)
