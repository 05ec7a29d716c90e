import copy
import hashlib
import json
import os
import pickle
import re
import subprocess
import sys
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tinyct.errors import TinyctError
from tinyct.text.tokenizer import Tokenizer, model
from tinyct.text.tokenizer.pre_tokenizer import split_words
from tinyct.text.tokenizer.rewrite import BertNormalizer
from tinyct.text.tokenizer.train import merges

PIECES = """[PAD] [UNK] [CLS] [SEP] [MASK] a b ##a ##b ab cat ##s sun flower skoda osaka creme crème Crème
un ##afford ##able 中 文 ##文 . , [ ] mask οδοσ""".split()  # noqa: SIM905
N = len(PIECES)
CONFIG, STEPS = "tokenizer_config.json", "tokenizer.json"


def load(folder, files=None, **config):
    """A tokenizer from a vocab.txt of PIECES, the given settings, and any other JSON files."""
    folder.mkdir(exist_ok=True)
    (folder / "vocab.txt").write_bytes("\n".join(PIECES).encode())
    for name, value in {CONFIG: config, **(files or {})}.items():
        (folder / name).write_text(json.dumps(value))
    return Tokenizer.load(folder)


def edit(file, path, value):
    """Set one value, such as "model.type", in a JSON file."""
    node = root = json.loads(file.read_bytes())
    *parents, last = path.split(".")
    for key in parents:
        node = node[key]
    node[last] = value
    file.write_text(json.dumps(root))


def spelled(tokenizer, text, max_length=None):
    return " ".join(tokenizer.tokens(tokenizer.encode(text, max_length))[1:-1])


@pytest.fixture(scope="module")
def uncased(tmp_path_factory):
    return load(tmp_path_factory.mktemp("uncased"))


@pytest.fixture
def saved(uncased, tmp_path):
    uncased.save(tmp_path / "saved")
    return tmp_path / "saved"


@pytest.mark.parametrize(
    "text, expected",
    [
        ("Škoda Ōsaka", "skoda osaka"),
        ("sun\tflower", "sun flower"),
        ("sun\u00a0flower\u2028cat\r\n", "sun flower cat"),
        ("c\x00a\u200dt\x0bs\ufffd", "cat ##s"),
        ("ca\ud800t", "cat"),
        ("", ""),
        (" ", ""),
        ("Unaffordable, cats.", "un ##afford ##able , cat ##s ."),
        ("catsx cat", "[UNK] cat"),
        ("a中文b", "a 中 文 b"),
        ("ΟΔΟΣ", "οδοσ"),
        ("a[MASK]b [mask]", "a [MASK] b [ mask ]"),
        ("a" * 100, "a" + " ##a" * 99),
        ("a" * 101, "[UNK]"),
    ],
    ids=lambda value: ascii(value[:20]),
)
def test_pieces(uncased, text, expected):
    assert spelled(uncased, text) == expected


@pytest.mark.parametrize(
    "config, expected",
    [
        ({}, "creme 中 文"),
        ({"do_lower_case": False, "strip_accents": None}, "Crème 中 文"),
        ({"do_lower_case": True, "strip_accents": False}, "crème 中 文"),
        ({"tokenize_chinese_chars": False}, "creme 中 ##文"),
    ],
)
def test_settings_hold_and_overrule_tokenizer_json(tmp_path, saved, config, expected):
    assert spelled(load(tmp_path / "plain", **config), "Crème 中文") == expected
    (saved / CONFIG).write_text(json.dumps({"tokenizer_class": "BertTokenizerFast", **config}))
    assert spelled(Tokenizer.load(saved), "Crème 中文") == expected


def test_every_python_treats_every_character_alike():
    """The digest is that of the words that `tokenizers` 0.23 finds."""
    codes = [*range(0xD800), *range(0xF900, 0x20000), *range(0x2F800, 0x2FB00), *range(0xE0000, 0xE0200)]
    text = "a".join(map(chr, codes))
    words = " ".join(split_words(BertNormalizer()(text)))
    assert hashlib.sha256(words.encode()).hexdigest()[:16] == "2d70ab92d724976e"


def test_marks_are_sorted_but_not_across_a_fence():
    assert BertNormalizer()("\u302e\u0301\u1b44") == "\u1b44\u302e"
    assert BertNormalizer()("\u302e\u034f\u1b44") == "\u302e\u1b44"


def test_attributes(uncased, tmp_path):
    assert (uncased.pad_id, uncased.unk_id, uncased.mask_id) == (0, 1, 4)
    assert (uncased.vocab_size, uncased.num_special_tokens, uncased.special_ids) == (N, 2, {0, 1, 2, 3, 4})
    assert load(tmp_path, mask_token=None).mask_id is None
    limits = [load(tmp_path, model_max_length=limit).model_max_length for limit in (512, int(1e30), None)]
    assert limits == [512, None, None]


def test_decode(uncased):
    ids = np.array(uncased.encode("Unaffordable cats, sun."))
    assert uncased.decode(ids) == "[CLS] unaffordable cats, sun. [SEP]"
    assert uncased.decode([]) == ""


def test_truncation_keeps_sep_and_is_reported(uncased, tmp_path):
    cat = PIECES.index("cat")
    assert uncased.cut("cat " * 300, 256) == ([2, *[cat] * 254, 3], True)
    assert uncased.cut("cat " * 254, np.int64(256)) == ([2, *[cat] * 254, 3], False)
    left = load(tmp_path, truncation_side="left")
    assert spelled(left, "sun flower cats", 4) == "cat ##s"
    assert uncased.cut("cat", 2) == left.cut("cat", 2) == ([2, 3], True)


def test_the_truncation_and_padding_in_tokenizer_json_are_not_applied(saved):
    edit(saved / STEPS, "truncation", {"max_length": 128, "strategy": "LongestFirst", "stride": 0})
    edit(saved / STEPS, "padding", {"strategy": {"Fixed": 128}, "pad_id": 0})
    assert [len(Tokenizer.load(saved).encode("cat " * count)) for count in (1, 300)] == [3, 302]


@pytest.mark.parametrize("side", ["left", "right"])
def test_cutting_gives_one_end_of_the_whole_wherever_the_slice_falls(tmp_path, side):
    tokenizer = load(tmp_path, truncation_side=side)
    for gap in range(800, 1200, 3):
        for middle in ("a" * 150, "b[MASK]" * 30, "a" + "\u0301" * 200 + "b"):
            text = f"cat{' ' * gap}{middle}{' ' * 3000}{middle}{' ' * gap}sun"
            whole = tokenizer.encode(text)[1:-1]
            assert tokenizer.cut(text, 5) == ([2, *(whole[-3:] if side == "left" else whole[:3]), 3], True)


@pytest.mark.parametrize("unit", ["cat ", "中", ".", "[MASK]"])
def test_only_the_start_of_a_long_line_is_read(uncased, monkeypatch, unit):
    lengths, ids_of = [], Tokenizer._ids
    monkeypatch.setattr(Tokenizer, "_ids", lambda self, text: lengths.append(len(text)) or ids_of(self, text))
    ids, truncated = uncased.cut(unit * 5_000_000, 128)
    assert (len(ids), truncated) == (128, True)
    assert sum(lengths) < 10_000


@pytest.mark.parametrize("length", [99, 100, 101, 102, 5000])
def test_huge_words_are_shortened_without_changing_the_ids(tmp_path, length):
    tokenizer = load(tmp_path, added_tokens_decoder={N: {"content": "bb", "normalized": True}})
    word = "á" * length
    text = f"{word} {word}BB{word}.{word}[MASK]{'я' * 200_000} cat"
    assert len(tokenizer._shortened(text)) < 600
    assert tokenizer.cut(text, 512) == (tokenizer.encode(text), False)


def test_a_long_line_of_few_tokens_is_read_to_its_end(uncased):
    assert spelled(uncased, "a" * 5_000_000 + " cat", 128) == "[UNK] cat"
    assert spelled(uncased, "c" + "\x00" * 5_000_000 + "at", 128) == "cat"


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda t: t.encode(b"cat"), "not bytes"),
        (lambda t: t.encode(None), "not NoneType"),
        (lambda t: t.encode(["cat"]), "not list"),
        (lambda t: t.encode("cat", 1), "max_length .* at least 2"),
        (lambda t: t.encode("cat", 8.5), "max_length"),
        (lambda t: t.decode([-1]), "id -1"),
        (lambda t: t.tokens([N]), f"id {N}"),
        (lambda t: t.tokens([[1]]), "flat"),
        (lambda t: t.train("one text"), "list of texts"),
        (lambda t: t.train(["cat", 3]), "not int"),
        (lambda t: t.train([" ", ""]), "no words"),
        (lambda t: t.train(["cat"], 5), "vocab_size"),
    ],
)
def test_mistaken_calls(uncased, call, message):
    with pytest.raises(TinyctError, match=message):
        call(uncased)


def test_threads_share_a_bounded_cache(tmp_path, uncased, monkeypatch):
    texts = [f"{number:b} cats".translate({48: "a", 49: "b"}) for number in range(3000)]
    expected = [uncased.encode(text) for text in texts]
    monkeypatch.setattr(model, "CACHED_WORDS", 16)
    tokenizer = load(tmp_path)
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(tokenizer.encode, texts)) == expected
    assert len(tokenizer.config.model.cache) <= 16 + 4


def test_copies(uncased):
    for twin in (copy.deepcopy(uncased), pickle.loads(pickle.dumps(uncased))):
        assert spelled(twin, "Škoda [MASK] cats") == "skoda [MASK] cat ##s"


@pytest.mark.parametrize(
    "flags, expected",
    [
        ({"normalized": True}, "Dog Dog Dog a"),
        ({"normalized": False}, "Dog [UNK] Dog a"),
        ({"normalized": True, "single_word": True}, "Dog Dog [UNK]"),
    ],
)
def test_added_tokens_survive_saving(tmp_path, flags, expected):
    tokenizer = load(tmp_path / "a", added_tokens_decoder={N: {"content": "Dog", **flags}})
    tokenizer.save(tmp_path / "b")
    for each in (tokenizer, Tokenizer.load(tmp_path / "b")):
        assert spelled(each, "Dog DOG Doga") == expected
        assert each.vocab_size == N + 1 and N not in each.special_ids


def test_the_older_files_are_read_and_cannot_spoil_a_later_save(tmp_path, uncased):
    old = {"added_tokens.json": {"dog": N}, "special_tokens_map.json": {"mask_token": {"content": "<m>"}}}
    tokenizer = load(tmp_path, old)
    assert tokenizer.encode("DOG<m>") == [2, N, N + 1, 3] and tokenizer.mask_id == N + 1
    uncased.write(tmp_path, model_max_length=64)
    again = Tokenizer.load(tmp_path)
    assert again.encode("DOG<m>") == uncased.encode("DOG<m>")
    assert (again.mask_id, again.vocab_size, again.model_max_length) == (4, N, 64)


def test_a_vocabulary_saved_on_windows(tmp_path):
    (tmp_path / "vocab.txt").write_bytes("\r\n".join([*PIECES, ""]).encode("utf-8-sig"))
    tokenizer = Tokenizer.load(tmp_path)
    assert tokenizer.tokens(range(tokenizer.vocab_size)) == PIECES


def test_a_generic_class_follows_tokenizer_json(saved, tmp_path):
    (saved / CONFIG).unlink()
    single = [{"Sequence": {"id": "A", "type_id": 0}}, {"SpecialToken": {"id": "end", "type_id": 0}}]
    template = {"type": "TemplateProcessing", "single": single, "special_tokens": {"end": {"ids": [3]}}}
    edit(
        saved / STEPS,
        "post_processor",
        template | {"pair": [*single, {"Sequence": {"id": "B", "type_id": 1}}]},
    )
    edit(saved / STEPS, "model.max_input_chars_per_word", 3)
    Tokenizer.load(saved).save(tmp_path / "again")
    tokenizer = Tokenizer.load(tmp_path / "again")
    assert tokenizer.tokens(tokenizer.encode("cat cats sun", 3)) == ["cat", "[UNK]", "[SEP]"]
    assert tokenizer.num_special_tokens == 1


def test_lowercased_keeps_accents_and_survives_saving(tmp_path):
    cased = load(tmp_path / "a", do_lower_case=False)
    cased.lowercased().save(tmp_path / "b")
    assert spelled(Tokenizer.load(tmp_path / "b"), "Crème [MASK]") == "crème [MASK]"
    assert spelled(cased, "Crème crème") == "Crème crème"


@pytest.mark.parametrize(
    "file, path, value, message",
    [
        (CONFIG, "tinyct_format", 3, "newer tinyct"),
        (CONFIG, "tokenizer_class", "BertJapaneseTokenizer", "BertJapaneseTokenizer"),
        (CONFIG, "do_basic_tokenize", False, "do_basic_tokenize"),
        (CONFIG, "never_split", ["a.b"], "never_split"),
        (CONFIG, "split_special_tokens", True, "split_special_tokens"),
        (CONFIG, "auto_map", {"AutoTokenizer": ["own.Tokenizer", None]}, "auto_map"),
        (CONFIG, "do_lower_case", "no", "do_lower_case"),
        (CONFIG, "truncation_side", "middle", "truncation_side"),
        (CONFIG, "model_max_length", "long", "model_max_length"),
        (CONFIG, "unk_token", "<unk>", "<unk>"),
        (CONFIG, "added_tokens_decoder.999", {"content": "dog"}, "'dog' has id 999"),
        (STEPS, "model.type", "BPE", "BPE"),
        (STEPS, "model", {"vocab": {}, "merges": []}, "BPE"),
        (STEPS, "model.vocab.cat", -1, "vocab"),
        (STEPS, "normalizer.type", "Nmt", "Nmt"),
        (STEPS, "normalizer", {"type": "Sequence", "normalizers": [{"type": "Nmt"}]}, "Nmt"),
        (STEPS, "pre_tokenizer.type", "UnicodeScripts", "UnicodeScripts"),
        (STEPS, "post_processor.type", "Framing", "Framing"),
        (STEPS, "decoder.type", "ByteLevel", "ByteLevel"),
    ],
)
def test_what_is_not_supported_is_named(saved, file, path, value, message):
    edit(saved / file, path, value)
    with pytest.raises(TinyctError, match=message):
        Tokenizer.load(saved)


@pytest.mark.parametrize(
    "name, content",
    [("other.txt", b""), ("vocab.txt", b"\xff\xfe"), (STEPS, b'{"model": {'), (STEPS, b"[]"), (STEPS, b"{}")],
)
def test_a_missing_or_broken_file_is_named(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    with pytest.raises(TinyctError, match=name.replace("other", "vocab")):
        Tokenizer.load(tmp_path)


def damaged(value):
    """Copies of a JSON value, each with one part replaced by something of the wrong kind."""
    yield from (None, True, -1, 0.5, "", [], [[]], {"x": {}})
    if isinstance(value, dict):
        for key in list(value)[: 2 if "[PAD]" in value or "0" in value else None]:
            yield from ({**value, key: part} for part in damaged(value[key]))
    elif isinstance(value, list) and value:
        yield from ([*value[:-1], part] for part in damaged(value[-1]))


@pytest.mark.parametrize("file", [CONFIG, STEPS])
@pytest.mark.parametrize("kind", ["BertTokenizer", "PreTrainedTokenizerFast"])
def test_a_damaged_file_gives_an_error_of_one_line_or_ids_in_range(saved, file, kind):
    edit(saved / CONFIG, "tokenizer_class", kind)
    for value in damaged(json.loads((saved / file).read_bytes())):
        (saved / file).write_text(json.dumps(value))
        try:
            tokenizer = Tokenizer.load(saved)
        except TinyctError as error:
            assert "\n" not in str(error)
        else:
            assert all(0 <= index < tokenizer.vocab_size for index in tokenizer.encode("cats [MASK] x", 5))


def test_a_tiny_corpus_gives_whole_words_and_letters_in_any_position():
    tokenizer = Tokenizer.train(iter(["The cat", "the café."]))
    assert spelled(tokenizer, "THE CAFÉ. [MASK]") == "the café . [MASK]"
    assert spelled(tokenizer, "etc") == "e ##t ##c"
    assert spelled(Tokenizer.train(["The café"], lowercase=False), "The café") == "The café"


def test_with_too_many_characters_the_commonest_are_kept():
    tokenizer = Tokenizer.train(["".join(map(chr, range(0x4E00, 0x5000))), "龙龙猫猫"], 20)
    assert tokenizer.vocab_size == 20
    assert spelled(tokenizer, "龙猫\u4fff") == "龙 猫 [UNK]"


@given(st.lists(st.text(), max_size=5))
def test_a_learned_vocabulary_spells_its_own_corpus(texts):
    texts = [text[:30] for text in texts] + ["a"]
    tokenizer = Tokenizer.train(texts)
    assert not any(tokenizer.unk_id in tokenizer.encode(text) for text in texts)


@given(st.dictionaries(st.text("abc", min_size=1, max_size=8), st.integers(1, 4), max_size=8))
def test_the_heap_merges_what_a_full_recount_would(words):
    spellings, expected = {word: " ##".join(word) for word in words}, []
    while counts := Counter(pair for w in words for pair in list(pairwise(spellings[w].split())) * words[w]):
        best = min(counts, key=lambda pair: (-counts[pair], pair))
        expected.append(best[0] + best[1][2:])
        pattern = rf"(?<!\S){best[0]} {best[1]}(?!\S)"
        spellings = {word: re.sub(pattern, expected[-1], spelling) for word, spelling in spellings.items()}
    assert [
        piece for _, piece in merges(Counter(words), lambda word: " ##".join(word).split(), "##")
    ] == expected


def test_learning_does_not_depend_on_the_hash_seed():
    script = (
        "from tinyct.text.tokenizer import Tokenizer;"
        "print(Tokenizer.train([f'{n * n:x}' for n in range(500)], 200).tokens(range(200)))"
    )
    outputs = {
        subprocess.check_output([sys.executable, "-c", script], env={**os.environ, "PYTHONHASHSEED": seed})
        for seed in "12"
    }
    assert len(outputs) == 1
