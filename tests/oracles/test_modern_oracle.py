"""ModernBERT, Llama and Qwen against transformers: small random models, and two real checkpoints."""

import numpy as np
import pytest
import torch
import transformers as hf
from random_models import saved
from sentence_transformers import SentenceTransformer
from torch.nn import functional

import tinyct
from helpers import CORPUS, ROWS, TEXTS, set_up
from tinyct import Encoder, Tokenizer, nn, tasks
from tinyct.models.sequence_classification import class_logits
from tinyct.nn.batch import Batch

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.errors.TinyctWarning")
GRANITE, SMOL = "ibm-granite/granite-embedding-small-english-r2", "HuggingFaceTB/SmolLM2-135M-Instruct"
IDS = np.random.default_rng(0).integers(6, 300, 150).tolist()

SHAPE = {"vocab_size": 320, "hidden_size": 32, "num_hidden_layers": 3, "num_attention_heads": 4}
SHAPE |= {"intermediate_size": 24, "bos_token_id": 0, "pad_token_id": 1, "eos_token_id": 2}
ENCODER = SHAPE | {
    "local_attention": 6,
    "global_attn_every_n_layers": 2,
    "cls_token_id": 0,
    "sep_token_id": 2,
}
ENCODER |= {"global_rope_theta": 500.0, "local_rope_theta": 20.0}
BIASED = ENCODER | dict.fromkeys(["attention_bias", "mlp_bias", "norm_bias", "classifier_bias"], True)
DECODER = SHAPE | {"num_key_value_heads": 2, "rope_theta": 300.0}
LLAMA3 = {"rope_type": "llama3", "factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0}
LLAMA3 |= {"original_max_position_embeddings": 64}
SLIDING = {"use_sliding_window": True, "sliding_window": 5, "max_window_layers": 1}
LANGUAGE_MODELS = {
    "modernbert": (hf.ModernBertForMaskedLM, ENCODER),
    "llama": (hf.LlamaForCausalLM, DECODER),
    "qwen2": (hf.Qwen2ForCausalLM, DECODER | SLIDING | {"tie_word_embeddings": True}),
    "qwen3": (hf.Qwen3ForCausalLM, DECODER | {"head_dim": 16}),
}
VARIANTS = {
    "biases": (
        hf.ModernBertForMaskedLM,
        BIASED | {"tie_word_embeddings": False, "hidden_activation": "silu"},
    ),
    "llama3": (
        hf.LlamaForCausalLM,
        DECODER | {"rope_scaling": LLAMA3, "attention_bias": True, "mlp_bias": True},
    ),
    "linear": (hf.LlamaForCausalLM, SHAPE | {"rope_scaling": {"rope_type": "linear", "factor": 3.0}}),
}


def small(kind, settings, folder):
    """Their model with random weights, and ours from its files."""
    theirs = saved(kind, settings, folder, with_tokenizer=False)
    Tokenizer.train(TEXTS, 320, kind="bpe").save(folder)
    return Encoder.load(folder), theirs


def assert_close(got, expected):
    expected = np.asarray(expected)
    np.testing.assert_allclose(got, expected, rtol=0, atol=1e-4 * max(np.abs(expected).max(), 1))


def reopened(ours, kind, folder):
    ours.save(folder)
    model, found = kind.from_pretrained(folder, output_loading_info=True)
    assert not any(found.values()), found
    return model


@pytest.mark.parametrize("name", LANGUAGE_MODELS | VARIANTS)
@torch.no_grad()
def test_states_and_logits_are_the_same_and_a_save_opens(name, tmp_path, monkeypatch):
    ours, theirs = small(*(LANGUAGE_MODELS | VARIANTS)[name], tmp_path)
    want = theirs(torch.tensor([IDS]), output_hidden_states=True)
    (head,) = ours.heads.values()
    for kernels in "on", "off":
        monkeypatch.setenv("TINYCT_KERNELS", kernels)
        states = [x[7:] for x in ours.transformer.states(Batch.pack([IDS[:7], IDS]))]
        for got, expected in zip(states, want.hidden_states, strict=True):
            assert_close(got.data, expected[0])
        assert_close(head(states[-1], ours.transformer.tokens).data, want.logits[0])
    again = reopened(ours, type(theirs), tmp_path / "ours")
    assert torch.equal(again(torch.tensor([IDS])).logits, want.logits)
    assert Encoder.load(tmp_path / "ours").transformer.config == ours.transformer.config


@pytest.mark.parametrize("name", ["modernbert", "qwen3"])
@torch.no_grad()
def test_attention_weights_are_the_same(name, tmp_path):
    ours, theirs = small(*LANGUAGE_MODELS[name], tmp_path)
    theirs.set_attn_implementation("eager")
    want = theirs(torch.tensor([ours.tokenizer.encode(TEXTS[2])]), output_attentions=True).attentions
    assert_close(ours.attention_weights(TEXTS[2]), torch.cat(want))


@pytest.mark.parametrize("name", LANGUAGE_MODELS)
def test_training_follows_pytorch(name, tmp_path):
    """SimCSE without dropout, and each gradient's norm."""
    ours, theirs = small(*LANGUAGE_MODELS[name], tmp_path)
    body, steps, records = theirs.base_model, 5, []
    optimizer = torch.optim.AdamW(body.parameters(), 1e-3, weight_decay=0)
    schedule = hf.get_linear_schedule_with_warmup(optimizer, 0, steps)
    for _ in range(steps):
        states = [body(torch.tensor([ours.tokenizer.encode(text)])).last_hidden_state[0] for text in TEXTS]
        h = functional.normalize(torch.stack([x.mean(0) if name == "modernbert" else x[-1] for x in states]))
        loss = functional.cross_entropy(h @ h.T / 0.3, torch.arange(len(TEXTS)))
        loss.backward()
        records.append((loss.item(), torch.nn.utils.clip_grad_norm_(body.parameters(), 1.0).item()))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    history = tinyct.train("simcse", TEXTS, model=ours, steps=steps, lr=1e-3, weight_decay=0, temperature=0.3)
    np.testing.assert_allclose([(r["loss"], r["grad_norm"]) for r in history], records, rtol=1e-3)
    assert records[-1][0] < records[0][0]
    with torch.no_grad():
        trained = reopened(ours, hf.AutoModel, tmp_path / "ours")
        assert_close(ours.transformer(Batch.pack([IDS])).data, trained(torch.tensor([IDS]))[0][0])


@pytest.mark.parametrize("name", ["llama", "qwen2", "qwen3"])
@torch.no_grad()
def test_greedy_text_is_the_same_after_train_gpt(name, tmp_path):
    ours, _ = small(*LANGUAGE_MODELS[name], tmp_path)
    with torch.enable_grad():
        tinyct.train("gpt", CORPUS, model=ours, steps=2, max_length=32)
    theirs = reopened(ours, hf.AutoModelForCausalLM, tmp_path / "ours")
    prompt = ours.tokenizer.encode("the dog")[:-1]  # with the start token
    spare = [*range(ours.tokenizer.vocab_size, 320)] or None
    ids = theirs.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False, suppress_tokens=spare)
    expected = ours.tokenizer.decode(ids[0, len(prompt) :].tolist(), skip_special_tokens=True)
    assert len(expected) > 10 and tasks.generate(ours, "the dog", greedy=True, max_tokens=20) == expected


def test_gpts_loss_is_theirs_after_the_start_token(tmp_path):
    ours, theirs = small(*LANGUAGE_MODELS["llama"], tmp_path)
    objective, windows = set_up("gpt", CORPUS, ours)
    objective.encoder.save(tmp_path)  # set_up has moved the weights
    (sample,) = batch = objective.prepare([windows[0]], np.array([0]))
    ids = torch.tensor([[*sample.ids, sample.targets["next"][1][-1]]])
    labels = ids.index_fill(1, torch.tensor(1), -100)  # the first token of text is given
    expected = type(theirs).from_pretrained(tmp_path)(ids, labels=labels).loss.item()
    assert ids[0, 0] == 0 and ids.shape[1] <= 33
    assert objective.loss(objective.embed(batch), batch).item() == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize(
    "kind, settings",
    [
        (hf.ModernBertForSequenceClassification, ENCODER),
        (hf.ModernBertForSequenceClassification, BIASED | {"classifier_pooling": "mean"}),
        (hf.ModernBertForTokenClassification, ENCODER | {"classifier_activation": "silu"}),
        (hf.Qwen3ForTokenClassification, DECODER),
    ],
)
@torch.no_grad()
def test_classifiers_and_taggers_give_the_same_logits(kind, settings, tmp_path):
    ours, theirs = small(kind, settings | {"num_labels": 3}, tmp_path)
    (head,), batch = ours.heads, Batch.pack([IDS])
    got = class_logits(ours, batch)[0] if head == "classifier" else ours.heads[head](ours.transformer(batch))
    for model in theirs, reopened(ours, kind, tmp_path / "ours"):
        assert_close(got.data, model(torch.tensor([IDS])).logits[0])


def test_a_new_classifier_starts_from_the_mlm_head_and_opens_there(tmp_path):
    ours, theirs = small(*LANGUAGE_MODELS["modernbert"], tmp_path)
    head = ours.head("classifier", nn.normal(0))
    np.testing.assert_array_equal(head.dense.weight.data, theirs.head.dense.weight.detach())
    np.testing.assert_array_equal(head.norm.weight.data, theirs.head.norm.weight.detach())
    tinyct.train("classify", ROWS["labelled text"], model=ours, steps=2, lr=0.01)
    trained = reopened(ours, hf.AutoModelForSequenceClassification, tmp_path / "ours")
    assert_close(class_logits(ours, Batch.pack([IDS])).data, trained(torch.tensor([IDS])).logits.detach())


def test_a_plain_decoder_is_pooled_as_sentence_transformers_pools_it(tmp_path):
    ours, _ = small(*LANGUAGE_MODELS["qwen3"], tmp_path)
    assert ours.pooling.modes == ("lasttoken",)
    assert_close(ours.encode(TEXTS), SentenceTransformer(str(tmp_path), device="cpu").encode(TEXTS))


def test_a_real_modernbert_gives_the_same_vectors(monkeypatch):
    texts = [TEXTS[2], "Škoda  Ōsaka [MASK] cre\u0300me 😀\n\n     一个男人", " ".join(TEXTS * 4)]
    ours = Encoder.load(GRANITE)
    theirs = SentenceTransformer(GRANITE, device="cpu", model_kwargs={"dtype": torch.float32})
    ids = [ours.tokenizer.encode(text) for text in texts]
    assert ids == theirs.tokenizer(texts)["input_ids"] and len(ids[2]) > 290
    expected = theirs.encode(texts, batch_size=1)
    for kernels in "on", "off":
        monkeypatch.setenv("TINYCT_KERNELS", kernels)
        assert_close(ours.encode(texts), expected)


@torch.no_grad()
def test_a_real_llama_writes_the_same_50_tokens(monkeypatch):
    """Each token of our text is their likeliest after the ones before it, which takes them one pass."""
    prompt = "The printing press was invented in 1440, and"
    ours, tokenizer = Encoder.load(SMOL), hf.AutoTokenizer.from_pretrained(SMOL)
    text = prompt + tasks.generate(ours, prompt, greedy=True)
    ids = tokenizer(text)["input_ids"]
    assert ids == ours.tokenizer.encode(text) and len(ids) == len(tokenizer(prompt)["input_ids"]) + 50
    theirs = hf.AutoModelForCausalLM.from_pretrained(SMOL, dtype=torch.float32)
    want = theirs(torch.tensor([ids]), output_hidden_states=True)
    assert want.logits[0, -51:-1].argmax(dim=1).tolist() == ids[-50:]
    for kernels in "on", "off":
        monkeypatch.setenv("TINYCT_KERNELS", kernels)
        for got, expected in zip(ours.transformer.states(Batch.pack([ids])), want.hidden_states, strict=True):
            assert_close(got.data, expected[0])
