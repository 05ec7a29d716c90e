"""EmbeddingGemma, Nomic BERT, GTE and Qwen3-Reranker against transformers' classes, with random weights."""

import numpy as np
import pytest
import sentence_transformers as st
import torch
import transformers as hf
from random_models import DECODER, EMBEDDING_GEMMA, GEMMA, LONG, PAIRS, SHAPE, assert_close, edit, saved
from safetensors.torch import load_file, save_file
from sentence_transformers.sentence_transformer import modules

import tinyct
from helpers import ROWS, TEXTS
from tinyct import CrossEncoder, Encoder
from tinyct.nn.batch import Batch

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.errors.TinyctWarning")
IDS = np.random.default_rng(0).integers(6, 400, 150).tolist()
BODIES = {
    "embeddinggemma": (hf.Gemma3TextModel, EMBEDDING_GEMMA),
    "odd window": (hf.Gemma3TextModel, EMBEDDING_GEMMA | {"sliding_window": 7}),
    "gemma3": (hf.Gemma3ForCausalLM, GEMMA | {"rope_scaling": {"rope_type": "linear", "factor": 4.0}}),
    "nomic": (hf.NomicBertModel, SHAPE),
    "nomic mlm": (hf.NomicBertForMaskedLM, SHAPE),
    "gte": (hf.GteModel, SHAPE | {"type_vocab_size": 0}),
    "gte mlm": (hf.GteForMaskedLM, SHAPE),
}


@pytest.mark.parametrize("name", BODIES)
@torch.no_grad()
def test_states_and_logits_are_the_same(name, tmp_path, monkeypatch):
    theirs = saved(*BODIES[name], tmp_path)
    if name == "odd window":  # transformers rounds it as it saves
        edit(tmp_path / "config.json", sliding_window=7)
    ours, want = Encoder.load(tmp_path), theirs(torch.tensor([IDS]), output_hidden_states=True)
    for kernels in "on", "off":
        monkeypatch.setenv("TINYCT_KERNELS", kernels)
        states = ours.transformer(Batch.pack([IDS[:7], IDS]))[7:]
        assert_close(states.data, want.hidden_states[-1][0])
        assert len(ours.heads) == ("logits" in want)
        for head in ours.heads.values():
            assert_close(head(states, ours.transformer.tokens).data, want.logits[0])


def test_embeddinggemma_with_its_dense_layers_and_prompts(tmp_path):
    saved(*BODIES["embeddinggemma"], tmp_path / "body")
    dense = [
        modules.Dense(*shape, bias=False, activation_function=torch.nn.Identity())
        for shape in ((32, 64), (64, 32))
    ]
    stack = [modules.Transformer(str(tmp_path / "body")), modules.Pooling(32), *dense, modules.Normalize()]
    prompts = {"query": "task: search result | query: ", "document": "title: none | text: "}
    theirs = st.SentenceTransformer(modules=stack, prompts=prompts, device="cpu")
    theirs.save(str(tmp_path / "whole"))
    ours, texts = Encoder.load(tmp_path / "whole"), [LONG, " Škoda  😀\n\n▁▁a <eos> ", TEXTS[0]]
    assert [ours.tokenizer.encode(text) for text in texts] == theirs.tokenizer(texts)["input_ids"]
    assert_close(ours.encode_query(texts), theirs.encode_query(texts))
    tinyct.train("retrieval", ROWS["pair"], model=ours, steps=2, lr=0.01).model.save(tmp_path / "ours")
    again = st.SentenceTransformer(str(tmp_path / "ours"), device="cpu")
    assert_close(ours.encode_document(texts), again.encode_document(texts))


@torch.no_grad()
def test_nomics_published_config_needs_no_remote_code(tmp_path):
    theirs = saved(hf.NomicBertModel, SHAPE | {"rope_theta": 500.0}, tmp_path)
    published = {
        "n_embd": 32,
        "n_layer": 3,
        "n_head": 4,
        "n_inner": 24,
        "n_positions": 300,
        "vocab_size": 400,
    }
    published |= {"activation_function": "swiglu", "rotary_emb_base": 500, "rotary_emb_fraction": 1.0}
    published |= {
        "prenorm": False,
        "qkv_proj_bias": False,
        "rotary_scaling_factor": None,
        "type_vocab_size": 2,
    }
    (tmp_path / "config.json").unlink()
    edit(tmp_path / "config.json", model_type="nomic_bert", auto_map={"AutoModel": "a--b.Model"}, **published)
    assert "encoder.layers.0.attn.Wqkv.weight" in load_file(tmp_path / "model.safetensors")
    want = theirs(torch.tensor([IDS])).last_hidden_state[0]
    assert_close(Encoder.load(tmp_path).transformer(Batch.pack([IDS])).data, want)
    Encoder.load(tmp_path).save(tmp_path / "ours")
    assert_close(hf.AutoModel.from_pretrained(tmp_path / "ours")(torch.tensor([IDS]))[0][0], want)


@pytest.mark.parametrize("base, factor", [(500_000, 2.0), (20_000, 8.0)])
@torch.no_grad()
def test_gtes_published_config_needs_no_remote_code(base, factor, tmp_path):
    """transformers has no NTK scaling, so its model is given the frequencies of GTE's published formula."""
    theirs = saved(hf.GteModel, SHAPE, tmp_path)
    theirs.rotary_emb.inv_freq[:] = (base * factor) ** -(torch.arange(0, 8, 2) / 8) / factor ** (2 / 8)
    published = {
        "model_type": "new",
        "position_embedding_type": "rope",
        "auto_map": {"AutoModel": "a--b.Model"},
    }
    published |= {"rope_theta": base, "rope_scaling": {"type": "ntk", "factor": factor}, "pack_qkv": True}
    edit(tmp_path / "config.json", drop=["rope_parameters"], **published)
    weights = load_file(tmp_path / "model.safetensors")
    save_file(
        {"new." + name.removeprefix("new."): x for name, x in weights.items()}, tmp_path / "model.safetensors"
    )
    want = theirs(torch.tensor([IDS])).last_hidden_state[0]
    assert_close(Encoder.load(tmp_path).transformer(Batch.pack([IDS])).data, want)
    Encoder.load(tmp_path).save(tmp_path / "ours")
    assert_close(hf.AutoModel.from_pretrained(tmp_path / "ours")(torch.tensor([IDS]))[0][0], want)


# Qwen3-Reranker's prompt, as its model card gives it.
PREFIX = (
    "<|im_start|>system\nJudge whether the Document meets the requirements based on the Query and the "
    'Instruct provided. Note that the answer can only be "yes" or "no".<|im_end|>\n<|im_start|>user\n'
)
SUFFIX = "<|im_end|>\n<|im_start|>assistant\n<think>\n\n</think>\n\n"
WEB = "Given a web search query, retrieve relevant passages that answer the query"


@torch.no_grad()
def yes_probabilities(model, folder, instruction=WEB, max_length=600):
    tokenizer = hf.AutoTokenizer.from_pretrained(folder)
    before, after = tokenizer.encode(PREFIX), tokenizer.encode(SUFFIX)
    scores = []
    for query, document in PAIRS:
        middle = tokenizer.encode(f"<Instruct>: {instruction}\n<Query>: {query}\n<Document>: {document}")
        ids = before + middle[: max_length - len(before) - len(after)] + after
        logits = model(torch.tensor([ids])).logits[0, -1, tokenizer.convert_tokens_to_ids(["no", "yes"])]
        scores.append(logits.softmax(0)[1].item())
    return scores


@pytest.fixture
def qwen(tmp_path):
    settings = DECODER | {"tie_word_embeddings": True, "max_position_embeddings": 600}
    model = saved(hf.Qwen3ForCausalLM, settings, tmp_path)
    (tmp_path / "chat_template.jinja").write_text("{{ messages[0].content }}")
    return model


def test_qwen3_reranker_as_its_yes_and_no(qwen, tmp_path):
    assert_close(CrossEncoder.load(tmp_path).predict(PAIRS), yes_probabilities(qwen, tmp_path))
    cut = yes_probabilities(qwen, tmp_path, max_length=255)
    assert_close(CrossEncoder.load(tmp_path, max_length=255).predict(PAIRS), cut)
    assert cut != yes_probabilities(qwen, tmp_path)


def test_qwen3_reranker_as_sentence_transformers_saves_it(qwen, tmp_path):
    CrossEncoder.load(tmp_path).save(tmp_path / "ours")  # for a template that takes pairs
    (tmp_path / "ours/chat_template.jinja").rename(tmp_path / "chat_template.jinja")
    theirs = st.CrossEncoder(str(tmp_path), device="cpu")
    theirs.save(str(tmp_path / "theirs"))
    assert_close(CrossEncoder.load(tmp_path / "theirs").predict(PAIRS), theirs.predict(PAIRS))
    general = tmp_path / "theirs/config_sentence_transformers.json"
    edit(general, prompts={"query": "Find the dog"}, default_prompt_name="query")
    theirs_asked = yes_probabilities(qwen, tmp_path, "Find the dog")
    assert_close(CrossEncoder.load(tmp_path / "theirs").predict(PAIRS), theirs_asked)


def test_qwen3_reranker_converted_to_a_classifier_and_fine_tuned(qwen, tmp_path):
    want = yes_probabilities(qwen, tmp_path)
    no, yes = hf.AutoTokenizer.from_pretrained(tmp_path).convert_tokens_to_ids(["no", "yes"])
    converted = hf.Qwen3ForSequenceClassification.from_pretrained(tmp_path, num_labels=1)
    converted.score.weight.data[0] = qwen.lm_head.weight[yes] - qwen.lm_head.weight[no]
    converted.save_pretrained(tmp_path)
    assert_close(CrossEncoder.load(tmp_path).predict(PAIRS), want)

    rows = [(*pair, n % 2) for n, pair in enumerate(PAIRS)]
    tinyct.train("classify", rows, model=tmp_path, steps=2, lr=0.01, out=tmp_path / "tuned")
    tuned = CrossEncoder.load(tmp_path / "tuned").predict(PAIRS)
    assert abs(tuned - want).max() > 0.01
    assert_close(tuned, st.CrossEncoder(str(tmp_path / "tuned"), device="cpu").predict(PAIRS))
