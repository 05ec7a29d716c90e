"""What `train` does to the caller's model, and to one that is frozen."""

import json

import numpy as np
import pytest

import tinyct
from helpers import CORPUS, PIXELS, ROWS, TEXTS, allowing, tiny_encoder
from tinyct import TinyctError
from tinyct.cli import main
from tinyct.objectives import SimCSE

pytestmark = allowing(
    "only ernie2 learns from", "is dropped", "spans were given", "entity vectors were given"
)


def files_of(model, folder):
    model.save(folder)
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    "objective, data, arguments",
    [
        ("simcse", TEXTS, {"temperature": -1, "pooling": "max", "dropout": 0.3}),
        ("simcse-supervised", ROWS["pair"], {"temperature": -1, "head": True}),
        ("consert", TEXTS, {"temperature": -1}),
        ("classify", ROWS["labelled pair"], {"long": "mean", "max_length": 16, "r_drop": -1}),
        ("bert", CORPUS, {"eval": [""]}),
        ("spanbert", CORPUS, {"out": "/dev/null/run"}),
        ("cogltx", ROWS["document"], {"rounds": 0}),
    ],
)
def test_a_refused_run_leaves_the_model_as_it_was(objective, data, arguments, tmp_path):
    model = tinyct.train("classify", ROWS["labelled text"], steps=1).model
    files, labels = files_of(model, tmp_path / "before"), tinyct.tasks.predict(model, TEXTS)
    with pytest.raises(TinyctError):
        tinyct.train(objective, data, model=model, **arguments)
    assert tinyct.tasks.predict(model, TEXTS) == labels
    assert files_of(model, tmp_path / "after") == files


def test_a_refused_run_leaves_an_image_model_its_classifier():
    model = tinyct.train("simclr2", ROWS["labelled image"], task="finetune", width=4, steps=1).model
    labels = tinyct.tasks.predict(model, PIXELS)
    with pytest.raises(TinyctError, match="temperature"):
        tinyct.train("simclr", PIXELS, model=model, temperature=-1)
    assert tinyct.tasks.predict(model, PIXELS) == labels


def test_a_head_trains_on_a_frozen_encoder_and_the_run_is_saved(tmp_path):
    model = tinyct.train("simcse", TEXTS, steps=0).model
    before = model.encode(TEXTS)
    for parameter in model.parameters():
        parameter.requires_grad = False
    history = tinyct.train("simcse", TEXTS, model=model, head=True, steps=1, out=tmp_path / "run")
    assert history[0]["grad_norm"] > 0 and (tmp_path / "run" / "training_state.safetensors").exists()
    np.testing.assert_array_equal(tinyct.Encoder.load(tmp_path / "run").encode(TEXTS), before)


@pytest.mark.parametrize("objective", ["bert", "ernie"])  # in most of ERNIE's steps, one task has no target
def test_pretraining_on_a_frozen_backbone_trains_the_heads(objective):
    model = tinyct.train("bert", CORPUS, steps=0).model
    vectors, bias = model.encode(TEXTS), model.heads["mlm"].bias.data.copy()
    for parameter in model.transformer.parameters():
        parameter.requires_grad = False
    tinyct.train(objective, ROWS["corpus"], model=model, steps=2)
    np.testing.assert_array_equal(model.encode(TEXTS), vectors)
    assert not np.array_equal(model.heads["mlm"].bias.data, bias)


@pytest.mark.parametrize("hold", [lambda head: [head], lambda head: {"own": (head,)}])
def test_a_head_is_kept_however_the_objective_holds_it(hold):
    class Mine(SimCSE):
        def setup(self, context):
            super().setup(context)
            self.own = hold(context.encoder.head("mlm", context.init))

    assert list(tinyct.train(Mine, TEXTS, steps=1).model.heads) == ["mlm"]


def stopped(out, model):
    def stop(record):
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        tinyct.train("simcse", TEXTS, model=model, steps=3, out=out, callback=stop)


def test_resuming_with_another_model_of_the_same_shape_is_refused_by_name(tmp_path):
    for seed in 0, 1:
        tiny_encoder(seed).save(tmp_path / f"model-{seed}")
    stopped(tmp_path / "run", tmp_path / "model-0")
    for other, name in (tmp_path / "model-1", "model-1"), (tiny_encoder(1), "another Encoder"):
        with pytest.raises(TinyctError, match=f"the model was .*model-0 and is now .*{name}"):
            tinyct.train("simcse", TEXTS, model=other, steps=3, out=tmp_path / "run", resume=True)


@pytest.mark.parametrize("how", ["moved", "deleted", "loaded", "the run's folder", "loaded from the run"])
def test_resuming_takes_the_starting_model_wherever_it_is_and_the_runs_own(how, tmp_path):
    start, run = tmp_path / "start", tmp_path / "run"
    tiny_encoder().save(start)
    stopped(run, start)
    moved = start.rename(tmp_path / "moved")
    models = {"moved": moved, "deleted": start, "the run's folder": run}
    models |= {"loaded": tinyct.Encoder.load(moved), "loaded from the run": tinyct.Encoder.load(run)}
    resumed = tinyct.train("simcse", TEXTS, model=models[how], steps=3, out=run, resume=True)
    assert resumed == tinyct.train("simcse", TEXTS, model=moved, steps=3)


def test_resuming_takes_the_model_that_was_trained_in_place_past_the_last_checkpoint(tmp_path):
    model = tiny_encoder()
    stopped(tmp_path, model)
    model.transformer.tokens.weight.data += 1  # as after steps that were not saved
    resumed = tinyct.train("simcse", TEXTS, model=model, steps=3, out=tmp_path, resume=True)
    assert resumed == tinyct.train("simcse", TEXTS, model=tiny_encoder(), steps=3)


@pytest.mark.parametrize("objective, data", [("classify", ROWS["labelled text"]), ("simcse", TEXTS)])
@pytest.mark.parametrize("trained, saved", [(40, 40), (16, 32)])
def test_the_saved_limit_is_at_least_the_trained_one(objective, data, trained, saved, tmp_path):
    tinyct.train(objective, data, model=tiny_encoder(), max_length=trained, steps=1, out=tmp_path)
    assert tinyct.Encoder.load(tmp_path).max_seq_length == saved


def test_the_loss_reported_at_the_end_is_a_mean_over_recent_examples(tmp_path, capsys):
    (tmp_path / "texts.txt").write_text("".join(f"{n} {TEXTS[n % 12]}\n" for n in range(65)))
    assert (
        main(["train", "simcse", str(tmp_path / "texts.txt"), "--out", str(tmp_path / "run"), "--json"]) == 0
    )
    full, lone = (json.loads(line)["loss"] for line in (tmp_path / "run" / "metrics.jsonl").open())
    assert lone == 0 and json.loads(capsys.readouterr().out)["loss"] == pytest.approx(full * 64 / 65)
