"""From a user's corpus file to marked tokens and windows."""

import json
import tracemalloc

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from helpers import CORPUS, TEXTS
from tinyct import TinyctError, TinyctWarning, Tokenizer, train
from tinyct.data.corpus import from_items, read_corpus
from tinyct.io.storage.word2vec import read_vectors
from tinyct.io.tables.source import Source
from tinyct.text.pretraining import collocations, tokenized_corpus
from tinyct.text.pretraining.annotations import BEGINS, DIALOGUE, DOCUMENT, SENTENCE, Line, Pair
from tinyct.text.pretraining.masking import runs
from tinyct.text.pretraining.tokenized_corpus import Corpus, CorpusLines
from tinyct.text.pretraining.windows import Windows


def read(tmp_path, name, content, **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return list(read_corpus(Source(tmp_path / name), **options))


def built(folder, items):
    lines = CorpusLines(from_items(items))
    tokenizer = Tokenizer.train([line.text for line in lines] * 2, 2000)
    return Corpus(lines, tokenizer, folder / Corpus.name(lines, tokenizer)), tokenizer


def units(folder, items, field):
    """The texts of the words, phrases or entities."""
    whole, tokenizer = built(folder, items)
    marks = whole.tokens[field]
    spans = runs(marks >= 0, marks > 0) if field == "opens" else runs(marks > 0, marks == BEGINS)
    return [tokenizer.decode(whole.tokens["id"][start:stop].tolist()) for start, stop in spans]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_blank_line_ends_a_document(tmp_path, encoding):
    lines = read(tmp_path, "a.txt", "\r\nOne, two.\r\n Three. \r\n \r\n\r\n四。".encode(encoding))
    assert lines == [Line("One, two.", DOCUMENT), Line("Three.", SENTENCE), Line("四。", DOCUMENT)]


def test_a_row_of_a_table_is_a_document_or_a_pair(tmp_path):
    assert read(tmp_path, "a.csv", "id;Text\n1;a b\n2;c\n") == [Line("a b", DOCUMENT), Line("c", DOCUMENT)]
    assert read(tmp_path, "b.csv", "Target,Source\nb,a\n", paired=True) == [Pair("paired", "a", "b")]


def test_each_kind_of_record(tmp_path):
    records = [
        {"text": "New York sleeps", "entities": [[0, 8, "Q60"]], "phrases": [[4, 15]]},
        {"tokens": ["in", "New", "York", "Tom"], "tags": ["O", "B-loc", "I-loc", "B-person"]},
        {"turns": ["Hi.", "Well?", "Yes."], "speakers": ["a", "a", "b"]},
        {"query": "q", "title": "t", "label": 1.0},
        {"first": "a", "second": "b", "relation": "cause"},
    ]
    assert read(tmp_path, "a.jsonl", "\n".join(map(json.dumps, records))) == [
        Line("New York sleeps", DOCUMENT, 0, [[4, 15]], [[0, 8, "Q60"]]),
        Line("in New York Tom", DOCUMENT, entities=[[3, 11], [12, 15]]),
        *(Line("Hi.", DIALOGUE), Line("Well?"), Line("Yes.", role=1)),
        *(Pair("relevance", "q", "t", "1"), Pair("discourse", "a", "b", "cause")),
    ]


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        ({"text": "abc", "entities": [[1, 4]]}, "within the text's 3 characters"),
        ({"text": "abc", "phrases": "ab"}, "a span is"),
        ({"text": 3}, "should be text"),
        ({"tokens": ["a"], "tags": ["PER"]}, "B-, I- or O"),
        ({"turns": ["a", "b"], "speakers": ["x"]}, "one name for each"),
        ({"body": "a"}, "a record needs"),
    ],
)
def test_a_bad_record_is_named_with_its_line(tmp_path, record, cause):
    with pytest.raises(TinyctError, match=f"a.jsonl.*2.*{cause}"):
        read(tmp_path, "a.jsonl", '{"text": "fine"}\n' + json.dumps(record))


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a 1 2\nb 1\n", "2 finite numbers"), ("3 2\na 1 2\n", "should be 3"), ("a nan", "finite")],
)
def test_entity_vectors(tmp_path, content, cause):
    (path := tmp_path / "kg.txt").write_text("2 2\nNew_York 1 2\nOld Tom\t3 4.5\n")
    names, vectors = read_vectors(Source(path))
    assert names == ["New_York", "Old Tom"] and vectors.tolist() == [[1, 2], [3, 4.5]]
    path.write_text(content)
    with pytest.raises(TinyctError, match=cause):
        read_vectors(Source(path))


def test_what_an_objective_has_no_use_for_is_counted():
    with pytest.warns(TinyctWarning) as caught:
        train("seq2seq", ["a", "b", "c", ("d", "e"), {"query": "q", "title": "t", "label": 1}], steps=0)
    assert "1 relevance pairs" in str(caught[0].message) and "3 lines" in str(caught[1].message)


def test_chinese_words_come_from_spaces_or_else_from_collocations(tmp_path):
    words = ["北京", "大学", "图书馆", "喜欢", "的", "猫", "在", "看", "蝴蝶", "有"]
    lines = np.random.default_rng(0).choice(words, (200, 8)).tolist()
    for space in " ", "":
        found = [word.replace(" ", "") for word in units(tmp_path, map(space.join, lines), "opens")]
        assert found == sum(lines, [])


def test_phrases_and_entities_are_derived_unless_given(tmp_path):
    words = ["ice cream", *"abcdefghijklmnop"]
    lines = [*map(" ".join, np.random.default_rng(0).choice(words, (200, 8)))]
    assert set(units(tmp_path, lines, "phrase")) == {"ice cream"}
    text = "Then I met Anna Bell in Paris. New York is far."
    assert units(tmp_path, [text[5:]], "entity") == ["anna bell", "paris", "new york"]
    assert units(tmp_path, [{"text": text, "entities": [[24, 29]]}], "entity") == ["paris"]


@given(room=st.integers(1, 60), across=st.booleans())
def test_windows_fit_lose_no_token_and_keep_to_their_documents(tmp_path_factory, room, across):
    whole, _ = built(tmp_path_factory.mktemp("corpus"), CORPUS)
    windows = [window.tokens for window in Windows(whole, room, across)]
    assert (np.concatenate(windows) == whole.tokens).all() and max(map(len, windows)) <= room
    assert across or all((tokens["opens"][1:] < DOCUMENT).all() for tokens in windows)
    assert room < 20 or all(tokens["opens"][0] >= SENTENCE for tokens in windows)


def test_memory_does_not_grow_with_the_corpus(tmp_path, monkeypatch):
    for module in tokenized_corpus, collocations:
        monkeypatch.setattr(module, "PART", 1000)
    monkeypatch.setattr(tokenized_corpus, "BLOCK", 2000)
    tokenizer, peaks = Tokenizer.train(TEXTS), []
    for copies in 30, 30, 750:  # the last must outweigh the buffers of two open files
        tracemalloc.start()
        lines = CorpusLines(from_items(line for _ in range(copies) for line in TEXTS))
        whole = Corpus(lines, tokenizer, tmp_path / str(len(peaks)))
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert isinstance(whole.tokens.base, np.memmap) and peaks[2] < 1.5 * peaks[1] < whole.tokens.nbytes


def test_a_resumed_run_does_not_tokenise_again_and_a_finished_one_keeps_no_tokens(tmp_path, monkeypatch):
    with pytest.raises(ZeroDivisionError):
        train("bert", CORPUS, steps=2, out=tmp_path, callback=lambda _: 1 / 0)
    monkeypatch.setattr(tokenized_corpus, "mark", None)
    assert len(train("bert", CORPUS, steps=2, out=tmp_path, resume=True)) == 2
    assert not list(tmp_path.glob(tokenized_corpus.PREFIX + "*"))
