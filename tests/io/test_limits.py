"""The reader's time and memory, and its refusals under a cap on memory."""

import csv
import os
import subprocess
import sys
import threading
import tracemalloc
import zipfile

import pytest
from small_tables import (
    compress,
)

from tinyct.errors import TinyctError, TinyctWarning
from tinyct.io.reader import Source, read_texts

pytestmark = pytest.mark.filterwarnings("error")  # so every warning is one that a test expects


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


@pytest.mark.parametrize("name", ["a.txt", "a.csv", "a.tsv", "a.jsonl"])
@pytest.mark.parametrize("blank", ["\n", "\r\n", " \t\n"])
def test_a_run_of_blank_lines_is_counted(read, name, blank):
    content = '"a b."\n' + blank * 10_000 + '"c d."\n'
    with pytest.warns(TinyctWarning, match="skipped 10,000 blank lines, the first at line 2"):
        assert len(read(read_texts, name, content)) == 2


def test_lines_keep_their_numbers_after_blank_ones(read):
    with pytest.raises(TinyctError, match="line 10005: 3 cells"):
        read(read_texts, "a.csv", 'id,text\n1,"a\n\n\nb"' + "\n" * 10_000 + "2,c,d\n")


CAPPED = """
import resource, sys
from tinyct import TinyctError
from tinyct.io.reader import Source, read_texts

with open("/proc/self/statm") as file:
    cap = int(file.read().split()[5]) * resource.getpagesize() + int(sys.argv[2]) * 2**20
resource.setrlimit(resource.RLIMIT_DATA, (cap, cap))
try:
    print([len(text) for text in read_texts(Source(sys.argv[1]))])
except TinyctError as error:
    print(error)
"""
on_linux = pytest.mark.skipif(sys.platform != "linux", reason="caps memory as Linux does")


def read_capped(path, megabytes):
    """What reading prints, in a process that may take this much more memory than it starts with."""
    done = subprocess.run(
        [sys.executable, "-c", CAPPED, path, str(megabytes)], capture_output=True, text=True, timeout=120
    )
    assert done.returncode == 0, done.stderr[-500:]
    return done.stdout


def write_repeats(path, start, piece, megabytes, end=""):
    """Gzip members can be joined, so a huge file is quick to make."""
    megabyte = compress((piece * (1_000_000 // len(piece))).encode())
    path.write_bytes(compress(start.encode()) + megabyte * megabytes + compress(end.encode()))
    return path


@on_linux
@pytest.mark.parametrize(
    "name, start, piece, megabytes, message",
    [
        ("a.txt.gz", "one\n", "a", 4000, "line 2: a line has over 150,000,000 characters"),
        ("a.jsonl.gz", '{"text": "', "a", 4000, "line 1: a line has over 150,000,000 characters"),
        ("a.json.gz", "[\n", '"' + "a" * 996 + '",\n', 4000, "a JSON array has over 150,000,000 characters"),
        ("a.csv.gz", 'id,text\n1,"', "a" * 999 + "\n", 4000, "field larger than field limit (100000000)"),
        ("a.csv.gz", 'id,text\n1,"', "a\n", 4000, "a row has over 1,000,000 lines"),
        ("a.tsv.gz", "id\ttext\n1\t", "a", 101, "line 2: a cell has over 100,000,000 characters"),
        ("a.csv.gz", "id,text\n", "ab,", 140, "line 2: badly quoted (over 10,000 columns)"),
        ("a.csv.gz", "id,text\n", '"ab",', 140, "over 10,000 columns"),
        ("a.json.gz", "[", "{},", 100, "more values than fit in memory"),
        ("a.jsonl.gz", "", "[", 50, "nested too deeply"),
        ("a.json.gz", "[", '{"a":', 50, "nested too deeply"),
    ],
    ids=lambda value: str(value)[:20],
)
def test_what_is_over_a_limit_is_refused_in_little_memory(tmp_path, name, start, piece, megabytes, message):
    assert message in read_capped(write_repeats(tmp_path / name, start, piece, megabytes), 1000)


@on_linux
@pytest.mark.parametrize("name, start, end", [("a.txt.gz", "", ""), ("a.csv.gz", 'id,text\n1,"', '"')])
def test_a_line_of_50_megabytes_is_read(tmp_path, name, start, end):
    assert read_capped(write_repeats(tmp_path / name, start, "abc,d", 50, end), 1000) == "[50000000]\n"


@on_linux
def test_a_workbook_that_unpacks_to_too_much_is_refused_unopened(tmp_path):
    pytest.importorskip("openpyxl")
    with (
        zipfile.ZipFile(tmp_path / "a.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("xl/sharedStrings.xml", "w") as part,
    ):
        for _ in range(501):
            part.write(bytes(1_000_000))
    assert "it unpacks to over 500,000,000 bytes" in read_capped(tmp_path / "a.xlsx", 200)
    gzipped = write_repeats(tmp_path / "a.xlsx.gz", "PK", "a", 4000)
    assert "over 500,000,000 bytes from a pipe or gzip" in read_capped(gzipped, 200)


@on_linux
def test_a_huge_parquet_cell_is_refused_unopened(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    huge = arrow.table({"text": ["a" * 101_000_000]})
    pytest.importorskip("pyarrow.parquet").write_table(huge, tmp_path / "a.parquet")
    assert "a cell has over 100,000,000 bytes" in read_capped(tmp_path / "a.parquet", 300)


@on_linux
def test_a_parquet_file_that_repeats_a_huge_cell_streams(tmp_path):
    arrow = pytest.importorskip("pyarrow")
    repeated = arrow.DictionaryArray.from_arrays([0] * 64, ["a" * 50_000_000])
    parquet = pytest.importorskip("pyarrow.parquet")
    options = {"compression": "zstd", "store_schema": False, "dictionary_pagesize_limit": 1 << 30}
    parquet.write_table(arrow.table({"text": repeated}), tmp_path / "a.parquet", **options)
    assert (tmp_path / "a.parquet").stat().st_size < 20_000
    assert read_capped(tmp_path / "a.parquet", 1500) == f"{[50_000_000] * 64}\n"
