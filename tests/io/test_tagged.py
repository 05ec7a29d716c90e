"""Words and their tags, however they were saved."""

import json

import pytest

from tinyct import TinyctError, TinyctWarning
from tinyct.data.tagging import load_tagged, read_tagged, read_untagged

pytestmark = pytest.mark.filterwarnings("error")
SENTENCES = [
    (("Zoë", "Bell", ",", '"', "#owls", "#"), ("B-PER", "I-PER", "O", "O", "O", "O")),
    (("#", "word", "'s", "2", '"', ";"), ("O", "O", "O", "B-NUM", "O", "O")),
]


def lines(form, between="\n", quote=False):
    """`form` has places for the word, the tag, the word's number and the sentence's."""

    def cell(word):
        return '"' + word.replace('"', '""') + '"' if quote and word in '",;' else word

    return between.join(
        "".join(form.format(cell(word), tag, n, s) + "\n" for n, (word, tag) in enumerate(zip(*both), 1))
        for s, both in enumerate(SENTENCES)
    )


def records(words="tokens", tags="tags", **more):
    return "".join(json.dumps({**more, words: w, tags: t}) + "\n" for w, t in SENTENCES)


CONLL_U = lines("{2}\t{0}\t_\t{1}" + "\t_" * 6, "\n# newpar\n# text = a label\n1-2\tdu" + "\t_" * 8 + "\n")
FILES = [
    ("a.jsonl", records(), {}),
    ("-", records("Words", "ner_tags", id=3, text="not this"), {}),
    ("a.json", json.dumps(SENTENCES), {}),
    ("a.jsonl", records(tags="ner_tags", pos_tags=[1]), {"column": "ner_tags"}),
    ("a.jsonl", records("a", "b"), {"column": ["a", "b"]}),
    ("a.conll", lines("{}\t{}", "\t\n"), {}),
    ("-", lines("{}\t{}"), {}),
    ("a.txt", lines("{}   {} ", "\n\n\n").replace("\n", "\r\n").encode("utf-16"), {}),
    ("eng.train", "-DOCSTART- -X- -X- O\n\n" + lines("{} NN I-NP {}"), {}),
    ("a.txt", lines("{} {} I-NP"), {"column": "2", "delimiter": " "}),
    ("a.conllu", "# sent_id = 1\n" + CONLL_U, {}),
    ("a.iob2", lines("{2}\t{0}\t{1}\t-\t-"), {"column": [2, 3]}),
    ("a.tsv", "Tag\tWord\tNote\n" + lines("{1}\t{0}\t", "Tag\tWord\tNote\n", quote=True), {}),
    ("a.csv", lines("{},{}", ",\n", quote=True), {}),
    ("a.csv", "Sentence #;Word;POS;Tag\n" + lines("{3};{0};NN;{1}", "", quote=True), {}),
    ("a.txt", "Wort Art\n" + lines("{} {}"), {"column": ["wort", "art"]}),
    ("a.tsv", "text\tlabels\n" + "".join(f"{' '.join(w)}\t{' '.join(t)}\n" for w, t in SENTENCES), {}),
]


@pytest.mark.parametrize(("name", "content", "flags"), FILES, ids=range(len(FILES)))
def test_each_form_gives_the_same_sentences(read, name, content, flags):
    assert read(read_tagged, name, content, **flags) == SENTENCES


def test_a_workbook_and_lists_in_python(tmp_path):
    book = pytest.importorskip("openpyxl").Workbook()
    for line in lines("{}\t{}").splitlines():
        book.active.append([int(cell) if cell.isdecimal() else cell for cell in line.split("\t")])
    book.save(tmp_path / "a.xlsx")
    dicts = [{"tokens": list(words), "tags": list(tags)} for words, tags in SENTENCES]
    assert load_tagged(tmp_path / "a.xlsx") == load_tagged(SENTENCES) == load_tagged(dicts) == SENTENCES


def test_an_empty_word_keeps_its_tag(read):
    assert read(read_tagged, "a.tsv", "a\tO\n \tB-X\nb c\tI-X\n") == [(("a", "", "b c"), ("O", "B-X", "I-X"))]


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.txt", "The words and tags\n\nword tag\n" + lines("{} {}"), "1 row above the header"),
        ("a.txt", "# from the news\n" + lines("{} {}"), "1 comment, the first at line 1"),
        ("a.jsonl", records() + '{"tokens": [], "tags": []}', "1 row with no words, the first at line 3"),
    ],
)
def test_what_is_skipped_is_counted(read, name, content, said):
    with pytest.warns(TinyctWarning, match=said):
        assert read(read_tagged, name, content) == SENTENCES


@pytest.mark.parametrize(
    ("name", "content", "said"),
    [
        ("a.jsonl", records() + '{"tokens": ["a", "b"], "tags": ["O"]}', "line 3: 2 words, but 1 tag"),
        ("a.jsonl", records() + '{"tokens": ["a"]}', "line 3: there is no value for column 2 'tags'"),
        ("a.jsonl", '{"tokens": ["a"], "tags": [null]}', "line 1: the word 'a' has no tag"),
        ("a.jsonl", '{"tokens": [["a"]], "tags": ["O"]}', "line 1: each word and each tag should be a text"),
        ("a.jsonl", records(tags="ner_tags", pos_tags=[1]), "which column holds the tags.*--column"),
        ("a.txt", "a O\n\nb\nc O\n", "line 3: 'b' has 1 cell, but most lines have 2"),
        ("a.txt", "a O\nNew York B-LOC\nc O\n", "line 2: 'New York B-LOC' has 3 cells"),
        ("a.csv", "word,tag\na,O\nb,\n", "line 3: the word 'b' has no tag"),
        ("a.csv", "tokens,tags\n\"['a', 'b']\",\"['O', 'O']\"\n", "line 2: .* a list written as a text"),
        ("a.csv", 'a,O\n",O\nb,O\n",O\n', "line 2: quotes join several lines"),
        ("a.txt", lines("{1} {0}"), "different tags for 4 different words: is the tag first.*--column"),
        ("a.iob2", lines("{2}\t{0}\t{1}"), "the first column holds numbers.*--column"),
        ("a.txt", "a\nb\n", "each word needs a tag"),
        ("a.txt", "\n", "no tagged words"),
        ("a.csv", "word,tag\n", "no tagged words"),
        ("a.jsonl", "", "no tagged words"),
    ],
)
def test_a_mistake_is_named(read, name, content, said):
    with pytest.raises(TinyctError, match=said):
        read(read_tagged, name, content)


@pytest.mark.parametrize(
    ("tags", "said"),
    [([0, 1], "are numbers"), (["B-X", "0"], "'0' is taken as a type"), (["B-X", "B-x"], "two")],
)
def test_likely_slips_in_tags_get_a_warning(tags, said):
    with pytest.warns(TinyctWarning, match=said):
        load_tagged([(["a", "b"], tags)])


def test_texts_to_tag_keep_the_space_that_offsets_count(read):
    assert read(read_untagged, "a.txt", "  a b\n") == ["  a b\n"]
    assert read(read_untagged, "a.jsonl", '{"text": " a", "tokens": ["a"]}\n{"text": 7}') == [" a", "7"]
    assert read(read_untagged, "a.jsonl", records()) == [list(words) for words, _ in SENTENCES]
