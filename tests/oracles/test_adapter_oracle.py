"""A LoRA adapter, merged as it loads, against PEFT's unmerged one."""

import peft
import pytest
import sentence_transformers as st
import torch
import transformers as hf
from random_models import DECODER, EMBEDDING_GEMMA, SHAPE, assert_close, edit, saved

from helpers import TEXTS
from tinyct import Encoder, TinyctError
from tinyct.models.sequence_classification import class_logits
from tinyct.nn.batch import Batch

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.errors.TinyctWarning")
IDS = [*range(5, 45)]
UNEVEN = {"r": 4, "lora_alpha": 6, "init_lora_weights": False, "target_modules": "all-linear"}
UNEVEN |= {"rank_pattern": {r"1\..*": 2, r"2\..*": 7}, "alpha_pattern": {r"0\..*": 1, r"2\.mlp\..*": 11}}
GPT2 = {"vocab_size": 400, "n_embd": 32, "n_layer": 3, "n_head": 4, "bos_token_id": 0, "eos_token_id": 0}
MODERN = SHAPE | dict.fromkeys(["bos_token_id", "eos_token_id", "cls_token_id", "sep_token_id"], 2)


def adapted(kind, settings, folder, config):
    saved(kind, settings, folder / "base")
    model = peft.get_peft_model(kind.from_pretrained(str(folder / "base")), config).eval()
    for p in model.parameters():
        p.data += 0.02 * torch.randn(p.shape) * p.requires_grad
    model.save_pretrained(folder / "adapter")
    return model


@pytest.mark.parametrize(
    "kind, settings, lora",
    [
        (hf.BertModel, SHAPE, {}),
        (hf.BertModel, SHAPE, {"target_modules": ["word_embeddings", "query"], "bias": "all"}),
        (hf.Qwen3ForCausalLM, DECODER, {"use_rslora": True}),
        (hf.Gemma3TextModel, EMBEDDING_GEMMA, {}),
        (hf.ModernBertModel, MODERN, {}),  # several layers in one weight
        (hf.GPT2LMHeadModel, GPT2, {"fan_in_fan_out": True}),  # and transposed
        (hf.NomicBertModel, SHAPE, {}),  # named otherwise in the file
        (hf.GteModel, SHAPE, {}),
    ],
)
@torch.no_grad()
def test_a_merged_adapter_gives_pefts_states(kind, settings, lora, tmp_path):
    theirs = adapted(kind, settings, tmp_path, peft.LoraConfig(**UNEVEN | lora))
    want = theirs(input_ids=torch.tensor([IDS]), output_hidden_states=True).hidden_states[-1][0]
    ours = Encoder.load(tmp_path / "adapter")
    assert_close(ours.transformer(Batch.pack([IDS])).data, want)
    assert (
        abs(Encoder.load(tmp_path / "base").transformer(Batch.pack([IDS])).data - want.numpy()).max() > 0.01
    )
    ours.save(tmp_path / "merged")
    assert_close(hf.AutoModel.from_pretrained(tmp_path / "merged")(torch.tensor([IDS]))[0][0], want)


@torch.no_grad()
def test_an_adapter_brings_its_own_classifier(tmp_path):
    saved(hf.BertModel, SHAPE, tmp_path / "base")
    base = hf.BertForSequenceClassification.from_pretrained(str(tmp_path / "base"), num_labels=3)
    theirs = peft.get_peft_model(base, peft.LoraConfig(task_type="SEQ_CLS", init_lora_weights=False)).eval()
    theirs.save_pretrained(tmp_path / "adapter")
    got = class_logits(Encoder.load(tmp_path / "adapter"), Batch.pack([IDS]))
    assert_close(got.data, theirs(input_ids=torch.tensor([IDS])).logits)


def test_an_adapter_that_sentence_transformers_saved_for_a_model_on_the_hub(tmp_path):
    theirs = st.SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
    theirs.add_adapter(peft.LoraConfig(task_type="FEATURE_EXTRACTION", init_lora_weights=False))
    theirs.save(str(tmp_path))
    assert not (tmp_path / "model.safetensors").exists()
    assert_close(Encoder.load(tmp_path).encode(TEXTS), theirs.encode(TEXTS))


@pytest.mark.parametrize(
    "config, change, message",
    [
        (peft.IA3Config(), {}, "peft_type 'IA3' is not supported"),
        (peft.LoraConfig(use_dora=True), {}, "use_dora True is not supported"),
        (peft.LoraConfig(init_lora_weights="pissa"), {}, "init_lora_weights 'pissa' is not supported"),
        (peft.LoraConfig(), {"base_model_name_or_path": "./gone"}, "its base model cannot be opened"),
        (peft.LoraConfig(), {"alpha_pattern": {"(.*)*x": 2}}, "repeats too much"),
    ],
)
def test_what_cannot_be_merged_is_refused_by_name(config, change, message, tmp_path):
    adapted(hf.BertModel, SHAPE, tmp_path, config)
    edit(tmp_path / "adapter/adapter_config.json", **change)
    with pytest.raises(TinyctError, match=message):
        Encoder.load(tmp_path / "adapter")


def test_an_adapter_of_another_base_model_is_refused(tmp_path):
    adapted(hf.BertModel, SHAPE, tmp_path, peft.LoraConfig())
    saved(hf.BertModel, SHAPE | {"num_hidden_layers": 1}, tmp_path / "base")
    with pytest.raises(TinyctError, match="the base model has no weight encoder.layer.1"):
        Encoder.load(tmp_path / "adapter")
