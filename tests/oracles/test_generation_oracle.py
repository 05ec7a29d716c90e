"""Generation, GPT's gradients and answer spans against transformers, and ELMo's LSTM against PyTorch's."""

import numpy as np
import pytest
import torch
import transformers as hf

import tinyct
from helpers import CORPUS, ROWS
from tinyct import Encoder, Tensor, nn, tasks
from tinyct.autograd.lstm import lstm
from tinyct.models.checkpoints.families import GPT2
from tinyct.models.checkpoints.transformers_folder import hf_name
from tinyct.nn.batch import Batch
from tinyct.tasks.inference.generate import start


@pytest.mark.parametrize(
    "name, kind, prompts",
    [
        (
            "distilbert/distilgpt2",
            hf.AutoModelForCausalLM,
            ["The capital of France is", "一个男人在弹吉他，😀"],
        ),
        (
            "google-t5/t5-small",
            hf.AutoModelForSeq2SeqLM,
            ["translate English to German: The house is small."],
        ),
    ],
)
@torch.no_grad()
def test_real_checkpoints_give_the_same_logits_and_greedy_text(name, kind, prompts):
    ours, theirs, tokenizer = (
        Encoder.load(name),
        kind.from_pretrained(name),
        hf.AutoTokenizer.from_pretrained(name),
    )
    for prompt in prompts:
        inputs, (writer, ids) = tokenizer(prompt, return_tensors="pt"), start(ours, prompt)
        want = theirs.generate(
            **inputs, max_new_tokens=16, do_sample=False, output_logits=True, return_dict_in_generate=True
        )
        written = want.sequences[0, len(ids) :].tolist()
        assert tasks.generate(ours, prompt, greedy=True, max_tokens=16) == tokenizer.decode(
            written, skip_special_tokens=True
        )
        expected, at_once = torch.cat(want.logits), writer.branch().read(ids + written[:-1], len(written))
        in_turn = np.concatenate([writer.read(some) for some in [ids, *([token] for token in written[:-1])]])
        for got in at_once, in_turn:
            np.testing.assert_allclose(got, expected, rtol=0, atol=1e-5 * expected.abs().max())


@pytest.mark.filterwarnings("ignore::tinyct.errors.TinyctWarning")
def test_transformers_opens_a_trained_gpt_and_has_the_same_gradients(tmp_path):
    tinyct.train("gpt", CORPUS, steps=2, vocab_size=300, max_length=24, out=tmp_path / "a")
    rows = ROWS["labelled text"]
    tinyct.train("gpt", rows, model=tmp_path / "a", task="classification", steps=1, out=tmp_path / "b")
    ours = Encoder.load(tmp_path / "b")
    theirs, info = hf.AutoModelForCausalLM.from_pretrained(tmp_path / "b", output_loading_info=True)
    ids = ours.tokenizer.encode(CORPUS[0])
    assert (
        not info["missing_keys"]
        and ids == hf.AutoTokenizer.from_pretrained(tmp_path / "b")(CORPUS[0]).input_ids
    )

    model, expected = ours.transformer, theirs(torch.tensor([ids]), labels=torch.tensor([ids])).loss
    loss = nn.cross_entropy(
        ours.heads["lm"](model(Batch.pack([ids[:-1]])), model.tokens), targets=np.array(ids[1:])
    )
    loss.backward()
    expected.backward()
    assert loss.item() == pytest.approx(expected.item(), rel=1e-5)
    named = {hf_name(name, ours.origin.family, model.config): p.grad for name, p in model.named_parameters()}
    gradients = GPT2.conversion.written(named)
    for name, p in theirs.transformer.named_parameters():
        np.testing.assert_allclose(gradients[name], p.grad, atol=1e-5, err_msg=name)


@torch.no_grad()
def test_a_checkpoint_that_answers_questions_gives_the_same_span():
    name = "distilbert/distilbert-base-cased-distilled-squad"
    question, text = (
        "Where does the horse eat?",
        "The dog sleeps. The old horse eats in Green Park. It rains.",
    )
    inputs = hf.AutoTokenizer.from_pretrained(name)(
        question, text, return_tensors="pt", return_token_type_ids=False
    )
    want = hf.AutoModelForQuestionAnswering.from_pretrained(name)(**inputs)
    (found,) = tasks.predict(Encoder.load(name), [(question, text)])
    best = want.start_logits.softmax(1).max() * want.end_logits.softmax(1).max()
    assert found.label == "Green Park" and found.score == pytest.approx(best.item(), abs=1e-4)


@pytest.mark.filterwarnings("ignore:LSTM with projections")
def test_the_lstm_is_pytorchs():
    torch.manual_seed(0)
    theirs, offsets = torch.nn.LSTM(4, 6, bias=False, proj_size=3).double(), np.array([0, 2, 7, 8])
    x = torch.randn(8, 4, dtype=torch.float64)
    for reverse in False, True:
        turn, parts = (lambda a: a.flip(0)) if reverse else (lambda a: a), x.split(np.diff(offsets).tolist())
        theirs.zero_grad()
        (want := torch.cat([turn(theirs(turn(part))[0]) for part in parts])).square().sum().backward()
        into, *rest = weights = [Tensor(p.detach().numpy(), True) for p in theirs.parameters()]
        got = lstm(x.numpy() @ into.T, *rest, offsets=offsets, reverse=reverse)
        (got * got).sum().backward()
        np.testing.assert_allclose(got.data, want.detach(), atol=1e-12)
        for ours, p in zip(weights, theirs.parameters()):
            np.testing.assert_allclose(ours.grad, p.grad, atol=1e-12)
