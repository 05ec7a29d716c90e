import json
import os
import signal
import subprocess
import sys
import threading
from dataclasses import dataclass

import numpy as np
import pytest

import tinyct
from helpers import HELD_OUT, TEXT_OBJECTIVES, TEXTS, allowing, assert_same_weights, data_for, tiny_encoder
from tinyct import Encoder, Tensor, TinyctError, TinyctWarning, train
from tinyct.training import checkpoint

pytestmark = allowing(
    "only ernie2 learns from", "is dropped", "dropout is 0", "spans were given", "entity vectors were given"
)


# Three steps an epoch.
RUN = {
    "steps": 8,
    "batch_size": 5,
    "lr": 1e-3,
    "pooling": "cls",
    "eval": HELD_OUT,
    "save_every": 3,
    "warmup": 0.25,
}


class Stop(Exception):
    pass


def stop_at(step):
    def callback(record):
        if record["step"] == step:
            raise Stop

    return callback


def files(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def saved_step(folder):
    return json.loads(checkpoint.read_safetensors(folder / checkpoint.FILE)[1]["tinyct"])["step"]


@pytest.mark.parametrize("objective", ["simcse", "instance"])
def test_training_from_scratch_lowers_the_loss_and_prints_nothing(objective, capfd):
    numpy_state, handler = np.random.get_state()[1].copy(), signal.getsignal(signal.SIGINT)
    history = train(objective, TEXTS, steps=30)
    assert np.mean([record["loss"] for record in history[-5:]]) < history[0]["loss"] / 2
    assert history.model.encode("a dog").shape == (128,) and capfd.readouterr() == ("", "")
    assert (np.random.get_state()[1] == numpy_state).all() and signal.getsignal(signal.SIGINT) is handler


def test_the_saved_model_gives_the_trained_vectors_without_the_head(tmp_path):
    encoder = tiny_encoder()
    assert (
        train("simcse", TEXTS, model=encoder, steps=1, pooling="cls", lr=0.01, out=tmp_path).model is encoder
    )
    loaded = Encoder.load(tmp_path)
    np.testing.assert_array_equal(loaded.encode(TEXTS), encoder.encode(TEXTS))
    assert loaded.pooling.modes == ("cls",) and not loaded.layers
    assert (encoder.transformer.norm.bias.data != tiny_encoder().transformer.norm.bias.data).all()


def test_no_steps_saves_the_untrained_model(tmp_path):
    assert train("simcse", TEXTS, model=tiny_encoder(), steps=0, out=tmp_path) == []
    assert_same_weights(Encoder.load(tmp_path), tiny_encoder())


def test_the_log_is_the_history_with_evaluations_at_the_start_and_each_checkpoint(tmp_path):
    seen = []
    history = train("simcse", TEXTS, model=tiny_encoder(), out=tmp_path, callback=seen.append, **RUN)
    assert [json.loads(line) for line in (tmp_path / "metrics.jsonl").read_text().splitlines()] == history
    assert [record["step"] for record in history if "spearman" in record] == [0, 3, 6, 8]
    assert seen == history[1:] and max(record["lr"] for record in seen) == seen[2]["lr"] == 1e-3


@pytest.mark.parametrize("objective", [name for name in TEXT_OBJECTIVES if name != "distill"])  # no teacher
def test_every_objective_trains_from_scratch_resumes_and_leaves_a_model_to_go_on_from(tmp_path, objective):
    data, run = data_for(objective), {"steps": 4, "batch_size": 5, "max_length": 24, "vocab_size": 300}
    unbroken = train(objective, data, out=tmp_path / "a", **run)
    with pytest.raises(Stop):
        train(objective, data, out=tmp_path / "b", callback=stop_at(2), **run)
    assert train(objective, data, out=tmp_path / "b", resume=True, **run) == unbroken
    assert files(tmp_path / "a") == files(tmp_path / "b")
    loaded = Encoder.load(tmp_path / "a")
    assert_same_weights(loaded, unbroken.model)
    np.testing.assert_array_equal(loaded.encode(TEXTS), unbroken.model.encode(TEXTS))
    assert set(train("classify", data_for("classify"), model=loaded, steps=1).model.heads) == {"classifier"}
    assert not train("simcse", TEXTS, model=tmp_path / "a", steps=1).model.heads


@pytest.mark.parametrize("kernels", ["on", "off"])
@pytest.mark.parametrize("objective", ["simcse", "clustering"])
def test_a_run_stopped_in_mid_epoch_resumes_bit_for_bit(tmp_path, monkeypatch, objective, kernels):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    unbroken = train(objective, TEXTS, model=tiny_encoder(), out=tmp_path / "a", **RUN)
    with pytest.raises(Stop):
        train(objective, TEXTS, model=tiny_encoder(), out=tmp_path / "b", callback=stop_at(4), **RUN)
    assert saved_step(tmp_path / "b") == 4
    assert train(objective, TEXTS, model=tiny_encoder(), out=tmp_path / "b", resume=True, **RUN) == unbroken
    assert files(tmp_path / "a") == files(tmp_path / "b")


SIGNALLED = """
import os, pathlib, signal, sys, tinyct
from helpers import TEXTS
out, number, when = sys.argv[1], int(sys.argv[2]), sys.argv[3]
signal.signal(signal.SIGINT, signal.default_int_handler)
calls, replace = [], pathlib.Path.replace

def die_in_a_save(path, target):  # the second checkpoint is committed, and half moved into place
    calls.extend([1] * (path.name == "training_state.safetensors"))
    if when == "save" and len(calls) == 2:
        os.kill(os.getpid(), number)
    return replace(path, target)

pathlib.Path.replace = die_in_a_save
callback = lambda record: str(record["step"]) == when and os.kill(os.getpid(), number)
tinyct.train("instance", TEXTS, steps=8, batch_size=5, save_every=3, out=out, callback=callback)
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
@pytest.mark.parametrize(
    ("name", "when", "kept"),
    [
        ("SIGKILL", "2", None),
        ("SIGKILL", "5", 3),
        ("SIGKILL", "save", 3),
        ("SIGTERM", "5", 5),
        ("SIGINT", "4", 4),
    ],
)
def test_a_killed_run_resumes_bit_for_bit(tmp_path, name, when, kept):
    out, number, run = (
        tmp_path / "killed",
        getattr(signal, name),
        {"steps": 8, "batch_size": 5, "save_every": 3},
    )
    command = [sys.executable, "-c", SIGNALLED, out, str(int(number)), when]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    assert subprocess.run(command, env=environment, capture_output=True).returncode == -number
    assert saved_step(out) == kept if kept else not (out / checkpoint.FILE).exists()
    train("instance", TEXTS, out=out, resume=True, **run)
    train("instance", TEXTS, out=tmp_path / "unbroken", **run)
    assert files(out) == files(tmp_path / "unbroken")


def test_resume_refuses_another_run_and_warns_of_another_machine(tmp_path):
    run = {"steps": 2, "out": tmp_path, "threads": 1}
    train("instance", TEXTS, **run)
    before = files(tmp_path)
    for change, cause in [({"lr": 0.5}, "lr was"), ({"rate": 0.5}, "rate was"), ({"steps": 1}, "at step 2")]:
        with pytest.raises(TinyctError, match=cause):
            train("instance", TEXTS, resume=True, **run | change)
    with pytest.raises(TinyctError, match="the data was"):
        train("instance", TEXTS[::-1], resume=True, **run)
    assert files(tmp_path) == before
    with pytest.warns(TinyctWarning) as caught:
        assert len(train("instance", TEXTS, resume=True, **run | {"threads": 2, "steps": 3})) == 3
    assert all(
        any(part in str(w.message) for w in caught) for part in ("thread count was 1", "planned for 2")
    )


def test_a_newer_state_is_refused(tmp_path, monkeypatch):
    with monkeypatch.context() as newer:
        newer.setattr(checkpoint, "FORMAT", checkpoint.NEWEST_FORMAT + 1)
        train("simcse", TEXTS, steps=0, out=tmp_path)
    with pytest.raises(TinyctError, match="newer tinyct"):
        train("simcse", TEXTS, steps=0, out=tmp_path, resume=True)


def test_an_out_that_holds_something_is_refused_and_overwrite_spares_other_files(tmp_path):
    (tmp_path / "notes.txt").write_text("mine")
    for flags, cause in [({}, "not empty"), ({"resume": True}, "no training_state")]:
        with pytest.raises(TinyctError, match=cause):
            train("simcse", TEXTS, steps=1, out=tmp_path, **flags)
    train("simcse", TEXTS, steps=1, out=tmp_path, overwrite=True)
    assert (tmp_path / "notes.txt").read_text() == "mine" and saved_step(tmp_path) == 1


def test_a_full_disk_leaves_the_last_checkpoint(tmp_path, monkeypatch):
    def full(*_):
        raise OSError(28, "No space left on device")

    def callback(record):
        if record["step"] == 4:
            monkeypatch.setattr(checkpoint, "write_safetensors", full)

    with pytest.raises(TinyctError, match="No space left"):
        train("simcse", TEXTS, model=tiny_encoder(), out=tmp_path, callback=callback, **RUN)
    weights = checkpoint.read_safetensors(tmp_path / checkpoint.FILE)[0][
        "weights.encoder.transformer.norm.bias"
    ]
    assert saved_step(tmp_path) == 3 and (Encoder.load(tmp_path).transformer.norm.bias.data == weights).all()


@dataclass(eq=False)
class Own(tinyct.Objective):
    """A user's objective, with a trained tensor, a kept one, and a loss that can be made to fail."""

    fail_at: int = -1

    def setup(self, context):
        super().setup(context)
        self.head, self.count, self.seen = tinyct.nn.Linear(64, 4, init=context.init), Tensor(np.zeros(1)), []

    def prepare(self, examples, keys):
        self.seen.append([example.texts[0] for example in examples])
        return super().prepare(examples, keys)

    def loss(self, embeddings, batch):
        loss = tinyct.losses.nt_xent(*map(self.head, embeddings))
        return loss + (np.inf if self.count.item() + 1 == self.fail_at else 0)

    def after_step(self, step):
        self.count.data += 1


def test_an_objective_of_ones_own_sees_every_example_each_epoch_and_keeps_its_state(tmp_path):
    first, second, run = Own(), Own(), {"epochs": 2, "batch_size": 5, "out": tmp_path}
    with pytest.raises(Stop):
        train(first, TEXTS, model=tiny_encoder(), callback=stop_at(3), **run)
    train(second, TEXTS, model=tiny_encoder(), resume=True, **run)
    epochs = [sum(first.seen[1:4], []), sum(second.seen[:3], [])]  # a new run rehearses its first batch
    assert sorted(epochs[0]) == sorted(epochs[1]) == sorted(TEXTS) and epochs[0] != epochs[1]
    assert second.count.item() == 6 and second.head.bias.data.all()


def test_a_loss_that_is_not_finite_names_the_step_and_keeps_the_last_good_state(tmp_path):
    encoder, good = tiny_encoder(), tiny_encoder()
    with pytest.raises(TinyctError, match="loss is not finite .* at step 5"):
        train(Own, TEXTS, model=encoder, out=tmp_path, fail_at=5, **RUN)
    with pytest.raises(Stop):
        train(Own, TEXTS, model=good, callback=stop_at(4), **RUN)
    assert saved_step(tmp_path) == 3
    assert_same_weights(encoder, good)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("kernels", ["on", "off"])
def test_weights_that_an_update_has_ruined_are_not_saved(tmp_path, monkeypatch, kernels):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    with pytest.raises(TinyctError, match="not finite .* at step 2"):
        train("simcse", TEXTS, model=tiny_encoder(), steps=3, lr=1e30, save_every=1, out=tmp_path)
    assert not (tmp_path / "model.safetensors").exists()


def test_truncation_and_skipped_examples_are_each_reported_once():
    with pytest.warns(TinyctWarning) as caught:
        train("simcse", [*TEXTS, " "], model=tiny_encoder(), steps=2, max_length=4)
    expected = [
        "the data: skipped 1 row with an empty text, the first at example 12",
        "truncated 24 of 24 texts to 4 tokens",
    ]
    assert [str(warning.message) for warning in caught] == expected


def test_training_works_outside_the_main_thread():
    done = []
    thread = threading.Thread(
        target=lambda: done.extend(train("simcse", TEXTS, model=tiny_encoder(), steps=1))
    )
    thread.start()
    thread.join()
    assert len(done) == 1


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"objective": "simsce"}, "no objective 'simsce'.*simcse"),
        ({"temprature": 1}, "no setting 'temprature'.*temperature"),
        ({"set": {"temperature": "hot"}}, "temperature should be a finite number"),
        ({"temperature": 0}, "temperature must be above 0"),
        ({"objective": "instance", "views": "mask,blur"}, "no view 'blur'"),
        ({"data": ["same", "same"]}, "two different examples"),
        ({"data": []}, "there are no rows"),
        ({"data": ["a", 3]}, "example 1"),
        ({"data": [("a", "b"), ("c", "d")]}, "cannot tell where to find one column of text"),
        ({"data": "absent.txt"}, "absent.txt"),
        ({"eval": [("a", "b", 0), ("c", "d", 0)]}, "different scores"),
        ({"steps": -1}, "steps"),
        ({"epochs": 1}, "not both"),
        ({"batch_size": 1}, "batch_size"),
        ({"lr": float("nan")}, "lr"),
        ({"dropout": 1}, "dropout"),
        ({"max_length": 41}, "40 positions"),
        ({"pooling": "median"}, "pooling 'median'"),
        ({"size": "tiny"}, "new model"),
        ({"threads": 0}, "threads"),
    ],
)
def test_a_mistake_is_named_and_leaves_nothing_behind(tmp_path, arguments, cause):
    usual = {
        "objective": "simcse",
        "data": TEXTS,
        "model": tiny_encoder(),
        "steps": 1,
        "out": tmp_path / "out",
    }
    with pytest.raises(TinyctError, match=cause):
        train(**usual | arguments)
    assert not (tmp_path / "out").exists()
