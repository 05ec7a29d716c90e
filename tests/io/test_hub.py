"""Models by name, with a stand-in for the hub's client. tests/oracles has the real one, on a mock cache."""

import json
import logging
import shutil
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import tinyct
from helpers import TEXTS, data_for, tiny_encoder
from tinyct import Encoder, TinyctError, TinyctWarning, tasks
from tinyct.io.folder import Folder, write_json
from tinyct.io.storage.safetensors import is_mapped, read_safetensors, write_safetensors

NAME = "owner/model"
ERRORS = "HFValidationError GatedRepoError RepositoryNotFoundError RevisionNotFoundError"


class Hub:
    """Stands in for huggingface_hub: one model, whose commits are folders in `remote`, and a cache."""

    def __init__(self, root):
        self.remote = root / "remote"
        self.snapshots = root / "snapshots"
        self.main = "c1"
        self.cached_main = None
        self.trees = {}
        self.online = True
        self.offline_mode = False
        self.bars = True
        self.downloads = []
        names = [*ERRORS.split(), "CachedRepoTreeNotFoundError"]
        self.errors = SimpleNamespace(**{name: type(name, (Exception,), {}) for name in names})
        self.logging = SimpleNamespace(get_logger=lambda: logging.getLogger("huggingface_hub"))
        self.utils = SimpleNamespace(
            are_progress_bars_disabled=lambda: not self.bars,
            disable_progress_bars=lambda: setattr(self, "bars", False),
            enable_progress_bars=lambda: setattr(self, "bars", True),
        )

    def is_offline_mode(self):
        return self.offline_mode

    def snapshot_download(self, name, allow_patterns, revision, local_files_only):
        assert all(pattern.endswith(".json") for pattern in allow_patterns)
        if local_files_only or not self.online:
            return self.cached(self.snapshots / str(revision or self.cached_main))
        if name != NAME:
            raise self.errors.RepositoryNotFoundError
        commit = revision or self.main
        source = self.remote / commit
        if not source.exists():
            raise self.errors.RevisionNotFoundError
        if revision is None:
            self.cached_main = commit
        self.trees[commit] = [path.relative_to(source) for path in source.rglob("*") if path.is_file()]
        return str(self.snapshots / commit)

    def get_cached_repo_tree(self, name, revision):
        if revision not in self.trees:
            raise self.errors.CachedRepoTreeNotFoundError
        return [SimpleNamespace(path=path.as_posix()) for path in self.trees[revision]]

    def hf_hub_download(self, name, file, revision, local_files_only):
        path = self.snapshots / revision / file
        if self.online and not local_files_only and not path.exists():
            self.downloads.append((file, self.bars))
            path.parent.mkdir(parents=True, exist_ok=True)
            shutil.copy(self.remote / revision / file, path)
        return self.cached(path)

    def cached(self, path):
        if not path.exists():
            raise FileNotFoundError from ConnectionError("the network is down\nand more")
        return str(path)


@pytest.fixture
def hub(tmp_path, monkeypatch):
    hub = Hub(tmp_path)
    for commit in "c1", "c2":
        for file in "config.json", "pool/config.json", "weights.json":
            write_json(hub.remote / commit / file, commit)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", hub)
    monkeypatch.setitem(sys.modules, "huggingface_hub.errors", hub.errors)
    monkeypatch.setitem(sys.modules, "huggingface_hub.utils", hub.utils)
    return hub


def test_only_what_is_asked_for_is_fetched_quietly_and_from_one_commit(hub):
    level = logging.getLogger("huggingface_hub").level
    folder = Folder.open(NAME)
    hub.main = "c2"
    assert folder.sub("pool").json("config.json") == "c1"
    assert folder.has("weights.json") and folder.find("no.json") is None
    assert folder.names_in("pool") == ["config.json"]
    assert hub.downloads == [("pool/config.json", False)]
    assert hub.bars and logging.getLogger("huggingface_hub").level == level
    assert Folder.open(NAME, revision="c2", progress=True).json("config.json") == "c2"
    assert hub.downloads[-1] == ("config.json", True)


@pytest.fixture(params=["local_files_only", "HF_HUB_OFFLINE", "no network"])
def offline(request, hub):
    """A way to open the model offline, and how the error then speaks of a file that is not in the cache."""

    def open_offline():
        hub.online = request.param != "no network"
        hub.offline_mode = request.param == "HF_HUB_OFFLINE"
        return Folder.open(NAME, local_files_only=request.param == "local_files_only")

    if request.param == "no network":
        return open_offline, rf"^{NAME}: [^:]*in the cache, and .*failed \(the network is down\)$"
    return open_offline, rf"^{NAME}: offline mode is on \({request.param}\): [^:]*in the cache$"


def test_offline_the_hubs_list_says_which_files_are_absent(hub, offline):
    open_offline, message = offline
    Folder.open(NAME).json("config.json")
    folder = open_offline()
    assert folder.json("config.json") == "c1" and folder.json("no.json", None) is None
    with pytest.raises(TinyctError, match=message):
        folder.json("weights.json", None)


def test_offline_a_model_that_was_never_fetched(hub, offline):
    open_offline, message = offline
    with pytest.raises(TinyctError, match=message):
        open_offline()


def test_offline_with_no_list_the_files_at_hand_are_the_model(hub, offline):
    open_offline, _ = offline
    Folder.open(NAME).json("pool/config.json")
    hub.trees.clear()
    with pytest.warns(TinyctWarning, match="no list of the model's files"):
        folder = open_offline()
    assert folder.json("pool/config.json") == "c1" and not folder.has("weights.json")


def test_a_wrong_name_or_revision(hub):
    with pytest.raises(TinyctError, match="owner/typo: no such folder.*hub has none of that name"):
        Folder.open("owner/typo")
    with pytest.raises(TinyctError, match="no revision 'v9'"):
        Folder.open(NAME, revision="v9")


def test_a_transformer_in_a_subfolder(hub):
    encoder = tiny_encoder()
    root = hub.remote / "c1"
    shutil.rmtree(root)
    encoder.save(root / "0_Transformer")
    for name in "modules.json", "1_Pooling":
        shutil.move(root / "0_Transformer" / name, root / name)
    modules = json.loads((root / "modules.json").read_text())
    modules[0]["path"] = "0_Transformer"
    write_json(root / "modules.json", modules)
    np.testing.assert_array_equal(Encoder.load(NAME).encode(TEXTS), encoder.encode(TEXTS))


def test_a_carried_file_that_is_not_in_the_cache_matters_only_to_a_save(hub, tmp_path):
    tiny_encoder().save(hub.remote / "c1")
    write_json(hub.remote / "c1/generation_config.json", {})
    Encoder.load(NAME)
    (hub.snapshots / "c1/generation_config.json").unlink()
    encoder = Encoder.load(NAME, local_files_only=True)
    with pytest.warns(TinyctWarning, match="saving without generation_config.json.*offline mode is on"):
        encoder.save(tmp_path / "out")


def test_a_large_table_is_mapped_only_from_the_hub(hub, monkeypatch, tmp_path):
    monkeypatch.setattr("tinyct.io.storage.safetensors.LARGE", 20_000)
    tiny_encoder().save(hub.remote / "c1")
    tiny_encoder().save(tmp_path / "blobs")
    assert is_mapped(Encoder.load(NAME).any_weight)
    assert not is_mapped(Encoder.load(tmp_path / "blobs").any_weight)


@pytest.mark.filterwarnings("ignore::tinyct.TinyctWarning", "ignore::RuntimeWarning")
@pytest.mark.parametrize("value", [np.nan, np.inf])
@pytest.mark.parametrize(
    "objective, use",
    [
        ("simcse", lambda model: model.encode(TEXTS)),
        ("simcse", lambda model: tinyct.Index(model).add(TEXTS)),
        ("simcse", lambda model: tinyct.train("simcse", TEXTS, model=model, steps=0)),
        ("classify", lambda model: tasks.predict(model, TEXTS)),
        ("cogltx", lambda model: tasks.predict(model, TEXTS)),
        ("bert", lambda model: tasks.fill_mask(model, "the [MASK] sleeps.")),
        ("gpt", lambda model: tasks.generate(model, "the dog")),
        ("skipgram", lambda model: model.encode(TEXTS)),
    ],
    ids=["encode", "search", "train", "predict", "reason", "fill-mask", "generate", "words"],
)
def test_a_mapped_table_that_is_not_finite_is_an_error_where_it_is_used(
    hub, monkeypatch, objective, use, value
):
    monkeypatch.setattr("tinyct.io.storage.safetensors.LARGE", 1000)
    model = tinyct.train(objective, data_for(objective), steps=0).model
    model.save(hub.remote / "c1")
    weights, _ = read_safetensors(hub.remote / "c1/model.safetensors")
    for x in weights.values():
        if np.array_equal(x, model.any_weight):
            x[model.tokenizer.encode_without_special_tokens("the")[0], 3] = value
    write_safetensors(hub.remote / "c1/model.safetensors", weights)
    loaded = Encoder.load(NAME)
    assert is_mapped(loaded.any_weight)
    with pytest.raises(TinyctError, match="not finite"):
        use(loaded)


def test_a_path_never_reaches_the_hub(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    for path in "./x", "../x/y", "~/no such model", "a/b/c", "x/", "", Path("x"), str(tmp_path / "x"):
        with pytest.raises(TinyctError, match="no such folder$"):
            Folder.open(path)
    with pytest.raises(TinyctError, match=r"pip install huggingface_hub"):
        Folder.open("owner/model")
    Path("x").touch()
    with pytest.raises(TinyctError, match="x is a file"):
        Folder.open("x")
