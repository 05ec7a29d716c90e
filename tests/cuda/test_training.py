"""Training and encoding on the device, against the same on the CPU."""

import contextlib
import os
import subprocess
import sys
from unittest import mock

import cupy
import numpy as np
import pytest

import emulator
import standin
import tinyct
from helpers import (
    IMAGE_OBJECTIVES,
    PIXELS,
    ROWS,
    TEXT_OBJECTIVES,
    TEXTS,
    allowing,
    assert_same_weights,
    data_for,
    tiny_encoder,
)
from op_checks import reference_ops
from tinyct import backend, cli
from tinyct.models.checkpoints import families
from tinyct.objectives import OBJECTIVES
from tinyct.objectives.ablations import LOSSES
from tinyct.objectives.base import Item, View
from tinyct.training.optim import AdamW
from tinyct.training.trainer import Trainer

pytestmark = pytest.mark.filterwarnings(
    "error:.*did not load", "ignore:truncated|no .* given|the .* task|skipped"
)
each_precision = pytest.mark.parametrize("precision", ["float32", "bfloat16"])


def train(objective="simcse", **options):
    options = {"model": tiny_encoder(), "steps": 3, "batch_size": 6, "lr": 1e-3, "device": "cuda"} | options
    return tinyct.train(objective, data_for(objective), **options)


def gradients_and_history(objective, **options):
    """The first step's gradients, end to end."""
    seen, step = [], AdamW.step

    def watched(optimizer):
        seen.append(
            np.concatenate([backend.to_host(p.grad).ravel() for p in optimizer.params if p.grad is not None])
        )
        return step(optimizer)

    with mock.patch.object(AdamW, "step", watched):
        history = train(objective, **options)
    return seen[0], history


@pytest.mark.parametrize("precision, tolerance", [("float32", 2e-5), ("bfloat16", 2**-5)])
@allowing("dropout is 0")
def test_todays_block_follows_the_cpu(precision, tolerance):
    def gradients(**where):
        shape = {"head_size": 32, "kv_heads": 1, "local_layers": (1,), "window": 2}
        return gradients_and_history(
            "simcse", model=tiny_encoder(family=families.QWEN3, **shape), steps=1, **where
        )[0]

    want = gradients(device="cpu")
    np.testing.assert_allclose(gradients(precision=precision), want, atol=tolerance * abs(want).max())


@pytest.mark.parametrize(
    "objective, pooling, precision, path",
    [
        ("simcse", "cls", "float32", contextlib.nullcontext),
        ("simcse", "cls", "bfloat16", contextlib.nullcontext),
        ("instance", "mean,max", "float32", contextlib.nullcontext),
        ("instance", "mean,max", "float32", reference_ops),
        ("instance", "mean", "bfloat16", contextlib.nullcontext),  # no max: rounding would change who wins
    ],
)
def test_training_with_dropout_follows_the_cpu(objective, pooling, precision, path):
    tolerance = {"float32": 2e-5, "bfloat16": 2**-5}[precision]
    with reference_ops():
        want, expected = gradients_and_history(objective, pooling=pooling, device="cpu")
    with path():
        got, history = gradients_and_history(objective, pooling=pooling, precision=precision)
    assert history.model.device == "cuda" and all(p.dtype == np.float32 for p in history.model.parameters())
    assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want)
    for record, reference in zip(history, expected, strict=True):
        assert record == pytest.approx(reference, rel=tolerance)


@pytest.mark.parametrize("precision", ["float32", pytest.param("bfloat16", marks=pytest.mark.gpu)])
@pytest.mark.parametrize(
    "objective", [name for name in TEXT_OBJECTIVES if not OBJECTIVES[name].has_custom_update]
)
def test_every_objective_follows_the_cpu(objective, precision):
    """Each on its own architecture. Rounding may change one of ELECTRA's draws, and its gradient with it."""
    options = {"model": None, "max_length": 16, "vocab_size": 300, "batch_size": 3, "chunk_size": 2}
    options["steps"] = {"ernie": 2, "ernie2": 7}.get(objective, 1)
    if objective == "distill":
        options |= {"model": tiny_encoder(), "vocab_size": None}
    tolerance = {"float32": 1e-4, "bfloat16": 2**-4}[precision]
    with reference_ops(), mock.patch.dict(families.SIZES, tiny=(2, 64)):
        want, expected = gradients_and_history(objective, **options, device="cpu")
    with mock.patch.dict(families.SIZES, tiny=(2, 64)):
        got, history = gradients_and_history(objective, **options, precision=precision)
    assert [r["loss"] for r in history] == pytest.approx([r["loss"] for r in expected], rel=tolerance)
    if (objective, precision) != ("electra", "bfloat16"):
        assert np.linalg.norm(got - want) < tolerance * np.linalg.norm(want)


@pytest.mark.filterwarnings("ignore::tinyct.TinyctWarning")
@pytest.mark.parametrize("objective", ["structbert", "electra", "xlnet", "ernie-entities"])
def test_a_task_with_no_target_in_the_batch_follows_the_cpu(objective):
    """[UNK] is never masked, so there is nothing to predict."""
    shape = {"width": 64, "intermediate_size": 64}
    histories = [
        tinyct.train(objective, ["☃ ☃"], model=tiny_encoder(**shape), steps=1, device=device)
        for device in ("cpu", "cuda")
    ]
    assert histories[1][0] == pytest.approx(histories[0][0], rel=1e-4)


@pytest.mark.parametrize(
    "objective, settings",
    [
        *((name, {}) for name in IMAGE_OBJECTIVES),
        ("simclr", {"augment": "rotate,cutout,blur,noise,sobel", "selective": True, "norm": "group"}),
        ("byol", {"encoder": "transformer", "optimizer": "lars"}),
        ("simclr", {"image_size": 72}),
    ],
    ids=str,
)
def test_images_follow_the_cpu(objective, settings):
    options = {"model": None, "steps": 2, "width": 8, "dimensions": 8, "optimizer": "sgd"} | settings
    with reference_ops():
        expected = train(objective, **options, device="cpu")
    history = train(objective, **options)
    assert history.model.device == "cuda" and history[0] == pytest.approx(expected[0], rel=1e-3)
    np.testing.assert_allclose(history.model.encode(PIXELS), expected.model.encode(PIXELS), atol=1e-2)


@pytest.mark.parametrize("objective", ["skipgram", "cbow", "glove"])
def test_word_vectors_follow_the_cpu(objective):
    options = {"model": None, "lr": 0.05, "dimensions": 8} | (
        {} if objective == "glove" else {"subsample": 0}
    )
    with reference_ops():
        want = train(objective, **options, device="cpu").model.encode(TEXTS)
    np.testing.assert_allclose(train(objective, **options).model.encode(TEXTS), want, atol=1e-5)


@pytest.mark.parametrize(
    "objective, rows, settings",
    [
        ("gpt", "choice", {"task": "choice"}),
        ("classify", "document", {"long": "attention"}),
        ("cogltx", "question", {}),
    ],
)
def test_predictions_follow_the_cpu(objective, rows, settings):
    def scores(device):
        options = {"model": tiny_encoder(family=families.GPT2, layers=1), "device": device, **settings}
        model = tinyct.train(objective, ROWS[rows][:3], steps=1, batch_size=1, **options).model
        row = ROWS[rows][0]
        return tinyct.tasks.predict(model, [row if rows == "question" else row[:-1]])[0].score

    with reference_ops():
        want = scores("cpu")
    assert scores("cuda") == pytest.approx(want, rel=1e-3)


@pytest.mark.parametrize("family, head", [(families.GPT2, "lm"), (families.T5, "decoder")], ids=["gpt", "t5"])
def test_generation_follows_the_cpu(family, head):
    model = tiny_encoder(family=family, layers=1)
    model.head(head, tinyct.nn.normal(0, 0.2))
    with reference_ops():
        want = tinyct.tasks.generate(model, TEXTS[0], seed=0, max_tokens=4)
    assert tinyct.tasks.generate(model.to("cuda"), TEXTS[0], seed=0, max_tokens=4) == want != ""


@pytest.mark.parametrize("name", sorted(LOSSES.keys() - {"supervised"}))
def test_every_loss_follows_the_cpu(name):
    def run(device):
        a, b = (tinyct.Tensor(backend.to_device(x, device), True) for x in views)
        loss = OBJECTIVES["instance"](loss_=name).loss((a, b), batch)
        loss.backward()
        return np.concatenate([np.ravel(backend.to_host(x)) for x in (loss.data, a.grad, b.grad)])

    views = np.random.default_rng(0).standard_normal((2, 9, 16), np.float32)
    batch = [Item((View([], 0, n % 8),)) for n in range(9)]
    with reference_ops():
        want = run("cpu")
    np.testing.assert_allclose(run("cuda"), want, atol=2e-5)


def test_each_rank_of_a_machine_takes_its_own_gpu(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "8")
    monkeypatch.setattr(backend, "_is_installed", lambda package: True)
    monkeypatch.setattr(backend, "launch", lambda: backend.Launch(7, 8, local_rank=3, local_size=4))
    with mock.patch.object(cupy.cuda, "runtime", mock.Mock(getDeviceCount=lambda: 2)) as runtime:
        backend.device_module("cuda")
    runtime.setDevice.assert_called_once_with(1)


@each_precision
def test_kernels_serve_the_whole_model(precision):
    served, load = set(), backend.kernel

    def watched(name, x):
        if name == "replayer":
            return None

        def kernel(*arrays, **settings):
            result = load(name, x)(*arrays, **settings)
            assert result is not None, f"{name} declined"
            served.add(name)
            return result

        return kernel

    with mock.patch.object(backend, "kernel", watched):
        train(steps=1, precision=precision)
        train(
            steps=1, precision=precision, model=tiny_encoder(family=families.QWEN3, head_size=32), dropout=0.1
        )
    assert served == set(sys.modules["tinyct_kernels.cuda"].KERNELS) - {"cross_entropy", "silu", "replayer"}


@pytest.mark.emulated
@each_precision
@allowing("dropout is 0")
@pytest.mark.parametrize(
    "objective, pooling, family",
    [
        ("simcse", "cls", families.BERT),
        ("simcse", "lasttoken", families.QWEN3),
        ("consert", "mean", families.MODERNBERT),
        ("instance", "mean,max", families.BERT),
        ("clustering", "mean", families.BERT),
        ("bert", "cls", families.BERT),
    ],
)
def test_nothing_waits_from_the_forward_pass_to_the_update(objective, pooling, family, precision):
    starts, steps, loss, step = [], [], Trainer.forward, AdamW.step

    def before(trainer):
        starts.append((standin.waits, emulator.launches))  # also of a rehearsal, which has no update
        return loss(trainer)

    def after(optimizer):
        norm = step(optimizer)
        steps.append(np.subtract((standin.waits, emulator.launches), starts[-1]))
        return norm

    with mock.patch.object(Trainer, "forward", before), mock.patch.object(AdamW, "step", after):
        train(objective, model=tiny_encoder(family=family), steps=1, pooling=pooling, precision=precision)
    ((waits, launches),) = steps
    assert waits == 0 and launches > 0


@each_precision
def test_a_resumed_run_is_the_unbroken_run(precision, tmp_path):
    def stop(record):
        if record["step"] == 2:
            raise KeyboardInterrupt

    unbroken = train(steps=4, precision=precision)
    with pytest.raises(KeyboardInterrupt):
        train(steps=4, precision=precision, out=tmp_path, callback=stop)
    resumed = train(steps=4, precision=precision, out=tmp_path, resume=True)
    assert resumed == unbroken
    assert_same_weights(resumed.model.to("cpu"), unbroken.model.to("cpu"))


@pytest.mark.parametrize("precision, tolerance", [("float32", 2e-5), ("bfloat16", 2**-5)])
def test_a_checkpoint_from_the_gpu_opens_and_encodes_on_either_device(precision, tolerance, tmp_path):
    trained = train(steps=1, precision=precision, out=tmp_path).model
    on_cpu, on_gpu = (
        tinyct.Encoder.load(tmp_path),
        tinyct.Encoder.load(tmp_path, device="cuda", precision=precision),
    )
    assert_same_weights(on_cpu, trained.to("cpu"))
    texts = [*TEXTS, ""]
    with reference_ops():
        want, weights = on_cpu.encode(texts), on_cpu.attention_weights(texts[0])
    got = on_gpu.encode(texts, batch_size=5)
    assert on_gpu.device == "cuda" and type(got) is np.ndarray and got.dtype == np.float32
    np.testing.assert_allclose(got, want, rtol=0, atol=tolerance * np.abs(want).max())
    np.testing.assert_allclose(on_gpu.attention_weights(texts[0]), weights, rtol=0, atol=tolerance)


def test_a_loss_that_is_not_finite_changes_no_weight():
    model = tiny_encoder()
    with pytest.raises(tinyct.TinyctError, match="not finite .* at step 1"), np.errstate(all="ignore"):
        train(model=model, temperature=1e-45)
    assert_same_weights(model.to("cpu"), tiny_encoder())


@pytest.fixture
def command(tmp_path):
    """The arguments of a run of four steps that saves to tmp_path / "out" after every second one."""
    tiny_encoder().save(tmp_path / "start")
    (tmp_path / "texts.txt").write_text("\n".join(TEXTS))
    paths = [str(tmp_path / "texts.txt"), "--model", str(tmp_path / "start"), "--out", str(tmp_path / "out")]
    return [
        "train",
        "simcse",
        *paths,
        "--steps",
        "4",
        "--save-every",
        "2",
        "--batch-size",
        "6",
        "--device",
        "cuda",
    ]


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def no_memory():
    if cupy.ndarray is standin.ndarray:
        return mock.patch.object(standin, "largest", 0)
    pool = cupy.cuda.MemoryPool()
    pool.set_limit(1)
    return cupy.cuda.using_allocator(pool.malloc)


def test_running_out_of_memory_gives_one_line_and_leaves_the_checkpoint(command, tmp_path, capsys):
    saved, step = {}, Trainer.step

    def starved(trainer):
        if trainer.global_step < 2:
            return step(trainer)
        saved.update(contents(tmp_path / "out"))
        with no_memory():
            return step(trainer)

    with mock.patch.object(Trainer, "step", starved):
        assert cli.main(command) == 2
    (line,) = [line for line in capsys.readouterr().err.splitlines() if line.startswith("tinyct:")]
    assert "out of memory; try a smaller batch" in line
    assert saved and contents(tmp_path / "out") == saved
    assert cli.main([*command, "--resume"]) == 0


def test_cublas_running_out_of_memory_gives_one_line_too(command, capsys):
    failure = RuntimeError("CUBLAS_STATUS_ALLOC_FAILED")  # as CuPy's CUBLASError is
    with mock.patch("tinyct_kernels.cuda.linear.HANDLE", side_effect=failure):
        assert cli.main(command) == 2
    assert "out of memory" in capsys.readouterr().err


def test_bfloat16_is_refused_on_a_gpu_without_it():
    old = mock.patch.object(cupy.cuda, "Device", lambda: mock.Mock(compute_capability="75"))
    with old, pytest.raises(tinyct.TinyctError, match="Ampere.*sm_75"):
        train(precision="bfloat16")


@pytest.mark.parametrize(
    "prelude, message",
    [
        ("sys.modules['cupy'] = None", "needs cupy: pip install 'cupy-cuda13x[ctk]'"),
        ("os.environ['CUDA_VISIBLE_DEVICES'] = ''", "needs an NVIDIA GPU and its driver"),
    ],
)
def test_no_cupy_or_no_driver_gives_one_line_and_leaves_the_checkpoint(command, tmp_path, prelude, message):
    train(steps=0, device="cpu", out=tmp_path / "out")
    saved = contents(tmp_path / "out")
    script = f"import os, sys; {prelude}; from tinyct.cli import main; sys.exit(main())"
    environment = {**os.environ, "PYTHONPATH": os.pathsep.join(sys.path)}
    arguments = [sys.executable, "-c", script, *command, "--overwrite"]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True)
    (line,) = done.stderr.splitlines()
    assert done.returncode == 2 and message in line
    assert contents(tmp_path / "out") == saved
