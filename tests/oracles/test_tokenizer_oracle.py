"""The tokenizer against Hugging Face's `tokenizers`, and against transformers for how files are read.

HYPOTHESIS_PROFILE=long takes every sentence and every code point.
"""

import base64
import gzip
import json
import os
import random
import shutil
from functools import cache
from pathlib import Path

import pytest
import tokenizers
from huggingface_hub import snapshot_download
from hypothesis import given, settings
from hypothesis import strategies as st
from sentence_transformers.base.modules import Transformer
from tokenizers import normalizers, pre_tokenizers, processors
from transformers import AutoTokenizer, CamembertTokenizer, ElectraTokenizer, XLNetTokenizer

from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.characters import ACCENT, KEPT_MARK
from tinyct.text.tokenizer.normalize import Normalizer
from tinyct.text.tokenizer.pre_tokenizer import PreTokenizer, split_words
from tinyct.text.tokenizer.rewrite import BertNormalizer

UNCASED, CASED = "google-bert/bert-base-uncased", "google-bert/bert-base-cased"
MULTILINGUAL = "google-bert/bert-base-multilingual-cased"
MODELS = [
    UNCASED,
    CASED,
    MULTILINGUAL,
    "sentence-transformers/all-MiniLM-L6-v2",
    "distilbert/distilbert-base-uncased",
    "intfloat/e5-small-v2",
]
WIDE = os.environ.get("HYPOTHESIS_PROFILE") == "long"
# The quick run leaves out the planes that are empty or private, and most Chinese and Korean characters.
SPANS = [
    (0, 0x3500),
    (0x4D00, 0x4F00),
    (0x9F00, 0xAD00),
    (0xD700, 0xD800),
    (0xF800, 0x12600),
    (0x16000, 0x17100),
]
SPANS += [(0x1AF00, 0x20100), (0x2F800, 0x2FB00), (0xE0000, 0xE0200)]
EVERY_CHARACTER = "".join(
    chr(code) for span in ([(0, 0xD800), (0xE000, 0x110000)] if WIDE else SPANS) for code in range(*span)
)
MANY = settings(max_examples=max(settings().max_examples, 300))

AWKWARD = [
    *"aAbΣςİéÉ中文한 \t\n\x0b\x85\xa0\x00\u0301\u200d_.[]#",
    "[MASK]",
    "[mask]",
    "[SEP]",
    "##",
    "a" * 99,
]
TEXTS = st.lists(st.sampled_from(AWKWARD) | st.text(max_size=4), max_size=20).map("".join)
SAMPLES = [
    "",
    "Crème BRÛLÉE, 中文 and ΟΔΟΣ",
    "a[MASK]b [mask] [CLS] <m> <M> <s> <x>",
    "newword NewWord xnewwordx <e1> <E1> cats",
    "cats and dogs, " * 20,
    "  It's ``the'' <mask> of <extra_id_0> ﬁne\r\n<eop>x <|endoftext|> </s>\n",
]


@cache
def downloaded(name):
    patterns = ["token*.json", "vocab.*", "merges.txt", "special_tokens_map.json", "config.json"]
    return Path(snapshot_download(name, allow_patterns=patterns))


@cache
def pair(name):
    oracle = tokenizers.Tokenizer.from_file(str(downloaded(name) / "tokenizer.json"))
    oracle.no_padding()
    oracle.no_truncation()
    return Tokenizer.load(name), oracle


def without_tokenizer_json(name, tmp_path):
    for file in ("vocab.txt", "tokenizer_config.json", "config.json"):
        shutil.copy(downloaded(name) / file, tmp_path)
    return Tokenizer.load(tmp_path)


def disagreements(ours, oracle, texts):
    expected = oracle.encode_batch_fast(texts)
    return [text for text, encoding in zip(texts, expected) if ours.encode(text) != encoding.ids][:3]


def sentences(data, *sets):
    files = [file for name in sets for file in sorted((data / name).glob("*.tsv.gz"))]
    rows = [row for file in files for row in gzip.decompress(file.read_bytes()).decode().split("\n")[1:]]
    return [cell for row in rows for cell in row.split("\t")[:2]][:: 1 if WIDE else 11]


@pytest.mark.parametrize("name", MODELS)
def test_sts_benchmark_in_english_and_chinese(name, data, tmp_path):
    ours, oracle = pair(name)
    texts = sentences(data, "stsb-en", "stsb-zh")
    assert len(texts) > 3000
    assert not disagreements(ours, oracle, texts)
    assert not disagreements(without_tokenizer_json(name, tmp_path), oracle, texts)


@pytest.mark.parametrize("name", MODELS)
@MANY
@given(text=TEXTS)
def test_generated_text(name, text):
    ours, oracle = pair(name)
    ids = oracle.encode(text).ids
    assert ours.encode(text) == ids
    assert ours.decode(ids) == oracle.decode(ids, skip_special_tokens=False)


def blocks(characters):
    return [characters[start : start + 512] for start in range(0, len(characters), 512)]


@pytest.mark.parametrize("name", [UNCASED, MULTILINGUAL])
def test_every_code_point_alone_and_inside_a_word(name):
    texts = [" ".join(f"{char} a{char}b" for char in block) for block in blocks(EVERY_CHARACTER)]
    assert not disagreements(*pair(name), texts)


@pytest.mark.parametrize("lowercase", [False, True])
@pytest.mark.parametrize("strip_accents", [False, True])
def test_every_code_point_is_normalised_alike(lowercase, strip_accents):
    """Ids can't tell one unknown character from another, so the text itself is compared."""
    ours, lowered = BertNormalizer(lowercase, strip_accents), BertNormalizer(True, strip_accents)
    oracle = normalizers.BertNormalizer(lowercase=lowercase, strip_accents=strip_accents)
    lowered_first = normalizers.Sequence([normalizers.Lowercase(), oracle])
    for block in blocks(EVERY_CHARACTER):
        assert ours(block) == oracle.normalize_str(block)
        assert lowered(block) == lowered_first.normalize_str(block)


def test_every_code_point_splits_alike():
    for block in blocks(EVERY_CHARACTER):
        text = "a".join(block)
        expected = pre_tokenizers.BertPreTokenizer().pre_tokenize_str(text)
        assert list(split_words(text)) == [word for word, _ in expected]


def test_every_code_point_splits_alike_under_whitespace():
    ours = PreTokenizer(JsonConfig({"type": "Whitespace"}, "pre_tokenizer"))
    for block in blocks(EVERY_CHARACTER):
        for text in "a".join(block), "+".join(block):
            assert ours(text) == [word for word, _ in pre_tokenizers.Whitespace().pre_tokenize_str(text)]


def test_a_folder_with_the_whitespace_step(tmp_path):
    oracle = tokenizers.Tokenizer(tokenizers.models.WordPiece(unk_token="[UNK]"))
    oracle.pre_tokenizer = pre_tokenizers.Whitespace()
    trainer = tokenizers.trainers.WordPieceTrainer(vocab_size=150, special_tokens=["[UNK]"])
    oracle.train_from_iterator(SAMPLES, trainer)
    oracle.save(str(tmp_path / "tokenizer.json"))
    ours = Tokenizer.load(tmp_path)
    assert not disagreements(ours, oracle, SAMPLES)
    assert_saved_files_agree(ours, tmp_path / "saved")


@pytest.mark.parametrize("unknown_at", [3, 6])
def test_camembert(tmp_path, unknown_at):
    pieces = ["<s>NOTUSED", "<pad>", "</s>NOTUSED", "<unk>NOTUSED", "<s>", "</s>", "<mask>"]
    pieces.insert(unknown_at, "<unk>")
    pieces += ["▁", "▁cats", "▁and", *"abcdegnorstè,"]
    CamembertTokenizer(vocab=[(piece, -1.0) for piece in pieces]).save_pretrained(tmp_path)
    ours = Tokenizer.load(tmp_path)
    assert ours.unk_id == unknown_at
    assert_same_as_transformers(ours, tmp_path)
    assert_saved_files_agree(ours, tmp_path / "saved", "camembert")

    (tmp_path / "tokenizer_config.json").unlink()
    (tmp_path / "config.json").write_text('{"model_type": "camembert"}')
    assert_same_as_transformers(Tokenizer.load(tmp_path), tmp_path)


@pytest.mark.parametrize("kind", ["wordpiece", "bpe"])
def test_learned_marks_are_kept_elsewhere_too(kind, tmp_path):
    texts = ["कुल कल", "パン ハン", "ป่า ป้า ปา", "MÁ mà mạ ma", "Crème e\u0301", "한국어 İstanbul"]
    ours = Tokenizer.train(texts, 400, kind=kind)
    ours.save(tmp_path)
    oracle = AutoTokenizer.from_pretrained(tmp_path)
    for text in texts:
        ids = ours.encode(text)
        assert ids == oracle(text)["input_ids"]
        assert ours.decode(ids, skip_special_tokens=True) == oracle.decode(ids, skip_special_tokens=True)


def test_marks_are_ordered_alike_across_every_code_point():
    for block in blocks(EVERY_CHARACTER):
        text = " ".join(f"\U0001d16d{char}\U0001d165" for char in block)
        assert BertNormalizer()(text) == normalizers.BertNormalizer().normalize_str(text)


@MANY
@given(
    st.text(
        st.sampled_from(
            KEPT_MARK.findall(EVERY_CHARACTER) + ACCENT.findall(EVERY_CHARACTER)[::30] + ["é", "\0"]
        )
    ),
    st.tuples(*[st.booleans()] * 4),
)
def test_runs_of_marks_under_every_setting(text, flags):
    named = dict(zip(["lowercase", "strip_accents", "handle_chinese_chars", "clean_text"], flags))
    assert BertNormalizer(**named)(text) == normalizers.BertNormalizer(**named).normalize_str(text)


SPELLINGS = st.text("abAÉ中.< ", min_size=1, max_size=3).filter(str.strip)
FLAGS = st.fixed_dictionaries(dict.fromkeys(["normalized", "single_word", "lstrip", "rstrip"], st.booleans()))


@MANY
@given(
    added=st.lists(st.tuples(SPELLINGS, FLAGS), max_size=4, unique_by=lambda item: BertNormalizer()(item[0])),
    text=st.text("abAÉé中.< _1\t", max_size=20),
    repeats=st.sampled_from([1, 1, 500]),
    side=st.sampled_from(["left", "right"]),
)
def test_added_tokens_and_truncation(tmp_path_factory, added, text, repeats, side):
    pieces = ["[UNK]", "<s>", *"abe中.<_1", "##a", "##b", "##e", "ab", "##ba"]
    oracle = tokenizers.Tokenizer(tokenizers.models.WordPiece({p: i for i, p in enumerate(pieces)}))
    oracle.normalizer, oracle.pre_tokenizer = normalizers.BertNormalizer(), pre_tokenizers.BertPreTokenizer()
    oracle.post_processor = processors.TemplateProcessing("<s> <s> $A", special_tokens=[("<s>", 1)])
    # The oracle fails on a token that starts in whitespace that another has swallowed.
    swallows = any(flags["rstrip"] for _, flags in added)
    oracle.add_tokens(
        [tokenizers.AddedToken(s, **flags) for s, flags in added if not (swallows and s[0] in " 中")]
    )
    oracle.enable_truncation(30, direction=side)
    folder = tmp_path_factory.mktemp("added")
    oracle.save(str(folder / "tokenizer.json"))
    assert Tokenizer.load(folder).encode(text * repeats, 30) == oracle.encode(text * repeats).ids


def paired(oracle, first, second, max_length):
    cut = {"truncation": True, "max_length": max_length} if max_length else {}
    found = oracle([first], [second], return_token_type_ids=True, **cut)
    return found["input_ids"][0], found["token_type_ids"][0]


def assert_same_as_transformers(ours, folder):
    oracle = AutoTokenizer.from_pretrained(folder)
    for text in SAMPLES:
        assert ours.encode(text) == oracle(text)["input_ids"]
        assert ours.encode(text, 9) == oracle(text, truncation=True, max_length=9)["input_ids"]
        ids, segments = paired(oracle, text, SAMPLES[1], 12)
        if not ours.config.has_segments:  # test_contracts_oracle.py checks which tokenizers have none
            segments = [0] * len(ids)
        assert ours.encode_pair(text, SAMPLES[1], 12)[:2] == (ids, segments)
    assert (ours.mask_id, ours.pad_id) == (oracle.mask_token_id, oracle.pad_token_id)
    assert ours.vocab_size == len(oracle)
    assert ours.special_ids >= set(oracle.all_special_ids)
    assert (ours.model_max_length or int(1e30)) == oracle.model_max_length


def assert_saved_files_agree(ours, folder, model_type="bert"):
    folder.mkdir()
    stale = {
        "config.json": {"model_type": model_type},
        "added_tokens.json": {"dogs,": ours.vocab_size},
        "special_tokens_map.json": {"cls_token": "<x>", "additional_special_tokens": ["cats"]},
    }
    for file, value in stale.items():
        (folder / file).write_text(json.dumps(value))
    ours.write(folder)
    assert_same_as_transformers(ours, folder)
    assert_same_as_transformers(Tokenizer.load(folder), folder)
    assert not disagreements(ours, tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json")), SAMPLES)


GENERIC = {"tokenizer_class": "PreTrainedTokenizerFast"}
NEW_WORD = {"28996": {"content": "NewWord", "normalized": True, "single_word": True, "special": False}}
FOLDERS = {
    "no settings": {"tokenizer_config.json": {}},
    "lower case": {"tokenizer_config.json": {"do_lower_case": True}},
    "accents kept": {"tokenizer_config.json": {"do_lower_case": True, "strip_accents": False}},
    "accents stripped": {"tokenizer_config.json": {"do_lower_case": False, "strip_accents": True}},
    "chinese joined": {"tokenizer_config.json": {"tokenize_chinese_chars": False}},
    "left": {"tokenizer_config.json": {"truncation_side": "left", "max_len": 77}},
    "new roles": {"tokenizer_config.json": {"mask_token": "<m>", "cls_token": "<s>", "bos_token": "<x>"}},
    "no mask": {"tokenizer_config.json": {"mask_token": None}},
    "extra": {"tokenizer_config.json": {"additional_special_tokens": ["<e1>", "<m>"]}},
    "table": {"tokenizer_config.json": {"added_tokens_decoder": NEW_WORD}},
    "old added": {"tokenizer_config.json": {}, "added_tokens.json": {"<e1>": 28997, "NewWord": 28996}},
    "old specials": {
        "tokenizer_config.json": {"mask_token": "<x>"},
        "special_tokens_map.json": {"mask_token": {"content": "<m>", "normalized": True, "lstrip": True}},
    },
    "old extra": {
        "tokenizer_config.json": {},
        "special_tokens_map.json": {"additional_special_tokens": ["<e1>"]},
        "added_tokens.json": {"<e1>": 28996},
    },
    "generic": {"tokenizer_config.json": {**GENERIC, "do_lower_case": True, "pad_token": "[PAD]"}},
    "generic table": {"tokenizer_config.json": {**GENERIC, "added_tokens_decoder": NEW_WORD}},
}


@pytest.mark.parametrize(
    "case, source",
    [(c, s) for c in FOLDERS for s in ("tokenizer.json", "vocab.txt") if "generic" not in c or "json" in s],
)
def test_folders_are_read_and_written_as_transformers_reads_them(case, source, tmp_path):
    for file in (source, "config.json"):
        shutil.copy(downloaded(CASED) / file, tmp_path)
    for file, value in FOLDERS[case].items():
        (tmp_path / file).write_text(json.dumps(value))
    ours = Tokenizer.load(tmp_path)
    assert_same_as_transformers(ours, tmp_path)
    assert_saved_files_agree(ours, tmp_path / "saved")


@pytest.mark.parametrize("name", MODELS)
def test_checkpoints_as_published_and_as_transformers_saves_them(name, tmp_path):
    assert_same_as_transformers(pair(name)[0], downloaded(name))
    extended = AutoTokenizer.from_pretrained(downloaded(name))
    extended.add_tokens(["NewWord"])
    extended.add_special_tokens({"additional_special_tokens": ["<e1>"]})
    extended.save_pretrained(tmp_path)
    assert_same_as_transformers(Tokenizer.load(tmp_path), tmp_path)


@pytest.mark.parametrize("model_type", ["bert", "albert", "xlnet", "t5", "gpt2"])
@pytest.mark.parametrize("kind", ["wordpiece", "bpe"])
@pytest.mark.parametrize("lowercase", [True, False])
def test_a_learned_tokenizer_opens_elsewhere(model_type, kind, lowercase, tmp_path):
    size = 300 if kind == "bpe" else 90
    ours = Tokenizer.train(SAMPLES, size, kind=kind, lowercase=lowercase, specials=["<extra_id_0>"])
    assert_saved_files_agree(ours, tmp_path / "saved", model_type)


def test_lowercased_is_what_sentence_transformers_does(tmp_path):
    oracle = Transformer(CASED, do_lower_case=True).tokenizer
    ours = pair(CASED)[0].lowercased()
    assert [ours.encode(text) for text in SAMPLES] == oracle(SAMPLES)["input_ids"]
    assert_saved_files_agree(ours, tmp_path / "saved")


ROBERTA, GPT2, ALBERT = "FacebookAI/roberta-base", "openai-community/gpt2", "albert/albert-base-v2"
T5 = "google-t5/t5-small"
LARGE = ["FacebookAI/xlm-roberta-base", "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"]
SMALL = [ROBERTA, GPT2, ALBERT, T5, "google/flan-t5-small", "sentence-transformers/all-mpnet-base-v2"]
BUILT = ["xlnet", "electra"]
SUBWORD_PARTS = [
    *AWKWARD[:-1],
    *"▁ªﬁ①™ー😀\r\u0600\ufe0f\u0323\u0e33\u3000０7",
    *[
        "<mask>",
        "</s>",
        "<unk>",
        "<extra_id_7>",
        "<|endoftext|>",
        "<eop>",
        "'s",
        "'LL",
        "``",
        "''",
        "  ",
        " the",
    ],
    "\r\n",
    "." * 7,
]


def generated(count, seed=0):
    rng = random.Random(seed)
    limits = 0x250, 0x3400, min(len(EVERY_CHARACTER), 0x20000)

    def part():
        return (
            rng.choice(SUBWORD_PARTS)
            if rng.random() < 0.7
            else EVERY_CHARACTER[rng.randrange(rng.choice(limits))]
        )

    return ["".join(part() for _ in range(rng.randrange(16))) for _ in range(count)]


def folder_of(name, tmp_path):
    """XLNet's and ELECTRA's tokenizers are built by transformers, from other models' vocabularies."""
    if name == "electra":
        ElectraTokenizer.from_pretrained(downloaded(UNCASED)).save_pretrained(tmp_path)
    elif name == "xlnet":
        steps = json.loads((downloaded(T5) / "tokenizer.json").read_bytes())
        specials = ["<unk>", "<s>", "</s>", "<cls>", "<sep>", "<pad>", "<mask>", "<eod>", "<eop>"]
        vocab = [(token, 0.0) for token in specials] + list(map(tuple, steps["model"]["vocab"][3:32000]))
        charsmap = base64.b64decode(steps["normalizer"]["precompiled_charsmap"])
        XLNetTokenizer(vocab, _spm_precompiled_charsmap=charsmap).save_pretrained(tmp_path)
    return tmp_path if name in BUILT else downloaded(name)


@pytest.mark.parametrize("name", [*LARGE, *SMALL, *BUILT, *["distilbert/distilgpt2"] * WIDE])
def test_other_families_on_real_and_generated_text(name, data, tmp_path):
    folder = folder_of(name, tmp_path)
    ours, oracle = Tokenizer.load(folder), AutoTokenizer.from_pretrained(folder)
    real = sentences(data, "stsb-en", "stsb-zh")
    texts = real + generated(1500)
    for text, ids in zip(texts, oracle(texts)["input_ids"]):
        assert ours.encode(text) == ids, ascii(text)
        located, starts = ours.locate(text)
        assert ours.join(located)[0] == ids
        assert starts == sorted(starts) and all(0 <= start < len(text) for start in starts), ascii(text)

    rng = random.Random(0)
    for _ in range(200):  # short, since the oracle pairs every cut-off stretch with every other
        first, second = (" ".join(rng.sample(texts, rng.choice([1, 1, 3]))) for _ in "ab")
        limit = rng.choice([None, 9, 16, 17, 40])
        assert ours.encode_pair(first, second, limit)[:2] == paired(oracle, first, second, limit)
    for text in (" ".join(rng.sample(texts, 200)) for _ in range(10)):
        assert ours.encode(text, 24) == oracle(text, truncation=True, max_length=24)["input_ids"]
        for both in (text, real[0]), (real[0], text):
            assert ours.encode_pair(*both, 33)[:2] == paired(oracle, *both, 33)

    for text in real[::20]:
        found = oracle(text, return_offsets_mapping=True, add_special_tokens=False)
        starts = [len(text) - len(text[start:].lstrip()) for start, _ in found["offset_mapping"]]
        assert ours.locate(text)[1] == starts, text
        for skip in (False, True):
            assert ours.decode(ids := ours.encode(text), skip) == oracle.backend_tokenizer.decode(ids, skip)


@pytest.mark.parametrize("name", [*SMALL, *BUILT] if WIDE else [ROBERTA, GPT2, ALBERT, T5, "xlnet"])
def test_other_families_are_read_and_written_as_transformers_reads_them(name, tmp_path):
    folder = folder_of(name, tmp_path / "built")
    assert_same_as_transformers(ours := Tokenizer.load(folder), folder)
    assert_saved_files_agree(ours, tmp_path / "saved")
    extended = AutoTokenizer.from_pretrained(folder)
    extended.add_tokens(["NewWord"])
    extended.save_pretrained(tmp_path / "extended")
    assert_same_as_transformers(ours := Tokenizer.load(tmp_path / "extended"), tmp_path / "extended")
    assert_saved_files_agree(ours.lowercased(), tmp_path / "lowered")


@pytest.mark.parametrize(
    "name, files, config",
    [
        (ROBERTA, ["vocab.json", "merges.txt"], {}),
        (GPT2, ["vocab.json", "merges.txt"], {"add_prefix_space": True}),
        (ROBERTA, ["tokenizer.json"], {"add_prefix_space": True, "truncation_side": "left"}),
        (
            ALBERT,
            ["tokenizer.json"],
            {"do_lower_case": False, "keep_accents": True, "add_prefix_space": False},
        ),
        (T5, ["tokenizer.json"], {"truncation_side": "left"}),
        (GPT2, ["tokenizer.json"], GENERIC),
        ("google/flan-t5-small", ["tokenizer.json"], GENERIC),
    ],
)
def test_settings_of_other_families(name, files, config, tmp_path):
    for file in (*files, "config.json"):
        shutil.copy(downloaded(name) / file, tmp_path)
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(config))
    ours, oracle, texts = (
        Tokenizer.load(tmp_path),
        AutoTokenizer.from_pretrained(tmp_path),
        generated(1000, 1),
    )
    texts += [" ".join(texts[start : start + 400]) for start in range(0, 600, 30)]
    assert [ours.encode(text, 30) for text in texts] == oracle(texts, truncation=True, max_length=30)[
        "input_ids"
    ]
    assert [ours.locate(text)[0] for text in texts] == oracle(texts, add_special_tokens=False)["input_ids"]
    assert_saved_files_agree(ours, tmp_path / "saved")


def spec_of(step):
    return JsonConfig(json.loads(step.__getstate__()), "step")


@pytest.mark.parametrize("kind", ["NFD", "NFKD", "NFC", "NFKC", "StripAccents", "Lowercase", "Precompiled"])
def test_every_character_under_each_normaliser(kind):
    if kind == "Precompiled":
        oracle = tokenizers.Tokenizer.from_file(str(downloaded(T5) / "tokenizer.json")).normalizer
    else:
        oracle = getattr(normalizers, kind)()
    ours = Normalizer(spec_of(oracle))
    contexts = "{0}ª\u0301{0}\u0301 ª{0}" if kind == "Precompiled" else "e\u0345{0}\u0334\u0307{0}"
    for text in [
        *(" ".join(map(contexts.format, block)) for block in blocks(EVERY_CHARACTER)),
        *generated(500),
    ]:
        assert ours(text) == oracle.normalize_str(text)


@pytest.mark.parametrize(
    "oracle",
    [
        normalizers.Strip(),
        normalizers.Strip(left=False),
        normalizers.Replace(tokenizers.Regex(r"\s+"), "\\1"),
        normalizers.Replace(".", ""),
    ],
)
def test_stripping_and_replacing(oracle):
    ours = Normalizer(spec_of(oracle))
    for text in generated(1000):
        normalized, origins = ours.trace(text, 0)
        assert normalized == oracle.normalize_str(text) and len(origins) == len(normalized)


def test_every_character_splits_alike_for_bytes():
    oracle = pre_tokenizers.ByteLevel(add_prefix_space=False)
    ours = PreTokenizer(spec_of(oracle))
    for block in blocks(EVERY_CHARACTER):
        text = "".join(f"a{char}1{char}." for char in block)
        assert list(ours(text)) == [text[start:end] for _, (start, end) in oracle.pre_tokenize_str(text)]
