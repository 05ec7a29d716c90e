"""Properties of the reader, on generated files."""

import csv
import json
import warnings

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from small_tables import (
    CLASSIFY,
    STS_HEADER,
    SUPERVISED,
    compress,
    json_lines,
    read_scored_pairs,
    reader,
    table,
)

from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import read_examples, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects

pieces = st.sampled_from([*'\n\n\n\t,;" \r\0{}[]:1é', "text", "id", "score", "a b c.", '{"text":', "\ufeff"])


@given(
    st.lists(pieces),
    st.sampled_from(["a.txt", "a.csv", "a.tsv", "a.jsonl", "a.json", "a"]),
    st.none() | st.booleans(),
)
def test_any_file_is_read_or_refused_in_one_line(read, content, name, header):
    for function in read_texts, read_examples, read_scored_pairs, CLASSIFY, SUPERVISED:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TinyctWarning)
            try:
                assert len(read(function, name, "".join(content), header=header)) <= len(content)
            except TinyctError as error:
                assert name in str(error) and len(str(error).splitlines()) == 1


# The reader removes the white space around a cell, and gives every line end as LF.
letters = st.sampled_from("ab é'\"\t\n,;|\\\u2028[{1") | st.characters(
    codec="utf-8", min_codepoint=0xA0, exclude_characters="\ufeff"
)
cells = st.text(letters, min_size=1).map(str.strip).filter(bool)
scored_rows = st.lists(st.tuples(cells, cells, st.floats(-5, 5)), min_size=1)


@st.composite
def as_csv(draw, rows):
    """A file's name, its text, and the flags that it needs."""
    order = draw(st.permutations(range(3)))
    delimiter = draw(st.sampled_from(",;|\t"))
    text = table(
        [[row[i] for i in order] for row in [STS_HEADER, *rows]],
        delimiter=delimiter,
        quoting=draw(st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL, csv.QUOTE_NONNUMERIC])),
    )
    # In TSV, a quoted tab or line end can look just like stray quotes.
    if delimiter == "\t" and any("\t" in a + b for a, b, _ in rows):
        return "a.tsv", text, {"quotes": True}
    return "a.tsv" if delimiter == "\t" else "a.csv", text, {}


@st.composite
def as_json(draw, rows):
    records = [dict(zip(STS_HEADER, row)) for row in rows]
    style = {"ensure_ascii": draw(st.booleans()), "sort_keys": draw(st.booleans())}
    if draw(st.booleans()):
        return "a.jsonl", "".join(json.dumps(record, **style) + "\n" for record in records), {}
    return "a.json", json.dumps(records, indent=draw(st.sampled_from([None, 0, 2, "\t"])), **style), {}


@settings(max_examples=10 * settings.default.max_examples)
@given(scored_rows, st.data())
def test_a_table_written_by_csv_or_json_reads_back_as_its_rows(read, rows, data):
    name, text, flags = data.draw(as_csv(rows) | as_json(rows))
    text = text.replace("\n", data.draw(st.sampled_from(["\n", "\r\n", "\r"])))
    content = text.encode(data.draw(st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "utf-32"])))
    if data.draw(st.booleans()):
        name += ".gz"
        content = compress(content)
    assert read(read_scored_pairs, name, content, column=STS_HEADER, **flags) == rows
    assert read(read_scored_pairs, name, content, **flags) == rows


@given(st.lists(st.tuples(cells, st.lists(cells, min_size=1), st.lists(cells)), min_size=1))
def test_lists_of_positives_and_negatives_read_back(read, rows):
    content = json_lines({"query": query, "pos": pos, "neg": neg} for query, pos, neg in rows)
    found = read(reader("candidates"), "a.jsonl", content, column=["query", "pos", "neg"])
    assert found == [(query, tuple(pos), tuple(neg)) for query, pos, neg in rows]
