"""What a release saved opens whole, and a program that was written against it still runs.

Each format-N.zip was made by freeze.py, at the commit that released that format.
"""

import functools
import importlib
import json
import re
import shutil
import zipfile
from pathlib import Path

import numpy as np
import observe
import pytest

import tinyct
from helpers import CORPUS, PIXELS, TEXTS, allowing
from tinyct.io.storage.safetensors import read_safetensors

pytestmark = allowing(
    "spans were given",
    "entity vectors were given",
    "only ernie2 learns from",
    "was planned for",
    "left out",
    "has no vector for",
    "gives no verdict",
    "has changed since",
)


ARCHIVES = sorted(Path(__file__).parent.glob("format-*.zip"))
CHANGED_METHODS = {"format-2": ("runs/ernie-entities", "runs/structbert")}
CHANGED_METHODS["format-1"] = (*CHANGED_METHODS["format-2"], "runs/cpc", "runs/moco", "runs/cogltx")


@functools.cache
def recorded(archive, name):
    return json.loads(zipfile.Path(archive, f"{name}.json").read_text())


def each(kind):
    cases = [(archive, folder) for archive in ARCHIVES for folder in recorded(archive, "expected")[kind]]
    return pytest.mark.parametrize(
        "archive, folder", cases, ids=[f"{a.stem}/{folder}" for a, folder in cases]
    )


@pytest.fixture(scope="module")
def unpacked(tmp_path_factory):
    root = tmp_path_factory.mktemp("released")
    for archive in ARCHIVES:
        shutil.unpack_archive(archive, root / archive.stem)
    return root


@pytest.fixture
def within(archive, unpacked, monkeypatch):
    monkeypatch.chdir(unpacked / archive.stem)


def assert_close(found, expected):
    if isinstance(expected, dict):
        assert found.keys() == expected.keys()
        for key in expected:
            assert_close(found[key], expected[key])
    elif isinstance(expected, list):
        assert len(found) == len(expected)
        for one, other in zip(found, expected):
            assert_close(one, other)
    else:
        assert found == (pytest.approx(expected, rel=1e-5, abs=1e-5) if type(expected) is float else expected)


def stored_values(folder):
    """Every tensor of a model, whatever its name."""
    arrays = [
        x for file in Path(folder).rglob("model.safetensors") for x in read_safetensors(file)[0].values()
    ]
    return sorted((x.shape, x.astype(np.float32).tobytes()) for x in arrays)


@each("models")
def test_a_model_gives_its_answers_and_loses_no_weight(archive, folder, within, tmp_path):
    expected = recorded(archive, "expected")["models"][folder]
    assert_close(observe.of_model(folder), expected)
    tinyct.Encoder.load(folder).save(tmp_path)
    assert stored_values(tmp_path) == stored_values(folder)
    assert_close(observe.of_model(tmp_path), expected)


@each("tokenizers")
def test_a_tokenizer_gives_its_ids(archive, folder, within):
    assert observe.of_tokenizer(folder) == recorded(archive, "expected")["tokenizers"][folder]


@each("indexes")
def test_an_index_gives_its_hits(archive, folder, within):
    assert_close(observe.of_index(folder), recorded(archive, "expected")["indexes"][folder])


@pytest.mark.parametrize("archive", ARCHIVES)
@pytest.mark.parametrize("folder", ["indexes/consert", "indexes/amdim"])
def test_an_index_has_its_rows_as_ids(archive, folder, within):
    for hits in observe.of_index(folder)["hits"]:
        assert [(hit.id, hit.metadata) for hit in hits] == [(hit.row, {}) for hit in hits] != []


@each("indexes")
def test_an_index_whose_own_folder_was_trained_is_refused(archive, folder, within, tmp_path):
    copy = shutil.copytree(folder, tmp_path / "index")
    trained = tinyct.Encoder.load(copy / "encoder")
    for weight in trained.parameters():
        weight.data *= 1.001
    trained.save(copy / "encoder")
    for encoder in None, trained:
        with pytest.raises(tinyct.TinyctError, match="made with another model"):
            tinyct.Index.load(copy, encoder=encoder)


@each("models")
def test_a_model_is_known_again_in_its_index(archive, folder, within, tmp_path):
    tinyct.Index(tinyct.Encoder.load(folder)).save(tmp_path)
    assert len(tinyct.Index.load(tmp_path)) == 0


@each("runs")
def test_a_half_finished_run_goes_on_to_its_later_losses(archive, folder, within, tmp_path, monkeypatch):
    # BYOL's last loss moves by up to 3e-5 with the order in which a processor's kernels sum.
    if folder == "runs/byol":
        monkeypatch.setenv("TINYCT_KERNELS", "off")
    copy = shutil.copytree(folder, tmp_path / "run")
    assert json.loads((copy / "metrics.jsonl").read_text().splitlines()[-1])["step"] == 2
    expected = recorded(archive, "expected")["runs"][folder]
    if folder.startswith(CHANGED_METHODS[archive.stem]):
        with pytest.warns(tinyct.TinyctWarning, match="goes on with today's method"):
            losses = observe.of_run(copy)
        assert losses[:2] == pytest.approx(expected[:2]) and len(losses) == len(expected)
    else:
        assert_close(observe.of_run(copy), expected)


@pytest.mark.filterwarnings("error:.*has changed since")
def test_a_new_run_of_a_changed_method_resumes_without_a_warning(tmp_path):
    for steps in 1, 2:
        history = tinyct.train("structbert", CORPUS, steps=steps, out=tmp_path, resume=True)
    assert len(history) == 2


@pytest.mark.parametrize("archive", ARCHIVES[1:2])
def test_training_keeps_the_fusion_layers_of_a_released_model(archive, within):
    model = tinyct.Encoder.load("runs/ernie-entities")
    before = model.heads["entities"].state_dict()
    tinyct.train("ernie-entities", CORPUS, model=model, steps=0, max_length=24)
    np.testing.assert_equal(model.heads["entities"].state_dict(), before)


@each("runs")
def test_a_half_finished_run_opens_whole(archive, folder, within, tmp_path):
    """Resumed to the step at which it stopped, it saves every array that it had."""
    copy = shutil.copytree(folder, tmp_path / "run")
    observe.train(copy, out=copy, resume=True, steps=2)
    before, after = (read_safetensors(Path(run, "training_state.safetensors"))[0] for run in (folder, copy))
    saved = {x.tobytes() for x in after.values()}
    assert not [name for name, x in before.items() if "weights." in name and x.tobytes() not in saved]


@pytest.mark.parametrize("archive", ARCHIVES[1:2])
@pytest.mark.parametrize(
    "run",
    ["retrieval-held-out", "retrieval-made-up-held-out", "few-shot-held-out", "classify-overlapping-eval"],
)
def test_a_run_that_may_have_trained_on_what_is_now_held_out_gives_no_verdict(archive, run, within, tmp_path):
    copy = shutil.copytree(f"runs/{run}", tmp_path / "run")
    for steps in 4, 6:  # the second time, it resumes from today's save
        with pytest.warns(tinyct.TinyctWarning, match="may have trained on what is now held out"):
            history = observe.train(copy, out=copy, resume=True, steps=steps)
        assert history[-1]["step"] == steps and history.verdict is None
    np.testing.assert_array_equal(tinyct.Encoder.load(copy).encode(TEXTS), history.model.encode(TEXTS))


@pytest.mark.parametrize("archive", ARCHIVES)
@pytest.mark.parametrize(
    "folder, change",
    [
        ("simcse", {"temperature": 0.3}),
        ("simcse", {"loss": "nt_xent"}),
        ("simcse-nt-xent", {"loss": "info_nce"}),
        ("simclr", {"temperature": 0.3}),
        ("bert", {"mask_rate": 0.2}),
    ],
)
def test_a_half_finished_run_refuses_other_settings(archive, folder, change, within):
    with pytest.raises(tinyct.TinyctError, match=f"cannot resume, since .*{next(iter(change))} was"):
        observe.train(f"runs/{folder}", out=f"runs/{folder}", resume=True, **change)


@pytest.mark.parametrize("archive", ARCHIVES)
def test_every_exported_name_and_objective_is_there(archive):
    interface = recorded(archive, "interface")
    assert interface["names"].keys() <= observe.exported().keys()
    for name, (class_name, _) in interface["objectives"].items():
        assert tinyct.objectives.OBJECTIVES[name] is getattr(tinyct.objectives, class_name)


@pytest.mark.parametrize("archive", ARCHIVES)
def test_every_command_takes_the_flags_that_it_took(archive):
    commands = observe.flags()
    for command, before in recorded(archive, "interface")["commands"].items():
        assert commands[command]["positional"] == before["positional"], command
        for flag, choices in before["flags"].items():
            assert set(choices) <= set(commands[command]["flags"][flag]), (command, flag)


# What the manual named, beyond each `__all__`: an object's members, each with its keywords.
MEMBERS = {
    "text": "load(device threads precision revision local_files_only progress) save(dtype) similarity "
    "encode(texts batch_size normalize_embeddings prompt long) forward(texts dropout_seed prompt) parameters "
    "attention_weights(text) to(device) device tokenizer max_seq_length get_sentence_embedding_dimension",
    "image": "encode(texts) save(dtype) forward(images) parameters to(device) device",
    "tokenizer": "load(revision local_files_only) train(texts vocab_size kind lowercase specials) save(path) "
    "encode(text max_length) cut(text max_length) tokens(ids) decode(ids skip_special_tokens) vocab_size "
    "special_ids unk_id mask_id pad_id num_special_tokens model_max_length",
    "index": "add(texts) search(query top) save(path) load(path encoder device threads)",
    "tensor": "data grad sum(axis keepdims) mean(axis keepdims) exp log tanh reshape T item detach backward",
    "module": "parameters named_parameters state_dict load_state_dict(state) to(device)",
    "optimizer": "step zero_grad lr",
    "objective": "setup(context) prepare(examples keys) embed(batch) loss(embeddings batch) after_step(step) "
    "layouts splits",
    "tinyct.backend": "array_module",
    "tinyct.autograd.tensor": "has_kernel",
    "tinyct_kernels.pool": "run parts",
    "tinyct_kernels.cpu.jit": "F Matrix OutMatrix kernel rows_of serves",
}


@pytest.mark.parametrize("owner", MEMBERS)
def test_every_member_that_the_manual_named_is_there(owner):
    text = tinyct.train("simcse", TEXTS, steps=0).model
    examples = {
        "text": text,
        "image": tinyct.train("simclr", PIXELS, steps=0).model,
        "tokenizer": text.tokenizer,
        "index": tinyct.Index(text),
        "tensor": tinyct.Tensor([1.0]),
        "module": tinyct.nn.Linear(2, 2),
        "optimizer": tinyct.optim.AdamW(text.parameters()),
        "objective": tinyct.Objective(),
    }
    if owner.endswith("jit"):
        pytest.importorskip("numba")
    example = examples[owner] if owner in examples else importlib.import_module(owner)
    for name, keywords in re.findall(r"(\w+)(?:\(([^)]*)\))?", MEMBERS[owner]):
        member = getattr(example, name)
        if keywords:
            assert set(keywords.split()) <= {parameter[0] for parameter in observe.signature(member)}, name
