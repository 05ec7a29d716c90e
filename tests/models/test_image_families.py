"""ViT, DINOv2 and ResNet in use, and what is refused. tests/oracles compares them with transformers."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

from helpers import IMAGE_OBJECTIVES, PIXELS, ROWS, assert_gradient_through_all, assert_same_weights, set_up
from tinyct import Encoder, Index, TinyctError, TinyctWarning, train
from tinyct.autograd.noise import fold
from tinyct.cli import main
from tinyct.io.folder import Folder
from tinyct.io.storage.safetensors import read_safetensors, write_safetensors
from tinyct.models.images.checkpoint import read_settings
from tinyct.models.images.encoder import ImageEncoder
from tinyct.nn.layers import normal

PATCHES = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 4}
FILES = {  # config.json and preprocessor_config.json
    "vit": (PATCHES | {"image_size": 16, "intermediate_size": 24}, {"size": 16}),
    "dinov2": (PATCHES | {"image_size": 28}, {"size": {"shortest_edge": 18}, "crop_size": 16}),
    "resnet": ({"embedding_size": 4, "hidden_sizes": [8, 16], "depths": [1, 1]}, {"size": 16}),
}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    root = tmp_path_factory.mktemp("families")
    for name, (config, preprocessor) in FILES.items():
        (root / name).mkdir()
        (root / name / "config.json").write_text(json.dumps(config | {"model_type": name}))
        (root / name / "preprocessor_config.json").write_text(json.dumps(preprocessor))
        folder = Folder.open(root / name)
        shape, origin = read_settings(folder, folder.config("config.json"))
        ImageEncoder(shape, normal(0, 0.2), origin=origin).write(root / name)
    return root


def changed(model, folder, file, settings):
    shutil.copytree(model, folder)
    (folder / file).write_text(json.dumps(json.loads((model / file).read_text()) | settings))
    return folder


@pytest.mark.parametrize("name", FILES)
def test_gradient_through_the_whole_model(models, name):
    objective, examples = set_up("amdim", PIXELS, models / name, max_length=None, dimensions=8)
    assert_gradient_through_all(objective, objective.prepare(examples[:4], fold(0, np.arange(4))), eps=1e-8)


@pytest.mark.parametrize("name", ["dinov2", "resnet"])
@pytest.mark.parametrize("objective", IMAGE_OBJECTIVES)
def test_each_objective_trains_it_gently_or_says_why_not(models, name, objective):
    if objective == "cpc":
        with pytest.raises(TinyctError, match="each patch alone"):
            train(objective, PIXELS, model=models / name, steps=2)
        return
    history = train(objective, PIXELS, model=models / name, steps=2)
    gap = np.abs(history.model.encode(PIXELS) - Encoder.load(models / name).encode(PIXELS)).max()
    assert history[0]["lr"] <= 1e-4 and 0 < gap < np.inf


@pytest.mark.parametrize("name", ["dinov2", "resnet"])
def test_a_resumed_run_is_the_unbroken_one(models, name, tmp_path):
    def stop(record):
        if record["step"] == 1:
            raise KeyboardInterrupt

    run = {"model": models / name, "steps": 3, "batch_size": 6}
    unbroken = train("moco", PIXELS, **run)
    with pytest.raises(KeyboardInterrupt):
        train("moco", PIXELS, out=tmp_path / "run", callback=stop, **run)
    assert train("moco", PIXELS, out=tmp_path / "run", resume=True, **run) == unbroken
    assert_same_weights(Encoder.load(tmp_path / "run"), unbroken.model)


def test_a_transformers_batch_is_split_by_default_which_changes_nothing(models):
    images = np.concatenate([PIXELS, 255 - PIXELS])
    parts, whole = (train("simclr", images, model=models / "vit", steps=2, chunk_size=n) for n in (None, 24))
    assert [*parts] == [pytest.approx(record, rel=1e-3) for record in whole]
    assert set_up("simclr", images, models / "vit", max_length=None)[0].get_defaults().chunk_size < 24


def test_freeze_leaves_the_embeddings_and_the_lowest_layers(models):
    before = Encoder.load(models / "dinov2").network.state_dict()
    model = train("simclr", PIXELS, model=models / "dinov2", steps=2, freeze=1).model
    moved = {name for name, x in model.network.state_dict().items() if (x != before[name]).any()}
    assert moved and all(
        name.startswith(("transformer.blocks.1.", "transformer.final_norm.")) for name in moved
    )
    assert len(model.network.parameters()) == len(before)


def test_dropout_that_training_leaves_out_is_named(models, tmp_path):
    folder = changed(models / "dinov2", tmp_path / "model", "config.json", {"drop_path_rate": 0.1})
    with pytest.warns(TinyctWarning, match="without the model's drop_path_rate"):
        train("simclr", PIXELS, model=folder, steps=0)


@pytest.mark.parametrize("name", FILES)
def test_a_folder_of_pictures_is_indexed_searched_and_probed(models, name, tmp_path, monkeypatch, capsys):
    Image = pytest.importorskip("PIL.Image")
    monkeypatch.chdir(tmp_path)
    for n, (pixels, label) in enumerate(ROWS["labelled image"]):
        (tmp_path / "pets" / label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).resize((20 + 7 * n, 50)).save(f"pets/{label}/{n}.png")

    def run(*words):
        assert main([*map(str, words), "--json"]) == 0
        return json.loads(capsys.readouterr().out)

    model, query = models / name, Path("pets/red/3.png")
    assert run("index", model, "pets", "--out", "index")["rows"] == 12
    hits = run("search", model, "index", query)
    assert (hits[0]["text"], hits[0]["score"]) == (str(query), pytest.approx(1))
    assert hits == run("search", model, "pets", query)
    assert [hit._asdict() for hit in Index.load("index").search(Image.open(query))] == hits
    assert run("eval", "probe", model, "pets", "pets")["linear"] == 100

    other = changed(model, tmp_path / "other", "preprocessor_config.json", {"image_std": 0.1})
    with pytest.raises(TinyctError, match="made with another model"):
        Index.load("index", encoder=Encoder.load(other))


def test_a_picture_may_be_one_pixel_high(models):
    thread = np.full((1, 100_000, 3), 77, np.uint8)
    encoder = Encoder.load(models / "dinov2")
    np.testing.assert_allclose(encoder.encode(thread), encoder.encode(thread[:, :1]), atol=1e-6)


REFUSED = {
    "config.json": [
        ("vit", "qkv_bias", False),
        ("vit", "num_channels", 1),
        ("vit", "hidden_act", "mish"),
        ("vit", "patch_size", [4, 2]),
        ("vit", "patch_size", 17),
        ("vit", "num_hidden_layers", 10**9),
        ("vit", "layer_norm_eps", -1),
        ("vit", "auto_map", {"AutoModel": "own.Model"}),
        ("dinov2", "use_swiglu_ffn", True),
        ("resnet", "downsample_in_bottleneck", True),
        ("resnet", "downsample_in_first_stage", True),
        ("resnet", "hidden_act", "gelu"),
        ("resnet", "layer_type", "wide"),
        ("resnet", "depths", [1, 1, 1]),
        ("resnet", "depths", [1, None]),
    ],
    "preprocessor_config.json": [
        ("vit", "image_processor_type", "CLIPImageProcessor"),
        ("vit", "resample", 0),
        ("vit", "do_resize", False),
        ("vit", "do_pad", True),
        ("vit", "size", {"height": 16, "width": 32}),
        ("vit", "size", {"shortest_edge": 16}),
        ("vit", "size", 10**6),
        ("vit", "image_std", [1, 0, 1]),
        ("vit", "image_mean", [0.5]),
        ("dinov2", "size", {"shortest_edge": 18, "longest_edge": 30}),
        ("dinov2", "crop_size", 20),
        ("resnet", "crop_pct", 0),
        ("resnet", "crop_pct", 1e-5),
    ],
}


@pytest.mark.parametrize(
    ("file", "case"), [(file, case) for file in REFUSED for case in REFUSED[file]], ids=str
)
def test_a_setting_is_refused_by_name(models, file, case, tmp_path):
    name, key, value = case
    with pytest.raises(TinyctError, match=f"/{file}: .*{key}"):
        Encoder.load(changed(models / name, tmp_path / "model", file, {key: value}))


@pytest.mark.parametrize(
    ("name", "values", "message"),
    [
        ("embeddings.cls_token", None, "embeddings.cls_token is missing"),
        ("embeddings.cls_token", np.zeros(16), r"should be \(1, 1, 16\)"),
        ("embeddings.cls_token", np.full((1, 1, 16), np.nan), "cls_token has a value that is not finite"),
        ("embeddings.register_tokens", np.zeros((1, 4, 16)), "register_tokens has no place"),
    ],
)
def test_a_wrong_weight_is_named(models, name, values, message, tmp_path):
    path = shutil.copytree(models / "dinov2", tmp_path / "model") / "model.safetensors"
    weights = read_safetensors(models / "dinov2/model.safetensors")[0] | {name: values}
    write_safetensors(path, {key: x.astype(np.float32) for key, x in weights.items() if x is not None}, {})
    with pytest.raises(TinyctError, match=message):
        Encoder.load(path.parent)
