"""Byte-level BPE and Unigram, and what every kind of tokenizer does: pairs, places and long lines."""

import base64
import json
import pickle
import struct
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinyct.errors import TinyctError
from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.bpe import BPE
from tinyct.text.tokenizer.normalize import Normalizer
from tinyct.text.tokenizer.unigram import Unigram

CORPUS = ["The cat sat, the cats sat.", "It's the café 中文"] * 2
SCORES = {"<pad>": 0, "<unk>": 0, "[CLS]": 0, "[SEP]": 0, "[MASK]": 0, "▁": -2, "▁cat": -3, "▁cats": -9}
SCORES |= {"▁the": -3, "▁cafe": -4, "中": -4, "文": -4} | dict.fromkeys('acfist",', -5)


def charsmap(key, text):
    """A trie of one key: the node for its nth byte is at 256 * (n + 1) + byte."""
    key = key.encode()
    units = [0] * 256 * (len(key) + 2)
    units[0] = 256 << 10
    for n, byte in enumerate(key, 1):
        node = 256 * n + byte
        units[node] = (node ^ 256 * (n + 1)) << 10 | (n == len(key)) << 8 | byte
    units[-256] = 1 << 31
    blob = struct.pack(f"<{len(units) + 1}I", 4 * len(units), *units) + text.encode() + b"\0"
    return {"type": "Precompiled", "precompiled_charsmap": base64.b64encode(blob).decode()}


def unigram(folder, name="AlbertTokenizer", steps=None, **config):
    model = {"type": "Unigram", "unk_id": 1, "vocab": list(SCORES.items())}
    steps = {"model": model, "normalizer": charsmap("\u200b", " "), **(steps or {})}
    (folder / "tokenizer.json").write_text(json.dumps(steps))
    (folder / "tokenizer_config.json").write_text(json.dumps({"tokenizer_class": name, **config}))
    return Tokenizer.load(folder)


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    learned = {kind: Tokenizer.train(iter(CORPUS), 400, kind=kind) for kind in ("wordpiece", "bpe")}
    return learned | {"unigram": unigram(tmp_path_factory.mktemp("unigram"))}


@pytest.fixture(scope="module", params=["wordpiece", "bpe", "unigram"])
def each(kinds, request):
    return kinds[request.param]


def spelled(tokenizer, text):
    return " ".join(tokenizer.tokens(tokenizer.encode(text)))


def test_a_learned_bpe_is_like_robertas(kinds):
    bpe = kinds["bpe"]
    assert bpe.tokens(range(5)) == ["<s>", "<pad>", "</s>", "<unk>", "<mask>"]
    assert (bpe.pad_id, bpe.unk_id, bpe.mask_id, bpe.num_special_tokens, bpe.num_pair_special_tokens) == (
        1,
        3,
        4,
        2,
        4,
    )
    assert spelled(bpe, "The cats <mask> the\n  café's") == "<s> The Ġcats <mask> Ġthe Ċ Ġ ĠcafÃ© 's </s>"
    assert bpe.decode(bpe.encode("a\ud800b")) == "<s>ab</s>"
    assert Tokenizer.train(CORPUS, 265, kind="bpe").vocab_size == 265
    assert spelled(Tokenizer.train(CORPUS, kind="bpe", lowercase=True), "CAT") == "<s> c at </s>"


@given(text=st.text())
def test_bytes_lose_nothing(kinds, text):
    assert kinds["bpe"].decode(kinds["bpe"].encode(text), skip_special_tokens=True) == text


@given(st.lists(st.tuples(st.integers(0, 20), st.integers(0, 20)), max_size=8), st.text("ab", max_size=20))
def test_the_heap_joins_what_a_full_search_would(choices, word):
    pieces, merges = ["a", "b"], []
    for pair in choices:
        left, right = (pieces[n % len(pieces)] for n in pair)
        if left + right not in pieces:
            pieces.append(left + right)
            merges.append((left, right))
    expected = list(word)
    while found := [(merges.index(pair), n) for n, pair in enumerate(pairwise(expected)) if pair in merges]:
        n = min(found)[1]
        expected[n : n + 2] = [expected[n] + expected[n + 1]]
    model = BPE(JsonConfig({"vocab": {piece: n for n, piece in enumerate(pieces)}, "merges": merges}, ""))
    assert [pieces[index] for index in model.encode([word])] == expected


@given(st.dictionaries(st.text("ab", min_size=1, max_size=3), st.integers(-9, -1)), st.text("ab", max_size=8))
def test_viterbi_finds_the_likeliest_spelling(scores, word):
    def best(rest):
        return max((s + best(rest[len(p) :]) for p, s in scores.items() if rest.startswith(p)), default=0)

    scores = {"?": 0, "a": -5, "b": -5} | scores
    pieces = [
        list(scores)[n]
        for n in Unigram(JsonConfig({"vocab": [*scores.items()], "unk_id": 0}, "")).encode([word])
    ]
    assert "".join(pieces) == word and sum(map(scores.get, pieces)) == best(word)


def test_unigram_with_alberts_steps(kinds):
    albert = kinds["unigram"]
    assert spelled(albert, " The\u200bCAFÉ\n``ﬁ''") == '[CLS] ▁the ▁cafe ▁ " f i " [SEP]'
    assert spelled(albert, "cats яя\ud800a") == "[CLS] ▁cat s ▁ <unk> a [SEP]"
    assert albert.decode(albert.encode("The cats"), skip_special_tokens=True) == "the cats"


def test_the_class_builds_the_steps(tmp_path):
    assert spelled(unigram(tmp_path, do_lower_case=False, add_prefix_space=False), "at A") == (
        "[CLS] a t <unk> [SEP]"
    )
    t5 = unigram(tmp_path, "T5Tokenizer", extra_ids=2)
    assert spelled(t5, "cat<extra_id_1><extra_id_2>").startswith("▁cat <extra_id_1> ▁ ")
    xlnet = unigram(tmp_path, "XLNetTokenizer")
    ids, segments = xlnet.join([6], [8], [9])
    assert xlnet.tokens(ids) == ["▁cat", "<sep>", "▁the", "<sep>", "▁cafe", "<sep>", "<cls>"]
    assert segments == [0, 0, 1, 1, 1, 1, 2]
    spaces = {"pre_tokenizer": {"type": "Metaspace", "replacement": "▁"}}
    assert spelled(unigram(tmp_path, "PreTrainedTokenizerFast", spaces), "cat  cat") == "▁cat ▁ ▁cat"


@pytest.mark.parametrize(
    "spec, text, expected, origins",
    [
        ({"type": "NFKD"}, "ﬁé\u0323", "fie\u0323\u0301", [0, 0, 1, 1, 1]),
        ({"type": "NFKC"}, "e\u0301①\u1100\u1161\u32ff", "é1가\u32ff", [0, 2, 3, 5]),
        ({"type": "Strip", "strip_left": True, "strip_right": True}, " a b\n", "a b", [1, 2, 3]),
        (
            {"type": "Replace", "pattern": {"Regex": " {2,}"}, "content": "\\"},
            "a  b c",
            "a\\b c",
            [0, 1, 3, 4, 5],
        ),
        (charsmap("ª", "aa"), "bªª\u0301c", "baaaac", [0, 1, 1, 2, 2, 4]),
        (charsmap("ª", "a"), "ª\u0301\u0301", "a\u0301\u0301", [0, 0, 0]),
    ],
)
def test_normalisers(spec, text, expected, origins):
    normalizer = Normalizer(JsonConfig(spec, ""))
    assert normalizer(text) == expected and normalizer.trace(text, 0) == (expected, origins)


def test_join(kinds):
    assert kinds["wordpiece"].join([7]) == ([2, 7, 3], [0, 0, 0])
    assert kinds["wordpiece"].join([7], [8], [9]) == ([2, 7, 3, 8, 3, 9, 3], [0, 0, 0, 1, 1, 1, 1])
    assert kinds["bpe"].join([7], [8], [9]) == ([0, 7, 2, 2, 8, 2, 2, 9, 2], [0] * 9)


@pytest.mark.parametrize(
    "lengths, kept",
    [
        ((2, 3), (2, 3)),
        ((1, 9), (1, 4)),
        ((9, 0), (5, 0)),
        ((4, 4), (2, 3)),
        ((9, 8), (3, 2)),
        ((3000, 2900), (3, 2)),
        ((2900, 3000), (2, 3)),
        ((2_000_000, 1_000_000), (3, 2)),
    ],
)
def test_the_longer_of_a_pair_is_cut_first(each, lengths, kept):
    ids, segments = each.join(*(each.locate(" cat")[0] * count for count in kept))
    found = each.encode_pair(*(" cat" * count for count in lengths), each.num_pair_special_tokens + 5)
    assert found == (ids, segments, lengths != kept)


def test_locate_counts_in_the_original_text(each):
    mask = each.tokens([each.mask_id])[0]
    text = f" The\u0301 ﬁ\x00  cats, {mask} 中 café"
    ids, starts = each.locate(text)
    assert each.join(ids)[0] == each.encode(text) and starts == sorted(starts)
    assert {text.index(part) for part in ("The", "ﬁ", "cats", ",", mask, "中", "café")} <= set(starts)
    assert (starts[ids.index(each.mask_id)], starts[-1]) == (text.index(mask), text.index("café"))


@given(text=st.text())
def test_locate_stays_in_order_and_in_the_text(each, text):
    ids, starts = each.locate(text)
    assert each.join(ids)[0] == each.encode(text) and len(ids) == len(starts)
    assert starts == sorted(starts) and set(starts) <= set(range(len(text)))


@pytest.mark.parametrize("kind", ["wordpiece", "bpe"])
def test_further_special_tokens(kind):
    tokenizer = Tokenizer.train(CORPUS, 270, kind=kind, specials=["<extra_id_0>"])
    assert tokenizer.id_of("<extra_id_0>") == 5 in tokenizer.special_ids and tokenizer.id_of("<none>") is None
    assert tokenizer.encode("<extra_id_0>")[1:-1] == [5] and tokenizer.vocab_size <= 270


@pytest.mark.parametrize(
    "kind, unit", [("bpe", "cat "), ("bpe", "中"), ("unigram", "cat "), ("unigram", "я")]
)
def test_little_of_a_long_line_is_spelled(kinds, monkeypatch, kind, unit):
    expected, lengths, ids_of = kinds[kind].encode(unit * 500, 128), [], Tokenizer._ids
    monkeypatch.setattr(Tokenizer, "_ids", lambda self, text: lengths.append(len(text)) or ids_of(self, text))
    assert kinds[kind].encode(unit * 3_000_000, 128) == expected
    assert sum(lengths) < (10_000 if " " in unit else 400_000)


def test_cutting_never_slices_a_word_of_ordinary_size(tmp_path):
    """Where the odd letter goes in a run of pairs depends on the whole run."""
    steps = {"model": {"unk_id": 1, "vocab": [*SCORES.items(), ["aa", -1], ["▁a", -1.5]]}}
    for side, keep in ("right", slice(3)), ("left", slice(-3, None)):
        tokenizer = unigram(tmp_path, steps=steps, truncation_side=side)
        for text in ("a" * 5000, "a" * 5001, "a" * 5000 + " cat" * 2000, "a" * 5001 + " cat" * 2000):
            assert tokenizer.encode(text, 5)[1:-1] == tokenizer.encode(text)[1:-1][keep]


def test_saving_and_pickling_change_nothing(each, tmp_path):
    text = "The Café's\u200b[MASK] <mask> 中文"
    each.save(tmp_path / "a")
    each.lowercased().save(tmp_path / "b")
    for twin in Tokenizer.load(tmp_path / "a"), pickle.loads(pickle.dumps(each)):
        assert twin.encode_pair(text, text, None) == each.encode_pair(text, text, None)
        assert (twin.special_ids, twin.vocab_size) == (each.special_ids, each.vocab_size)
    assert Tokenizer.load(tmp_path / "b").encode("The Cat") == each.encode("the cat")


def test_vocab_json_and_merges_txt_alone(kinds, tmp_path):
    kinds["bpe"].write(tmp_path)
    for name in "tokenizer.json", "tokenizer_config.json":
        (tmp_path / name).unlink()
    merges = tmp_path / "merges.txt"
    merges.write_bytes(merges.read_bytes().replace(b"\n", b"\r\n"))
    assert Tokenizer.load(tmp_path).encode(CORPUS[1]) == kinds["bpe"].encode(CORPUS[1])
    (tmp_path / "config.json").write_text('{"model_type": "gpt2"}')
    assert Tokenizer.load(tmp_path).encode(CORPUS[1]) == kinds["bpe"].encode(CORPUS[1])[1:-1]
    merges.write_text("q z")
    with pytest.raises(TinyctError, match=r"merges\.txt: the merge \['q', 'z'\]"):
        Tokenizer.load(tmp_path)


def test_a_sentencepiece_model_alone_has_to_be_converted(tmp_path):
    (tmp_path / "spiece.model").touch()
    with pytest.raises(TinyctError, match=r"spiece\.model .* convert .*save_pretrained"):
        Tokenizer.load(tmp_path)


META = {"type": "Metaspace", "replacement": "▁"}


@pytest.mark.parametrize(
    "steps, message",
    [
        ({"pre_tokenizer": None}, "pre_tokenizer"),
        (
            {
                "pre_tokenizer": {
                    "type": "Sequence",
                    "pretokenizers": [META | {"prepend_scheme": "first"}] * 2,
                }
            },
            "first",
        ),
        (
            {"pre_tokenizer": {"type": "Split", "behavior": "Isolated", "pattern": {"Regex": "(a+)+b"}}},
            "Regex",
        ),
        ({"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False}}, "ByteLevel"),
        ({"normalizer": {"type": "Replace", "pattern": {"Regex": "(a+)+b"}, "content": ""}}, "Regex"),
        ({"normalizer": {"type": "Precompiled", "precompiled_charsmap": "////AA=="}}, "damaged"),
        ({"decoder": {"type": "ByteFallback"}}, "ByteFallback"),
        ({"model": {"unk_id": 0, "vocab": [["a", 0]], "byte_fallback": True}}, "byte_fallback"),
        ({"model": {"unk_id": 0, "vocab": [["a", 0], ["a", 0]]}}, "twice"),
        ({"model": {"unk_id": 0, "vocab": [["a", "0"]]}}, "score"),
        ({"model": {"unk_id": 1, "vocab": [["a", 0]]}}, "unk_id"),
        ({"model": {"vocab": {"a": 0}, "merges": [], "dropout": 0.1}}, "dropout"),
        ({"model": {"vocab": {"a": 0}, "merges": []}}, "ByteLevel"),
        ({"model": {"type": "WordLevel"}}, "WordLevel"),
    ],
)
def test_what_is_not_supported_is_named(tmp_path, steps, message):
    with pytest.raises(TinyctError, match=message):
        unigram(tmp_path, "PreTrainedTokenizerFast", {"pre_tokenizer": META} | steps)


@pytest.mark.parametrize(
    "settings, message",
    [
        ({"kind": "unigram"}, "kind"),
        ({"kind": "bpe", "vocab_size": 260}, "at least 261"),
        ({"specials": "<x>"}, "specials"),
        ({"specials": [" "]}, "blank"),
    ],
)
def test_mistakes_in_learning(settings, message):
    with pytest.raises(TinyctError, match=message):
        Tokenizer.train(CORPUS, **settings)
