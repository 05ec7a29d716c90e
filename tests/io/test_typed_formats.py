"""JSON arrays, Parquet and workbooks."""

import datetime
import io
import json
import sys
import uuid
import warnings
import zipfile

import numpy as np
import pytest
from small_tables import (
    CLASSIFY,
    SCORED,
    STS,
    STS_HEADER,
    TEXTS,
    compress,
    json_lines,
    read_candidates,
    read_scored_pairs,
)

from tinyct.data.tagging import read_tagged
from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import Source, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects

RECORDS = [dict(zip(STS_HEADER, row)) for row in SCORED]
SHEET = [STS_HEADER, *SCORED]


def parquet(columns):
    arrow = pytest.importorskip("pyarrow")
    file = io.BytesIO()
    pytest.importorskip("pyarrow.parquet").write_table(arrow.table(columns), file, row_group_size=2)
    return file.getvalue()


def workbook(merged=(), **sheets):
    book = pytest.importorskip("openpyxl").Workbook()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
        for cells in merged:
            sheet.merge_cells(cells)
    file = io.BytesIO()
    book.save(file)
    return file.getvalue()


def saved(format):
    if format == "parquet":
        return parquet(dict(zip(STS_HEADER, map(list, zip(*SCORED)))))
    return workbook(Data=SHEET) if format == "xlsx" else json.dumps(RECORDS, indent=2).encode()


@pytest.mark.parametrize("format", ["json", "parquet", "xlsx"])
def test_plain_gzipped_or_piped(read, format):
    assert read(read_scored_pairs, f"a.{format}", saved(format)) == SCORED
    assert read(read_scored_pairs, f"A.{format.upper()}.gz", compress(saved(format))) == SCORED
    assert read(read_scored_pairs, "-", saved(format), format=format) == SCORED


@pytest.mark.parametrize("format", ["json", "parquet", "xlsx"])
def test_a_damaged_file_is_read_or_refused_in_one_line(read, format):
    whole = saved(format)
    with pytest.raises(TinyctError, match="not valid JSON|damaged"):
        read(read_scored_pairs, f"a.{format}", whole[: len(whole) // 2])
    for at in range(0, len(whole), len(whole) // 40):
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", TinyctWarning)
            try:
                assert (
                    len(read(read_scored_pairs, f"a.{format}", whole[:at] + b"####" + whole[at + 4 :])) <= 3
                )
            except TinyctError as error:
                assert f"a.{format}" in str(error) and len(str(error).splitlines()) == 1


@pytest.mark.parametrize("format, module", [("parquet", "pyarrow"), ("xlsx", "openpyxl")])
def test_a_missing_extra_is_named(read, monkeypatch, format, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(TinyctError, match=rf"needs {module}: pip install {module}$"):
        read(read_texts, f"a.{format}", b"")


@pytest.mark.parametrize("name", ["a.json", "a.jsonl", "-"])
@pytest.mark.parametrize("content", [json.dumps(RECORDS), json.dumps(RECORDS, indent=1), json_lines(RECORDS)])
def test_either_kind_of_json_under_any_name(read, name, content):
    assert read(read_scored_pairs, name, content) == SCORED


def test_a_json_array_of_texts_or_of_lists(read):
    assert read(read_texts, "a.json", json.dumps(TEXTS)) == TEXTS
    for content in json.dumps(SCORED), json_lines(SCORED):
        assert read(read_scored_pairs, "a.json", content) == SCORED
    with pytest.raises(TinyctError, match="a.json, row 2: a row is a text, a list of cells or an object"):
        read(read_texts, "a.json", '[{"text": "a"}, 7]')


def test_typed_cells_read_as_text(read):
    cells = [7, 2.5, True, None, datetime.date(2024, 2, 1), datetime.datetime(2024, 2, 1, 9, 30)]
    texts = ["7", "2.5", "true", "", "2024-02-01", "2024-02-01 09:30:00"]
    rows = [("id", "text"), *enumerate(cells)]
    assert read(read_texts, "a.xlsx", workbook(Data=rows), column="text") == texts
    for cell, text in [*zip(cells[:5], texts), (b"caf\xc3\xa9", "café"), (float("nan"), "")]:
        assert read(read_texts, "a.parquet", parquet({"text": [cell]}), column="text") == [text]


def test_parquet_holds_lists_and_columns_that_are_no_text(read):
    times = np.array([1, 2], "datetime64[ns]")
    content = parquet(
        {
            "query": ["q", "r"],
            "pos": [["a"], ["b"]],
            "neg": [["c", "d"], None],
            "time": times,
            "image": [b"\xff", b"\xfe"],
        }
    )
    assert read(read_candidates, "a.parquet", content) == [("q", ("a",), ("c", "d")), ("r", ("b",), ())]
    with pytest.raises(TinyctError, match="row 1: column 5 'image' holds a list or an object"):
        read(read_texts, "a.parquet", content, column="image")


def test_a_workbook_may_have_a_title_and_margins(read):
    rows = [["Survey of May"], [], *([None, *row] for row in SHEET)]
    with pytest.warns(TinyctWarning) as caught:
        assert read(read_scored_pairs, "a.xlsx", workbook(Data=rows)) == SCORED
    assert "skipped 1 row above the table" in str(caught[-1].message)


def test_a_choice_of_sheets_is_refused_until_the_flag_settles_it(read):
    content = workbook(Notes=[["Made in May."]], Empty=[], Data=SHEET, More=SHEET[:2])
    with pytest.raises(TinyctError, match="several sheets have rows. The sheets are 'Notes', .*--sheet"):
        read(read_scored_pairs, "a.xlsx", content)
    assert read(read_scored_pairs, "a.xlsx", content, sheet="more") == SCORED[:1]
    assert (
        read(read_scored_pairs, "a.xlsx", workbook(Notes=[["Made in May."]], Empty=[], Data=SHEET)) == SCORED
    )
    with pytest.raises(TinyctError, match="there is no sheet 'x'. The sheets are 'Notes'"):
        read(read_scored_pairs, "a.xlsx", content, sheet="x")
    with pytest.raises(TinyctError, match="--sheet is for a workbook"):
        read(read_scored_pairs, "a.csv", STS, sheet="x")


def test_a_merged_cell_is_in_each_of_its_rows(read):
    rows = [("text", "label"), ("a b", "x"), ("c d",), ("e f",), ("g h", "y")]
    found = read(CLASSIFY, "a.xlsx", workbook(Data=rows, merged=["B2:B4"]))
    assert found == [("a b", "x"), ("c d", "x"), ("e f", "x"), ("g h", "y")]


def test_a_cell_with_an_error_is_empty_and_counted(read):
    content = workbook(Data=[("text", "label"), ("a b", "#REF!"), ("#NAME?", "x"), ("c d", "y")])
    with pytest.warns(TinyctWarning) as caught:
        assert read(CLASSIFY, "a.xlsx", content) == [("c d", "y")]
    assert "2 cells with an error such as #REF!, the first at row 2" in str(caught[0].message)


def test_a_formula_with_no_saved_value_is_refused_where_it_is_used(read):
    content = workbook(Data=[("text", "upper"), ("a b", "=UPPER(A2)")])
    assert read(read_texts, "a.xlsx", content) == ["a b"]
    with pytest.raises(TinyctError, match="row 2: column 2 'upper' is a formula with no saved value: open"):
        read(read_texts, "a.xlsx", content, column="upper")


def test_only_control_characters_are_unescaped_in_a_workbook(read):
    content = workbook(Data=[["text"], ["logo_x1024_dark.png"], ["a_x000D_\nb"]])
    assert read(read_texts, "a.xlsx", content) == ["logo_x1024_dark.png", "a\nb"]


def test_a_strict_workbook_is_refused(read):
    strict = io.BytesIO()
    with zipfile.ZipFile(io.BytesIO(workbook(Data=SHEET))) as usual, zipfile.ZipFile(strict, "w") as archive:
        for name in usual.namelist():
            old = b"http://schemas.openxmlformats.org/officeDocument/2006/relationships"
            new = b"http://purl.oclc.org/ooxml/officeDocument/relationships"
            archive.writestr(name, usual.read(name).replace(old, new))
    with warnings.catch_warnings(), pytest.raises(TinyctError, match="save it as a usual workbook"):
        warnings.filterwarnings("ignore", module="openpyxl")
        read(read_texts, "a.xlsx", strict.getvalue())


def with_features(columns, features):
    table = pytest.importorskip("pyarrow").table(columns)
    file = io.BytesIO()
    described = table.replace_schema_metadata({"huggingface": json.dumps({"info": {"features": features}})})
    pytest.importorskip("pyarrow.parquet").write_table(described, file)
    return file.getvalue()


def test_a_class_label_is_read_by_its_names(read):
    label = {"names": ["bad", "good"], "_type": "ClassLabel"}
    content = with_features({"text": ["a", "b", "c"], "label": [1, -1, 0]}, {"label": label})
    with pytest.warns(TinyctWarning, match="skipped 1 row with no label"):
        assert read(CLASSIFY, "a.parquet", content) == [("a", "good"), ("c", "bad")]
    tags = {"feature": {"names": ["O", "B-PER"], "_type": "ClassLabel"}, "_type": "List"}
    content = with_features({"tokens": [["Anna", "sleeps"]], "ner_tags": [[1, 0]]}, {"ner_tags": tags})
    assert read(read_tagged, "a.parquet", content) == [(("Anna", "sleeps"), ("B-PER", "O"))]


def test_a_folder_of_parquet_shards_is_read_in_order(tmp_path):
    for n in range(12):
        (tmp_path / f"part.{n}.parquet").write_bytes(parquet({"text": [f"Text {n}."]}))
    (tmp_path / "_SUCCESS").touch()
    assert list(read_texts(Source(tmp_path))) == [f"Text {n}." for n in range(12)]
    for split in "train", "test":
        (tmp_path / f"{split}-00000.parquet").write_bytes(parquet({"text": ["a"]}))
    with pytest.raises(TinyctError, match="it holds the splits test and train"):
        list(read_texts(Source(tmp_path)))


def test_a_parquet_column_that_is_not_used_may_hold_anything(read, monkeypatch):
    arrow = pytest.importorskip("pyarrow")
    monkeypatch.setitem(sys.modules, "pandas", None)
    event = arrow.array([{"at": 1}], arrow.struct([("at", arrow.timestamp("ns"))]))
    key = uuid.UUID(int=7)
    keys = arrow.array([key.bytes], arrow.uuid())
    content = parquet({"text": ["a"], "event": event, "key": keys})
    assert read(read_texts, "a.parquet", content) == ["a"]
    assert read(read_texts, "a.parquet", content, column="key") == [str(key)]
