import datetime

import pytest

from tinyct import TinyctError, TinyctWarning
from tinyct.data.search_documents import read_documents_with_metadata
from tinyct.io.tables.source import Source

pytestmark = pytest.mark.filterwarnings("error::tinyct.TinyctWarning")


def read(folder, name, contents, id_column=None, **flags):
    (folder / name).write_text(contents, encoding="utf-8")
    return read_documents_with_metadata(Source(folder / name, **flags), id_column)


def test_the_cells_of_a_grid_stay_text_and_empty_ones_are_left_out(tmp_path):
    found = read(tmp_path, "a.csv", "ID,text,zip,zip,\nx,a dog, 007 ,1,\ny,,,,late\n")
    assert found == (["a dog", ""], ["x", "y"], [{"zip": "007", "column4": "1"}, {"column5": "late"}])


def test_lines_of_text_have_no_metadata(tmp_path):
    assert read(tmp_path, "a.txt", "a dog\na cat\n") == (["a dog", "a cat"], None, [{}, {}])


def test_records_keep_their_types_and_a_key_that_comes_late(tmp_path):
    lines = [f'{{"_id": {n}, "title": "On", "text": "dogs", "size": NaN, "seen": false}}' for n in range(100)]
    lines.append('{"_id": "last", "text": "cats", "metadata": {"tags": ["pet", 0]}}')
    texts, ids, metadata = read(tmp_path, "a.jsonl", "\n".join(lines))
    assert texts[-2:] == ["On dogs", "cats"] and ids[-2:] == [99, "last"]
    assert metadata[-2:] == [{"title": "On", "seen": False}, {"metadata": {"tags": ["pet", 0]}}]


def test_parquet_gives_dates_as_text_and_leaves_out_binary_cells(tmp_path):
    arrow, parquet = map(pytest.importorskip, ["pyarrow", "pyarrow.parquet"])
    columns = {"text": ["a dog"], "on": [datetime.date(1999, 1, 2)], "image": [b"\xff"], "size": [0.5]}
    parquet.write_table(arrow.table(columns), tmp_path / "a.parquet")
    assert read_documents_with_metadata(Source(tmp_path / "a.parquet")).metadata == [
        {"on": "1999-01-02", "size": 0.5}
    ]


@pytest.mark.parametrize("second, cause", [("x", "'x' is also that of line 2"), ("", "is missing")])
def test_bad_ids_are_an_error_if_asked_for_and_otherwise_metadata(tmp_path, second, cause):
    contents = f"id,text\nx,a dog\n{second},a cat\n"
    with pytest.raises(TinyctError, match=f"line 3: the id {cause}"):
        read(tmp_path, "a.csv", contents, "id")
    with pytest.warns(TinyctWarning, match=f"line 3: the id {cause}, so the column 'id' is kept as metadata"):
        _, ids, metadata = read(tmp_path, "a.csv", contents)
    assert ids is None and metadata[0] == {"id": "x"}


def test_a_flag_names_the_column_of_ids(tmp_path):
    contents = "id,url,text\n1,a.html,a dog\n"
    assert read(tmp_path, "a.csv", contents, "URL") == (["a dog"], ["a.html"], [{"id": "1"}])
    assert read(tmp_path, "a.csv", contents, "3").ids == ["a dog"]
    with pytest.raises(TinyctError, match="no column 'key'.* with --id-column"):
        read(tmp_path, "a.csv", contents, "key")
