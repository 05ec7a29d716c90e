"""Pictures as people save them, and the commands on them."""

import json
import warnings
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import tinyct
from helpers import PIXELS, ROWS, TEXTS, tiny_encoder
from tinyct import Encoder, Index, TinyctError, TinyctWarning, cli, train
from tinyct.data import images as pictures
from tinyct.data.images import image_files
from tinyct.vision.geometry import squares

Image = pytest.importorskip("PIL.Image")
X = PIXELS[0]


def read(data, side=16):
    return squares(image_files(data), side)


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    for n, (pixels, label) in enumerate(ROWS["labelled image"]):
        Path("pets", label).mkdir(parents=True, exist_ok=True)
        Image.fromarray(pixels).save(f"pets/{label}/{n:02}.PNG")
    np.savez("pets.npz", images=PIXELS, labels=np.arange(12) % 2, classes=["blue", "red"])

    np.savez("others.npz", images=PIXELS[:, ::-1], labels=np.arange(12) % 2, classes=["blue", "red"])

    def run(command, status=0):
        assert cli.main([*command.split(), "--json"]) == status
        out, err = capsys.readouterr()
        return err if status else json.loads(out)

    run("train simclr pets --out model --steps 2 --eval others.npz --plot run.png --set width=4")
    return run


def test_every_use_takes_a_folder_or_an_archive(run):
    for name in "pets", "pets.npz":
        assert run(f"encode model {name} --out {name}.npy")["rows"] == 12
        assert len(run(f"map model {name} --out {name}.png")["points"]) == 12
        assert run(f"cluster model {name}")["nmi"] > 50 and len(run(f"outliers model {name}")["scores"]) == 12
    np.testing.assert_allclose(np.load("pets.npy"), np.load("pets.npz.npy")[np.r_[:12:2, 1:12:2]], atol=1e-5)
    assert run("eval probe model pets pets.npz") == {"linear": 100, "knn": 100}
    run("index model pets --out index")
    for source in "pets", "index":
        assert run(f"search model {source} pets/red/03.PNG --top 1")[0]["text"] == str(
            Path("pets/red/03.PNG")
        )
    assert run("search model pets.npz 5")[0] == {
        "row": 5,
        "passage": "pets.npz[5]",
        "score": pytest.approx(1),
        "text": "pets.npz[5]",
        "id": 5,
        "metadata": {},
    }
    finetune = "train simclr2 pets --model model --steps 30 --lr 0.01 --set task=finetune --out tuned --eval"
    assert "nothing is left to train on" in run(f"{finetune} pets.npz", status=2)
    run(f"{finetune} others.npz")
    assert [x["label"] for x in run("predict tuned pets.npz")] == ["blue", "red"] * 6
    assert run("eval classify tuned pets") == {"accuracy": 100}


def test_text_and_images_are_not_taken_for_each_other(run):
    tiny_encoder().save("text")
    Path("a.txt").write_text("\n".join(TEXTS))
    for command in "encode {} {} --out x.npy", "map {} {}", "search {} {} 0":
        assert "reads text" in run(command.format("text", "pets.npz"), 2)
        assert "a.txt" in (error := run(command.format("model", "a.txt"), 2)) or "reads images" in error
    assert "simclr" in run("train simcse pets.npz --out new", 2)
    assert "needs a Transformer" in run("train simcse a.txt --model model --out new", 2)
    assert "needs an image encoder" in run("train simclr pets --model text --out new", 2)
    assert "reads images" in run("fill-mask model [MASK]", 2)
    assert "cannot become 8" in run("train simclr pets --model model --out new --set width=8", 2)


def test_an_unreadable_file_is_named_and_other_files_are_counted(run):
    Path("pets/notes.txt").write_text("mine")
    Path("pets/.DS_Store").write_text("")
    with pytest.warns(TinyctWarning, match="skipped 1 files.*notes.txt"):
        assert len(image_files("pets")) == 12
    for content in b"", b"text", Path("pets/red/01.PNG").read_bytes()[:200]:
        Path("pets/red/bad.png").write_bytes(content)
        assert "bad.png" in run("encode model pets --out x.npy", 2) and not Path("x.npy").exists()
        assert "bad.png" in run("train simclr pets --out new", 2) and not Path("new").exists()


def test_modes_sizes_and_rotation(tmp_path, monkeypatch):
    def saved(image, name="a.png", **options):
        image.save(tmp_path / name, **options)
        return read(tmp_path / name)[0].astype(int)

    grey, image, exif = X[..., :1].repeat(3, axis=2), Image.fromarray(X), Image.Exif()
    assert np.array_equal(saved(Image.fromarray(X[..., 0])), grey)
    assert np.array_equal(saved(Image.fromarray(X[..., 0].astype(np.uint16) * 257)), grey)
    assert np.array_equal(saved(image.convert("CMYK"), "a.tif"), X)
    assert np.array_equal(saved(image.quantize(), "a.gif"), np.asarray(image.quantize().convert("RGB")))
    alpha = np.where(np.arange(16) < 8, 255, 0).astype(np.uint8) * np.ones((16, 1), np.uint8)
    assert np.array_equal(saved(Image.fromarray(np.dstack([X, alpha]))), np.where(alpha[..., None], X, 255))
    exif[0x0112] = 6  # the camera was turned
    assert np.array_equal(saved(Image.fromarray(np.rot90(X)), exif=exif), X)
    assert np.array_equal(saved(Image.fromarray(np.pad(X, [(0, 0), (5, 5), (0, 0)]))), X)
    large = image.resize((400, 400), Image.BICUBIC)
    assert (
        np.abs(saved(large, "a.jpg", quality=95) - np.asarray(large.resize((16, 16), Image.BILINEAR))).mean()
        < 3
    )
    assert np.array_equal(read(image)[0], X) and (saved(Image.new("L", (1, 1), 7)) == 7).all()
    monkeypatch.setattr(pictures, "MAX_PIXELS", 100)
    with pytest.raises(TinyctError, match="a.png: it has over 100 pixels"):
        saved(image)


@pytest.mark.parametrize(
    "form", [lambda x: x / 255, np.int64, np.float16, lambda x: x.transpose(0, 3, 1, 2), list], ids=range(5)
)
def test_arrays_in_any_usual_form(form):
    assert np.array_equal(read(form(PIXELS)), PIXELS)


@pytest.mark.parametrize(
    "arrays, message",
    [
        ({"images": PIXELS, "labels": [1, 2]}, "12 images and 2 labels"),
        ({"images": PIXELS, "labels": [2] * 12, "classes": ["a"]}, "label 2 is not among"),
        ({"images": PIXELS - 0.5 - 200}, "pixels go from"),
        ({"images": PIXELS * np.nan}, "pixels go from"),
        ({"images": PIXELS[:0]}, "no images"),
        ({"images": PIXELS.reshape(12, -1)}, "expected numbers of shape"),
        ({"a": PIXELS, "b": PIXELS}, "named images, and has a, b"),
        ({"images": np.array([X, None], object)}, "pickle is never opened"),
    ],
)
def test_a_bad_archive_is_named(tmp_path, arrays, message):
    np.savez(tmp_path / "a.npz", **arrays)
    with pytest.raises(TinyctError, match=f"a.npz.*{message}"):
        image_files(tmp_path / "a.npz")


def test_an_index_of_arrays_and_a_model_that_is_not_whole(tmp_path):
    index = Index(train("simclr", PIXELS, steps=1, width=4, out=tmp_path).model)
    index.add(PIXELS[:6]), index.add(PIXELS[6:])
    assert [hits[0].row for hits in index.search(PIXELS)] == [*range(12)] and index.search(X)[0].row == 0
    config = json.loads((tmp_path / "config.json").read_text())
    for change, message in (
        ({"width": 5}, "has shape"),
        ({"tinyct_format": 4}, "newer"),
        ({"x": 1}, "x 1 is not"),
    ):
        (tmp_path / "config.json").write_text(json.dumps(config | change))
        with pytest.raises(TinyctError, match=message):
            Encoder.load(tmp_path)


@pytest.mark.parametrize("suffix", ["png", "webp"])
def test_a_picture_with_a_malformed_exif_block_is_read_as_it_lies(tmp_path, suffix):
    Image.fromarray(PIXELS[0]).save(
        tmp_path / f"a.{suffix}", exif=b"Exif\0\0not a TIFF header", lossless=True
    )
    np.testing.assert_array_equal(image_files(tmp_path / f"a.{suffix}")[0].read(), PIXELS[0])


def test_threads_that_read_pictures_leave_the_warning_filters_alone(run, monkeypatch):
    model = tinyct.train("simclr", "pets", steps=0, width=4).model
    model.encode("pets")  # importing a library may add a filter
    monkeypatch.setattr(warnings, "catch_warnings", None)  # which is what threads cannot share
    with ThreadPoolExecutor(4) as threads:
        assert [len(vectors) for vectors in threads.map(model.encode, ["pets"] * 4)] == [12] * 4
