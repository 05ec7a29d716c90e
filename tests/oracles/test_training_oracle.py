"""Ten SimCSE steps without dropout, beside the same steps in PyTorch."""

import numpy as np
import pytest
import torch
import transformers
from torch.nn import functional

import tinyct
from helpers import TEXTS, allowing
from tinyct.models.checkpoints.transformers_folder import hf_name

pytestmark = allowing("dropout is 0")


STEPS, LR, DECAY = 10, 5e-5, 0.01


def pytorch_run(name, temperature):
    model = transformers.AutoModel.from_pretrained(name).eval()
    start = {key: value.clone().numpy() for key, value in model.state_dict().items()}
    tokens = transformers.AutoTokenizer.from_pretrained(name)(TEXTS, padding=True, return_tensors="pt")
    matrices, vectors = ([p for p in model.parameters() if p.ndim == n] for n in (2, 1))
    optimizer = torch.optim.AdamW(
        [{"params": matrices}, {"params": vectors, "weight_decay": 0}], LR, weight_decay=DECAY
    )
    schedule, records = transformers.get_linear_schedule_with_warmup(optimizer, 0, STEPS), []
    for _ in range(STEPS):
        states = model(tokens["input_ids"], tokens["attention_mask"]).last_hidden_state
        h = functional.normalize((states * tokens["attention_mask"][..., None]).sum(dim=1))
        loss = functional.cross_entropy(h @ h.T / temperature, torch.arange(len(TEXTS)))
        loss.backward()
        records.append((loss.item(), torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return records, start, {key: value.numpy() for key, value in model.state_dict().items()}


# MiniLM is trained already: at the usual temperature its loss is too near zero to compare.
@pytest.mark.parametrize(
    ("name", "temperature", "kernels"),
    [
        ("distilbert/distilbert-base-uncased", 0.05, "on"),
        ("sentence-transformers/all-MiniLM-L6-v2", 0.3, "on"),
        ("sentence-transformers/all-MiniLM-L6-v2", 0.3, "off"),
    ],
)
def test_ten_steps_follow_pytorch(name, temperature, kernels, monkeypatch):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    records, start, end = pytorch_run(name, temperature)
    settings = {"lr": LR, "weight_decay": DECAY, "temperature": temperature, "dropout": 0}
    history = tinyct.train("simcse", TEXTS, model=name, steps=STEPS, **settings)
    np.testing.assert_allclose([(r["loss"], r["grad_norm"]) for r in history], records, rtol=1e-3, atol=1e-6)
    assert records[-1][0] < 0.9 * records[0][0]

    for ours, weight in history.model.transformer.state_dict().items():
        key = hf_name(ours, history.model.origin.family, history.model.transformer.config)
        if ours.endswith("key.bias"):  # it shifts all of a query's scores alike, so its gradient is rounding
            assert np.abs(weight - end[key]).max() <= STEPS * LR, key
        else:
            assert np.linalg.norm(weight - end[key]) <= 0.01 * np.linalg.norm(end[key] - start[key]), key
