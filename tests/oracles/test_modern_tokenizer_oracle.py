"""The tokenizers of Llama 2, Llama 3 and Qwen, with small vocabularies, against Hugging Face's."""

import json

import numpy as np
import pytest
import tokenizers
import transformers as hf
from test_tokenizer_oracle import EVERY_CHARACTER
from tokenizers import decoders, models, normalizers, pre_tokenizers, processors, trainers

from helpers import TEXTS
from tinyct.io.storage.json_config import JsonConfig
from tinyct.text.tokenizer import Tokenizer
from tinyct.text.tokenizer.pre_tokenizer import LLAMA3_WORD, QWEN_WORD, PreTokenizer

PARTS = [
    *"aS1٣²é中😀▁.!' \t\n\r\xa0ſ\u0301",
    "  ",
    "'LL",
    "'s",
    "12345",
    " the",
    "dog",
    "<s>",
    "</s>",
    "\n\n",
]
RNG = np.random.default_rng(0)
SAMPLES = ["", *TEXTS, *("".join(RNG.choice(PARTS, n % 12)) for n in range(400))]
SPECIALS = ["<unk>", "<s>", "</s>"]


def split(word):
    return pre_tokenizers.Split(tokenizers.Regex(word), "isolated")


def trained(pre_tokenizer, **alphabet):
    learner = tokenizers.Tokenizer(models.BPE())
    learner.pre_tokenizer = pre_tokenizer
    trainer = trainers.BpeTrainer(vocab_size=400, special_tokens=SPECIALS, show_progress=False, **alphabet)
    learner.train_from_iterator([*TEXTS, "12345  it's é\n\n"] * 2, trainer)
    model = json.loads(learner.to_str())["model"]
    return model["vocab"], [*map(tuple, model["merges"])]


def finished(model, normalizer, pre_tokenizer, decoder):
    oracle = tokenizers.Tokenizer(model)
    oracle.normalizer, oracle.pre_tokenizer, oracle.decoder = normalizer, pre_tokenizer, decoder
    oracle.add_special_tokens(SPECIALS)
    oracle.post_processor = processors.TemplateProcessing("<s> $A", "<s> $A <s> $B", [("<s>", 1)])
    return oracle


def byte_level(first, ignore_merges=False):
    steps = pre_tokenizers.Sequence([first, pre_tokenizers.ByteLevel(False, use_regex=False)])
    vocab, merges = trained(steps, initial_alphabet=pre_tokenizers.ByteLevel.alphabet())
    model = models.BPE(vocab, merges[::2], ignore_merges=ignore_merges)  # so that some words have no merges
    return finished(model, normalizers.NFC(), steps, decoders.ByteLevel())


def by_character(scheme, words_apart=True, bytes_known=256):
    vocab, merges = trained(pre_tokenizers.Metaspace(split=words_apart))
    vocab |= {f"<0x{n:02X}>": len(vocab) + n for n in range(bytes_known)}
    model = models.BPE(vocab, merges, unk_token="<unk>", byte_fallback=True, fuse_unk=True)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1)]
    decoder = decoders.Sequence(steps[:-1] if scheme == "never" else steps)
    if scheme is None:  # as Llama 2 first had it
        normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
        return finished(model, normalizer, None, decoder)
    return finished(model, None, pre_tokenizers.Metaspace(prepend_scheme=scheme, split=False), decoder)


ORACLES = {
    "qwen": lambda: byte_level(split(QWEN_WORD)),
    "llama3": lambda: byte_level(split(LLAMA3_WORD), ignore_merges=True),
    "digit": lambda: byte_level(pre_tokenizers.Digits(True)),
    "digits": lambda: byte_level(pre_tokenizers.Digits(False)),
    "llama2": lambda: by_character(None),
    "first": lambda: by_character("first"),
    "never": lambda: by_character("never"),
    "pieces across words": lambda: by_character("always", words_apart=False),
    "few bytes": lambda: by_character("first", bytes_known=0),
}


@pytest.mark.parametrize("name", ORACLES)
def test_a_tokenizer_json_is_followed_and_saved(name, tmp_path):
    oracle = ORACLES[name]()
    oracle.save(str(tmp_path / "tokenizer.json"))
    ours = Tokenizer.load(tmp_path)
    ours.save(tmp_path / "ours")
    again = tokenizers.Tokenizer.from_file(str(tmp_path / "ours/tokenizer.json"))
    for text in SAMPLES:
        ids = oracle.encode(text).ids
        assert ours.encode(text) == ids == again.encode(text).ids, text
        assert ours.decode(ids, skip_special_tokens=True) == oracle.decode(ids) == again.decode(ids), text
        located, starts = ours.locate(text)
        assert located == ids[1:] and starts == sorted(starts) and set(starts) <= set(range(len(text))), text
    long = " ".join(TEXTS * 40)
    assert ours.encode(long, 20) == oracle.encode(long).ids[:20]


@pytest.mark.parametrize(
    "name, model_type, stated",
    [
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer"}),
        ("llama2", "llama", {"tokenizer_class": "LlamaTokenizer", "legacy": True, "add_eos_token": True}),
        ("first", "llama", {"tokenizer_class": "LlamaTokenizerFast", "add_prefix_space": False}),
        ("llama3", "llama", {"tokenizer_class": "LlamaTokenizerFast"}),
        ("llama3", "llama", {}),
        ("digits", "qwen2", {"tokenizer_class": "GPT2Tokenizer"}),
        ("digits", "qwen3", {"tokenizer_class": "GPT2Tokenizer"}),
        ("llama3", "qwen3", {"tokenizer_class": "PreTrainedTokenizerFast"}),
        (
            "llama3",
            "qwen3",
            {"tokenizer_class": "Qwen2Tokenizer", "unk_token": None, "add_prefix_space": True},
        ),
        ("qwen", "qwen3", {}),
        ("digits", "modernbert", {"tokenizer_class": "RobertaTokenizer"}),
    ],
)
def test_the_class_is_the_one_that_transformers_takes(name, model_type, stated, tmp_path):
    ORACLES[name]().save(str(tmp_path / "tokenizer.json"))
    (tmp_path / "tokenizer_config.json").write_text(json.dumps(stated))
    (tmp_path / "config.json").write_text(json.dumps({"model_type": model_type}))
    ours, theirs = Tokenizer.load(tmp_path), hf.AutoTokenizer.from_pretrained(tmp_path)
    end = [theirs.eos_token_id] if stated.get("add_eos_token") else []  # which transformers 5 leaves out
    expected = [ids + end for ids in theirs(SAMPLES)["input_ids"]]
    assert [*map(ours.encode, SAMPLES)] == expected
    assert [ours.decode(ids, True) for ids in expected] == theirs.batch_decode(
        expected, skip_special_tokens=True
    )
    ours.save(tmp_path)
    assert hf.AutoTokenizer.from_pretrained(tmp_path)(SAMPLES)["input_ids"] == expected
    assert [*map(Tokenizer.load(tmp_path).encode, SAMPLES)] == expected


@pytest.mark.parametrize(
    "oracle", [split(LLAMA3_WORD), pre_tokenizers.Digits(False)], ids=["Split", "Digits"]
)
def test_every_character_is_split_alike(oracle):
    ours = PreTokenizer(JsonConfig(json.loads(oracle.__getstate__()), "pre_tokenizer"))
    assert [*ours(EVERY_CHARACTER)] == [word for word, _ in oracle.pre_tokenize_str(EVERY_CHARACTER)]
