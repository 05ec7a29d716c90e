"""Text files as people save them: encodings, delimiters, quotes, titles and headers."""

import csv
import json

import pytest
from small_tables import (
    CLASSIFY,
    SCORED,
    STS,
    STS_HEADER,
    SUPERVISED,
    compress,
    read_scored_pairs,
    table,
)

from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import Source, read_examples, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects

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
        ("Survey of May\n" + STS, "skipped 1 row above the table, the first at line 1"),
        ("Survey of May,,\nBy,Ann,Lee\n" + STS, "skipped 2 rows above the table"),
        ("sep=,\n" + STS, "skipped 1 row above the table"),
        (STS.replace("Dogs", "\n  \nDogs") + ",,\n", "skipped 3 blank lines, the first at line 4"),
        (STS + "Total,,7.75\n", "skipped 1 row with an empty text, the first at line 5"),
    ],
)
def test_whatever_is_skipped_is_reported_once(read, content, notice):
    with pytest.warns(TinyctWarning, match=notice) as caught:
        assert read(read_scored_pairs, "a.csv", content) == SCORED
    assert len(caught) == 1


@pytest.mark.parametrize("title", ["My notes\n\n", 'My notes\n""\n', "My notes,\n,\n"])
def test_a_title_set_off_by_a_blank_row_above_one_column(read, title):
    with pytest.warns(TinyctWarning) as caught:
        assert read(read_texts, "a.csv", title + "Text\nDogs bark\n") == ["Dogs bark"]
    assert any("above the table, the first at line 1" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    "name, content, flags, texts",
    [
        ("a.txt", 'text\na, "b\tc\u2028d\x0ce\x85f\n"g"\n', {}, ["text", 'a, "b\tc\u2028d\x0ce\x85f', '"g"']),
        ("a.txt", "a\tb\nc\td\n", {"format": "txt"}, ["a\tb", "c\td"]),
        ("a.txt", "text\tlabel\na\t1\n", {}, ["a"]),
        ("a.txt", "a b c\n".encode("utf-16-le"), {}, ["a b c"]),
        ("a.txt", "café\n".encode("cp1252"), {"encoding": "cp1252"}, ["café"]),
        ("a.csv", "text\n小狗在叫\n".encode("gbk"), {"encoding": "gbk"}, ["小狗在叫"]),
        ("a.csv", ",Frage\n0,Wer?\n1,Wo?\n", {}, ["Wer?", "Wo?"]),
        ("a.csv", "review,sentiment\ngood,positive\n", {}, ["good"]),
        (
            "a.csv",
            "why,question\nhow so,question\nand then,order\n",
            {"column": 1},
            ["why", "how so", "and then"],
        ),
        ("a.csv", 'id,text\n1,5" nail\n2,"a\n', {"quotes": False}, ['5" nail', '"a']),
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
        ("a.jsonl", '"a\\ud83d \\ud83d\\ude00"\n', ["a\ufffd 😀"], "half of a surrogate pair"),
        ("a.txt", "", [], "holds no rows"),
        ("a.csv", "id,text\n", [], "holds no rows"),
    ],
)
def test_a_doubtful_reading_of_texts_is_reported(read, name, content, texts, notice):
    with pytest.warns(TinyctWarning, match=notice):
        assert read(read_texts, name, content) == texts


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
        ("a.csv", "apple\npear\ntext\n", {}, "line 3: is 'text' a header, or data like the rows above"),
        ("a.csv", "text,label\na,1\nb, c,1\n", {}, "line 3: 3 cells, but line 1 has 2"),
        ("a.csv", ",text\n0,a\n1,b, c\n", {}, "line 3: 3 cells, but line 1 has 2"),
        ("a.csv", "text,label\n" + "a,1\n" * 200 + "b\n", {}, "line 202: 1 cell, but line 1 has 2"),
        ("a.csv", "It rains.\nWell, yes.\nIt snows.\n", {}, "line 2: 2 cells.*--format txt"),
        ("a.csv", 'text,label\n"a\nb",1\n"c,1\nd,2\n', {}, "line 4: badly quoted"),
        ("a.csv", "a," * 20_000, {"delimiter": ","}, "line 1: .*over 10,000 columns"),
        ("-", "a b\t1\nc d\t2\n", {}, "--format tsv for a table, or --format txt"),
        ("a.jsonl", '{"text": "a"}\n{"text": \n', {}, "line 2: not valid JSON"),
        ("a.jsonl", '{"text": "a"}\n{"id": 1}\n', {}, "line 2: there is no value for column 1 'text'"),
        ("a.jsonl", '{"text": ["a"]}\n', {}, "line 1: column 1 'text' holds a list"),
        ("a.jsonl", '{"text": "a"}\n["b"]\n', {}, "line 2: a list, but the first row is"),
        ("a.jsonl", "[" * 100_000, {}, "nested too deeply"),
        ("a.json", '{"train": [{"text": "a"}], "test": []}', {}, "one object with the keys 'train', 'test'"),
        ("a.json", '{\n"train": ["a"],\n"test": []\n}', {}, "one object with the keys 'train', 'test'"),
        ("a.csv", "Why not?,question\nGo away.,order\n", {}, "Pass --header or --no-header"),
        ("a.tsv", "1;It rains.\n2;It snows.\n", {}, "pass --delimiter ';', or --delimiter tab"),
        ("a.txt", "a\tb\nc\td\n", {}, "--format tsv for a table, or --format txt"),
        ("a.csv", "text\n小狗在叫\n".encode("gbk"), {}, "line 2: not valid utf-8: pass --encoding"),
        ("a.txt", "naïve\n".encode() + "café\n".encode("cp1252"), {}, "line 2: not valid utf-8"),
        ("a.txt.gz", compress(b"a b\n" * 9000)[:-9], {}, "gzip data is truncated or damaged"),
        ("a.txt.gz", compress(b"a b\n")[:-8] + bytes(8), {}, "gzip data is truncated or damaged"),
        ("a.csv", b"PK\x03\x04" + bytes(range(256)), {}, "--format, if it is Parquet or a workbook"),
        ("a.txt", "a b c\n".encode("utf-16")[:-1], {}, "not valid utf-16"),
        ("a.txt", b"a\n\x81\n", {}, "line 2: not valid utf-8: pass --encoding"),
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


def test_nothing_to_read(read, tmp_path):
    for function in read_examples, read_scored_pairs:
        with pytest.raises(TinyctError, match="there are no rows"):
            read(function, "a.csv", "")
    with pytest.raises(TinyctError, match="--format txt if each line is one text"):
        read(read_scored_pairs, "a.txt", "Well, yes.\nNo.\n")
    for path in tmp_path, tmp_path / "absent.txt":
        with pytest.raises(TinyctError, match="cannot be read"):
            list(read_texts(Source(path)))


@pytest.mark.parametrize("second", [STS, "\ufeff" + STS, STS.replace("sentence", "Sentence "), STS * 60])
def test_joined_files_have_their_later_headers_skipped(read, second):
    repeats = second.count("score")
    with pytest.warns(TinyctWarning, match=f"skipped {repeats} repeats? of the header, the first at line 5"):
        assert read(read_scored_pairs, "a.csv", STS + second) == SCORED * (1 + repeats)


def test_joined_files_must_order_their_columns_alike(read):
    with pytest.raises(TinyctError, match="line 3: the header again, but with its columns in another order"):
        read(CLASSIFY, "a.csv", "text,label\na b,x\nlabel,text\ny,c d\n")


def test_a_first_row_that_opens_like_a_header_is_kept_or_refused(read):
    below = "Is it open?\tIt opens at noon.\nWho is there?\tOnly the cat.\n"
    rows = [tuple(line.split("\t")) for line in below.splitlines()]
    assert read(SUPERVISED, "a.tsv", "Answer?\tNot yet.\n" + below) == [("Answer?", "Not yet."), *rows]
    with pytest.raises(TinyctError, match="line 1: .* a header or data.*--no-header"):
        read(SUPERVISED, "a.tsv", "Question\tnot yet asked\n" + below)


@pytest.mark.parametrize("place", range(1, 5))
def test_a_row_with_a_number_is_no_header_whatever_its_words(read, place):
    rows = [("car", "automobile", 9.1), ("coast", "shore", 8.8), ("gem", "jewel", 9.0), ("boy", "lad", 8.5)]
    rows.insert(place, ("question", "answer", 7.0))
    assert read(read_scored_pairs, "a.tsv", table(rows, delimiter="\t")) == rows


def test_quotes_that_join_the_lines_of_one_column_are_refused(read):
    lines = ['"Stop, she said', "It rains.", "It snows.", "It hails.", 'a 12"']
    with pytest.raises(TinyctError, match="quotes join several lines .*--quotes or --no-quotes"):
        read(read_texts, "a.tsv", "\n".join(lines))
    assert read(read_texts, "a.tsv", "\n".join(lines), quotes=True) == ["\n".join(lines)[1:-1]]
    assert read(read_texts, "a.tsv", "\n".join(lines), quotes=False, header=False) == lines


@pytest.mark.parametrize("name", ["sts-test.csv", "a.tsv"])
@pytest.mark.parametrize("wide", [[0], [1], [0, 2], [150]])
def test_numbered_columns_of_a_headerless_tsv_allow_extra_cells(read, name, wide):
    rows = SCORED * 60
    lines = [f"news\tfile\t2012\t{n:04}\t{score}\t{a}\t{b}" for n, (a, b, score) in enumerate(rows)]
    for n in wide:
        lines[n] += "\tfrom here\tand there"
    assert read(read_scored_pairs, name, "\n".join(lines), column=[6, 7, 5]) == rows
    with pytest.raises(TinyctError, match="line 181: 2 cells, but line 1 has"):
        read(read_scored_pairs, name, "\n".join([*lines, "a\tb"]), column=[6, 7, 5])
