"""For each family and head: train a step here, save, open the whole folder there, and compare."""

import numpy as np
import pytest
import sentence_transformers as st
import torch
import transformers as hf
from random_models import DECODER, EMBEDDING_GEMMA, GEMMA, PAIRS, SHAPE, assert_close, edit, saved

import tinyct
from helpers import CORPUS, ROWS, TEXTS
from tinyct.models.checkpoints.families import FAMILIES, TRANSFORMER
from tinyct.models.sequence_classification import all_logits
from tinyct.nn.batch import Batch
from tinyct.nn.block import Encoded

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.errors.TinyctWarning")
ENDS = dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2)
SETTINGS = {
    "distilbert": {"vocab_size": 400, "dim": 32, "n_layers": 2, "n_heads": 4, "hidden_dim": 24},
    "albert": SHAPE | {"embedding_size": 16},
    "electra": SHAPE | {"embedding_size": 16},
    "mpnet": SHAPE | {"pad_token_id": 1},
    "xlnet": {"vocab_size": 400, "d_model": 32, "n_layer": 2, "n_head": 4, "d_inner": 24},
    "t5": {"vocab_size": 400, "d_model": 32, "d_kv": 8, "d_ff": 24, "num_layers": 2, "num_heads": 4},
    "gpt2": {"vocab_size": 400, "n_embd": 32, "n_layer": 2, "n_head": 4} | ENDS,
    "modernbert": SHAPE | ENDS | {"local_attention": 6},
    **dict.fromkeys(["llama", "qwen2", "qwen3"], DECODER),
    "gemma3_text": GEMMA,
    "gte": SHAPE | {"type_vocab_size": 2},
}
# For each head, and for the pooled vector: an objective that trains it, its data, and transformers' class.
TRAINING = {
    "vector": ("simcse", TEXTS, None),
    "classifier": ("classify", ROWS["labelled pair"], hf.AutoModelForSequenceClassification),
    "tagger": ("tag", ROWS["tagged"], hf.AutoModelForTokenClassification),
    "mlm": ("roberta", CORPUS, hf.AutoModelForMaskedLM),
    "lm": ("gpt", CORPUS, hf.AutoModelForCausalLM),
    "decoder": ("t5", CORPUS, hf.AutoModelForSeq2SeqLM),
    "nsp": ("bert", CORPUS, hf.AutoModelForPreTraining),
    "discriminator": ("electra", CORPUS, hf.AutoModelForPreTraining),
    "span": ("cogltx", ROWS["question"], hf.AutoModelForQuestionAnswering),
}
CASES = [
    (name, head)
    for name, family in FAMILIES.items()
    if family.kind == TRANSFORMER
    for head in ("vector", *family.heads)
]


@pytest.mark.parametrize("name, head", CASES)
def test_a_trained_model_gives_the_same_answers_there(name, head, tmp_path):
    family = FAMILIES[name]
    objective, rows, auto = TRAINING[head]
    settings = EMBEDDING_GEMMA if (name, head) == ("gemma3_text", "vector") else SETTINGS.get(name, SHAPE)
    saved(getattr(hf, family.name + family.body), settings, tmp_path / "start")
    # A tokenizer that is not told to give segments, as ALBERT's, XLNet's and the generic class are not.
    edit(
        tmp_path / "start/tokenizer_config.json",
        drop=["model_input_names"] * (name in ("bert", "albert", "xlnet")),
    )
    if name in ("distilbert", "t5", "gpt2", "llama", "modernbert", "mpnet"):  # these take no segments there
        edit(tmp_path / "start/tokenizer_config.json", model_input_names=["input_ids", "attention_mask"])
    objective = "xlnet" if (name, head) == ("xlnet", "lm") else objective
    options = {"steps": 1, "lr": 0.01, "batch_size": 2, "max_length": 48, "dropout": 0.1}
    ours = tinyct.train(objective, rows, model=tmp_path / "start", **options).model
    ours.save(tmp_path)
    if head == "vector":
        assert_close(
            ours.encode(TEXTS),
            st.SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS, batch_size=1),
        )
        return

    theirs, found = auto.from_pretrained(tmp_path, output_loading_info=True)
    assert not found["missing_keys"], found
    texts = PAIRS[0] if head in ("classifier", "nsp", "span") else PAIRS[0][1:]
    inputs = hf.AutoTokenizer.from_pretrained(tmp_path)(*texts, return_tensors="pt")
    ids, segments = ours.tokenizer.join(*map(ours.tokenizer.encode_without_special_tokens, texts))
    assert inputs["input_ids"].tolist() == [ids]
    batch = Batch.pack([ids], segments=[segments])
    states, module, tokens = ours.transformer(batch), ours.heads[head], ours.transformer.tokens
    if head == "decoder":
        inputs["decoder_input_ids"] = torch.tensor([[0, 7, 8]])
        states = module.states(Batch.pack([[0, 7, 8]]), Encoded(states, batch.offsets), tokens)
    want = theirs(**inputs)
    if head == "classifier":
        assert_close(np.concatenate([*all_logits(ours, [texts])]), want.logits)
    elif head == "nsp":
        assert_close(module(states[:1]).data, want.get("seq_relationship_logits", want.get("sop_logits")))
    elif head == "span":
        assert_close(module(states).data.T, torch.cat([want.start_logits, want.end_logits]))
    else:
        logits = module(states, tokens) if head in ("mlm", "lm", "decoder") else module(states)
        assert_close(logits.data.squeeze(), want.logits.squeeze())
