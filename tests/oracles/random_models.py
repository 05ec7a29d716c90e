"""Small models of transformers' own classes with random weights, saved as folders that tinyct opens."""

import json

import numpy as np
import tokenizers
import torch
import transformers as hf
from tokenizers import models, pre_tokenizers, processors, trainers

from helpers import TEXTS
from tinyct import Tokenizer

SHAPE = {"vocab_size": 400, "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
SHAPE |= {"intermediate_size": 24, "max_position_embeddings": 300, "pad_token_id": 0}
DECODER = SHAPE | {"num_key_value_heads": 2, "head_dim": 16, "bos_token_id": 2, "eos_token_id": 1}
GEMMA = DECODER | {"sliding_window": 12, "query_pre_attn_scalar": 24}
GEMMA |= {"layer_types": ["sliding_attention", "sliding_attention", "full_attention"]}
EMBEDDING_GEMMA = GEMMA | {"use_bidirectional_attention": True}
LONG = " ".join(TEXTS)  # longer than any window
PAIRS = [(TEXTS[0], TEXTS[2]), ("what do dogs do?", TEXTS[5] + "\n"), (" a ", LONG[:150])]


def saved(kind, settings, folder, with_tokenizer=True):
    """Their model, with weights far from their start. Its folder gets a tokenizer of its family."""
    torch.manual_seed(0)
    model = kind(kind.config_class(**json.loads(json.dumps(settings)))).eval()
    for p in model.parameters():
        p.data += 0.15 * torch.randn(p.shape)
    model.save_pretrained(folder)
    if not with_tokenizer:
        return model
    if "Gemma" in kind.__name__:
        gemma_tokenizer().save_pretrained(folder)
    elif "Qwen" in kind.__name__:
        qwen_tokenizer().save_pretrained(folder)
    else:
        Tokenizer.train(TEXTS, 120).save(folder)
    return model


def _learned(splitter, size, **training):
    learner = tokenizers.Tokenizer(models.BPE())
    learner.pre_tokenizer = splitter
    texts = [*TEXTS, *["yes", "no", "?\n"] * 9]
    learner.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=size, **training))
    model = json.loads(learner.to_str())["model"]
    return {"vocab": model["vocab"], "merges": [tuple(pair) for pair in model["merges"]]}


def gemma_tokenizer():
    specials = ["<pad>", "<eos>", "<bos>", "<unk>", "<mask>", *(f"<0x{n:02X}>" for n in range(256))]
    tokenizer = hf.GemmaTokenizer(
        **_learned(pre_tokenizers.Metaspace(split=False), 390, special_tokens=specials)
    )
    tokenizer.add_tokens([tokenizers.AddedToken(text, normalized=False) for text in ("\n\n", "▁▁")])
    tokenizer.backend_tokenizer.post_processor = processors.TemplateProcessing(
        "<bos> $A <eos>", "<bos> $A <eos> <bos>:1 $B:1 <eos>:1", [("<bos>", 2), ("<eos>", 1)]
    )
    return tokenizer


def qwen_tokenizer():
    splitter = pre_tokenizers.ByteLevel(add_prefix_space=False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    tokenizer = hf.Qwen2Tokenizer(
        **_learned(splitter, 390, initial_alphabet=alphabet, special_tokens=["<|endoftext|>"])
    )
    tokenizer.add_tokens(["<|im_start|>", "<|im_end|>", "<think>", "</think>"], special_tokens=True)
    return tokenizer


def edit(file, drop=(), **changes):
    values = json.loads(file.read_text()) if file.exists() else {}
    file.write_text(json.dumps({key: value for key, value in values.items() if key not in drop} | changes))


def assert_close(got, expected):
    expected = np.asarray(expected.detach() if torch.is_tensor(expected) else expected)
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4)
