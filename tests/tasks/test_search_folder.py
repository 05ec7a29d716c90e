"""An index that follows a folder; filters that compare; and two programs that change one index."""

import json
import os
import sys
from pathlib import Path
from unittest import mock

import pytest

from helpers import TEXTS, tiny_encoder
from tinyct import Index, TinyctError, TinyctWarning
from tinyct.io.storage import atomic
from tinyct.tasks import embedding

LONG = "\n\n".join([*TEXTS[:6], "# a", TEXTS[7]])


def write(files, folder="notes"):
    for name, content in files.items():
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())


def texts_of(index):
    return {hit.id: hit.text for hit in index.search("dog", 9999)}


@pytest.fixture
def index(cli):
    write({"a.md": TEXTS[0], "sub/long.RST": LONG, "b.txt": TEXTS[1]})
    index = Index(tiny_encoder())
    assert index.add_folder("notes") == (3, 0, 0, 0)
    return index


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_hit_gives_its_path_and_line_however_the_file_was_saved(index, encoding):
    write({"sub/long.RST": LONG.replace("\n", "\r\n").encode(encoding)})
    assert index.add_folder("notes").unchanged == 3
    query = f"# a\n\n{TEXTS[7]}"
    hit = index.search(query)[0]
    assert (hit.metadata, hit.text, hit.passage) == ({"path": "sub/long.RST", "line": 13}, LONG, query)
    assert [hit.metadata["line"] < 13 for hit in index.search(query, where={"line": {"$lt": 13}})] == [
        True
    ] * 3


def test_what_is_hidden_or_outside_or_of_another_kind_is_left_out(index):
    write({".secret.md": "x", ".git/c.md": "x", "c.py": "now", "empty.md": " ", "../outside/d.md": "x"})
    for name, target in (
        ("d.md", "../outside/d.md"),
        ("out", "../outside"),
        ("e.md", ".secret.md"),
        ("loop", "."),
    ):
        os.symlink(target, f"notes/{name}")
    index.save("notes/index")
    assert index.add_folder("notes") == (0, 3, 0, 0)
    index.add_folder("notes", glob=["*.py", "sub/**/*.rst"])
    index.save("saved")
    (loaded := Index.load("saved")).add_folder("notes")  # with the same patterns
    assert texts_of(loaded).keys() == {"c.py", "sub/long.RST"}


def test_an_update_goes_by_content_and_keeps_what_cannot_be_read(index, monkeypatch):
    index.add("a text that is no file", ids="mine", metadata={"path": "mine"})
    before = os.stat("notes/a.md")
    write({"a.md": TEXTS[0].upper(), "b.txt": b"caf\xe9", "zero.txt": b"the dog\0"})
    os.utime("notes/a.md", ns=(before.st_atime_ns, before.st_mtime_ns))
    os.mkfifo("notes/pipe.txt")

    def scan(path, scandir=os.scandir):  # chmod would not stop the root user
        if path.endswith("sub"):
            raise PermissionError(13, "Permission denied", path)
        return scandir(path)

    with monkeypatch.context() as patch, pytest.warns(TinyctWarning) as caught:
        patch.setattr(os, "scandir", scan)
        assert index.add_folder("notes") == (1, 0, 0, 4)
    assert all(
        any(name in str(w.message) for w in caught) for name in ("b.txt", "zero.txt", "pipe.txt", "sub")
    )
    assert len(index) == 4 and texts_of(index)["b.txt"] == TEXTS[1]

    for name in "b.txt", "zero.txt", "pipe.txt":
        os.remove(f"notes/{name}")
    assert index.add_folder("notes").removed == 1
    assert texts_of(index) == {
        "a.md": TEXTS[0].upper(),
        "sub/long.RST": LONG,
        "mine": "a text that is no file",
    }


def test_a_folder_may_move_but_a_second_one_is_refused(index):
    write({"a.md": "other"}, "other")
    with pytest.raises(TinyctError, match="follows the folder"):
        index.add_folder("other")
    os.rename("notes", "moved")
    with pytest.raises(TinyctError, match="notes is not a folder"):
        index.add_folder("notes")
    assert index.add_folder("moved") == (0, 3, 0, 0)


def test_of_2000_files_an_update_encodes_the_one_that_changed(cli):
    write({f"{n % 40}/{n}.md": f"the dog {n}" for n in range(2000)})
    assert cli("index model notes --out saved --update")[0] == 0
    write({"7/7.md": "a cat"})
    with mock.patch.object(embedding, "embed", wraps=embedding.embed) as embed:
        counts = json.loads(cli("index model notes --out saved --update --json")[1])
    assert [text for call in embed.call_args_list for text in call.args[1]] == ["a cat"]
    assert counts == {
        "out": "saved",
        "rows": 2000,
        "encoded": 1,
        "unchanged": 1999,
        "removed": 0,
        "unreadable": 0,
    }
    assert cli("search saved --top 1", "a cat")[1] == "1.0000  2000  7/7.md:1: a cat\n"


def test_the_update_of_a_table_has_the_tables_rows(cli):
    cli("index model texts.txt --out saved --vectors binary")
    Path("texts.txt").write_text("\n".join(["a cat", *TEXTS[3:]]))
    with mock.patch.object(embedding, "embed", wraps=embedding.embed) as embed:
        assert cli("index model texts.txt --out saved --update")[0] == 0
    assert [text for call in embed.call_args_list for text in call.args[1]] == ["a cat"]
    assert cli("search saved dog")[1] == cli("search model --top 10 texts.txt dog")[1]
    assert Index.load("saved").vectors == "binary"


def test_a_save_that_is_cut_at_any_rename_leaves_the_old_index_or_the_new(index, monkeypatch):
    index.save("saved")
    old = texts_of(index)
    write({"a.md": "a cat"})
    index.add_folder("notes")
    outcomes = []
    sync = atomic._sync

    def look(path):  # what a reader would find if the process were killed here
        outcomes.append(texts_of(Index.load("saved")))
        sync(path)

    monkeypatch.setattr(atomic, "_sync", look)
    index.save("saved")
    new = texts_of(index)
    assert (outcomes[0], outcomes[-1]) == (old, new) and all(found in (old, new) for found in outcomes)


def test_a_terminal_gets_the_place_and_a_few_lines(index, cli, monkeypatch):
    index.save("saved")
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    assert (
        cli("search saved --top 1", f"# a\n\n{TEXTS[7]}")[1]
        == f"1.0000  sub/long.RST:13\n        # a {TEXTS[7]}\n"
    )


def test_the_second_of_two_saves_is_refused_and_loses_nothing(index):
    index.save("saved")
    first, second = Index.load("saved"), Index.load("saved")
    first.add("new", ids="new")
    first.save("saved")
    first.remove("a.md")
    first.save("saved")
    second.add("later", ids="later")
    for late in second, index:
        with pytest.raises(TinyctError, match="saved by another program"):
            late.save("./saved/")
    assert texts_of(Index.load("saved")) == texts_of(first)
    second.save("elsewhere")
    assert "later" in texts_of(Index.load("elsewhere"))


VALUES = {"a": 1989, "b": 1990.0, "c": "1995", "d": [1980, 2005], "e": True, "f": "2001-05-01"}


@pytest.mark.parametrize(
    "allowed, ids",
    [
        ({"$gte": 1990}, "bcd"),
        ({"$gt": 1989, "$lt": 2000}, "bc"),
        ({"$lte": 1}, ""),
        ({"$ne": 1990}, "acdef"),
        ({"$ne": [1, 2005, "1995"]}, "abef"),
        ({"$gte": "2000-01-01"}, "f"),
        (range(1990, 10**18), "bd"),  # at once
    ],
)
def test_filters_compare(allowed, ids):
    index = Index(tiny_encoder())
    index.add(TEXTS[:7], ids=[*VALUES, "none"], metadata=[*({"x": x} for x in VALUES.values()), None])
    assert sorted(hit.id for hit in index.search("dog", where={"x": allowed})) == list(ids)


def test_where_compares_the_cells_of_a_table_as_numbers(cli):
    Path("lines.csv").write_text("text,line\nthe dog,20\na cat,100\nnow,1000\n")
    for flags, rows in {"line>=100": [1, 2], "line>20 --where line<1e3": [1], "line!=100": [0, 2]}.items():
        hits = json.loads(cli(f"search model lines.csv dog --column text --json --where {flags}")[1])
        assert sorted(hit["row"] for hit in hits) == rows


def test_a_column_of_vectors_is_not_kept_unasked(cli):
    parquet, pyarrow = pytest.importorskip("pyarrow.parquet"), pytest.importorskip("pyarrow")
    parquet.write_table(pyarrow.table({"text": ["a"], "vector": [[0.5] * 384], "box": [[1, 2]]}), "a.parquet")
    _, out, errors = cli("search model a.parquet dog --json")
    assert json.loads(out)[0]["metadata"] == {"box": [1, 2]} and "'vector' are not kept" in errors
    assert len(json.loads(cli("search model a.parquet dog --json --keep-vectors")[1])[0]["metadata"]) == 2
