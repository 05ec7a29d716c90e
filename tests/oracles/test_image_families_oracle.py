"""ViT, DINOv2 and ResNet against transformers: small random models, and the real ResNet-50."""

import json
import shutil

import numpy as np
import pytest
import torch
import transformers
from PIL import Image
from torch.nn import functional

import tinyct
from helpers import allowing
from tinyct import Encoder, TinyctError, TinyctWarning, tasks
from tinyct.data.images import image_files
from tinyct.io.storage.json_config import JsonConfig
from tinyct.models.images.preprocessor_config import read_preprocessing

pytestmark = allowing("is dropped")


PATCHES = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "patch_size": 8}
STATISTICS = {"image_mean": [0.485, 0.456, 0.406], "image_std": [0.229, 0.224, 0.225]}
MODELS = {  # the classes' first word, the settings, and the processor's first word and settings
    "vit": ("ViT", PATCHES | {"image_size": 32, "intermediate_size": 48}, "ViT", {"size": 32}),
    "dinov2": ("Dinov2", PATCHES | {"image_size": 56}, "Bit", {"size": 37, "crop_size": 32, **STATISTICS}),
    "resnet": (
        "ResNet",
        {"embedding_size": 8, "hidden_sizes": [16, 24, 32], "depths": [1, 2, 1]},
        "ConvNext",
        {"size": 32, **STATISTICS},
    ),
    "basic": (
        "ResNet",
        {"embedding_size": 8, "hidden_sizes": [8, 12], "depths": [2, 1], "layer_type": "basic"},
        "ConvNext",
        {"size": 32, "crop_pct": 1.0},
    ),
}
RNG = np.random.default_rng(0)
IMAGES = [RNG.integers(0, 256, (*size, 3), np.uint8) for size in [(32, 32), (20, 45), (101, 64), (9, 7)]]
SQUARES = RNG.integers(0, 256, (6, 32, 32, 3), np.uint8)
LABELLED = list(zip(SQUARES, "abcabc"))


def their_processor(word, **settings):
    return getattr(transformers, f"{word}ImageProcessorPil")(**settings)


def pixel_values(processor, images):
    return processor([Image.fromarray(x) for x in images], return_tensors="pt")["pixel_values"]


def opened(folder, lacks=()):
    """The class that the folder names, with every weight in its place; and its processor."""
    (name,) = json.loads((folder / "config.json").read_text())["architectures"]
    model, report = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
    assert all(key.startswith(lacks) for key in report["missing_keys"]) and not report["mismatched_keys"]
    assert all(key.startswith("tinyct.") for key in report["unexpected_keys"])
    kind = json.loads((folder / "preprocessor_config.json").read_text())["image_processor_type"]
    return model.eval(), getattr(transformers, f"{kind}Pil").from_pretrained(folder)


def vectors(model, x):
    output = model.base_model(x)
    is_resnet = model.config.model_type == "resnet"
    return output.pooler_output.flatten(1) if is_resnet else output.last_hidden_state[:, 0]


def assert_close(ours, theirs):
    np.testing.assert_array_less(
        np.abs(ours - theirs.detach().numpy()), 1e-4 * theirs.detach().abs().clamp(min=1)
    )


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """Of each model, bare and with a classifier. Every weight is far from its usual start."""
    root = tmp_path_factory.mktemp("families")
    torch.manual_seed(0)
    for name, (word, settings, processor, preprocessing) in MODELS.items():
        for head in "Model", "ForImageClassification":
            config = getattr(transformers, f"{word}Config")(**settings, id2label=dict(enumerate("abc")))
            model = getattr(transformers, word + head)(config)
            for key, x in model.state_dict().items():
                if not x.is_floating_point():
                    x += 100_000  # batches seen
                else:
                    x += 0.1 * (torch.rand_like(x) if key.endswith("running_var") else torch.randn_like(x))
            model.save_pretrained(root / name / head)
            their_processor(processor, **preprocessing).save_pretrained(root / name / head)
    return root


@pytest.mark.parametrize("kernels", ["on", "off"])
@pytest.mark.parametrize("name", MODELS)
def test_states_vectors_and_logits(folders, name, kernels, monkeypatch):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    ours = Encoder.load(folders / name / "ForImageClassification")
    theirs, processor = opened(folders / name / "ForImageClassification")
    x = pixel_values(processor, IMAGES)
    assert_close(ours.encode(IMAGES), vectors(theirs, x))
    assert_close(ours(IMAGES).data, vectors(theirs, x))

    states = theirs.base_model(x).last_hidden_state
    coarse = ours.features(ours.images(ours.pixels(image_files(IMAGES)))).coarse.data
    assert_close(coarse, states.movedim(1, -1) if states.ndim == 4 else states[:, 1:].reshape(coarse.shape))
    scores = [[found.scores[label] for label in "abc"] for found in tasks.predict(ours, IMAGES)]
    assert_close(np.array(scores), theirs(x).logits.softmax(1))


@pytest.mark.parametrize("head", ["Model", "ForImageClassification"])
@pytest.mark.parametrize("name", MODELS)
def test_a_saved_folder_opens_in_transformers_with_all_that_it_had(folders, name, head, tmp_path):
    Encoder.load(folders / name / head).save(tmp_path / "saved")
    (before, processor), (after, same_processor) = opened(folders / name / head), opened(tmp_path / "saved")
    assert type(after) is type(before) and same_processor.to_dict() == processor.to_dict()
    assert head == "Model" or after.config.id2label == before.config.id2label
    torch.testing.assert_close(after.state_dict(), before.state_dict(), rtol=0, atol=0)


def pytorch_losses(model, loss, steps, lr):
    """The trainer's recipe: AdamW with clipping, and a learning rate that decays linearly."""
    optimizer = torch.optim.AdamW(model.parameters(), lr, weight_decay=0)
    schedule, records = transformers.get_linear_schedule_with_warmup(optimizer, 0, steps), []
    for _ in range(steps):
        (value := loss()).backward()
        records.append((value.item(), torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0).item()))
        optimizer.step()
        optimizer.zero_grad()
        schedule.step()
    return records


@pytest.mark.parametrize("kernels", ["on", "off"])
@pytest.mark.parametrize("task", ["simclr", "finetune"])
@pytest.mark.parametrize("name", ["vit", "dinov2", "resnet"])
def test_training_follows_pytorch_and_its_folder_opens_there(
    folders, name, task, kernels, tmp_path, monkeypatch
):
    monkeypatch.setenv("TINYCT_KERNELS", kernels)
    start = folders / name / "ForImageClassification"
    model, processor = opened(start)
    x = pixel_values(processor, SQUARES)
    model.train()

    def nt_xent():
        z = functional.normalize(vectors(model, torch.cat([x, x])))
        return functional.cross_entropy((z @ z.T / 0.2).fill_diagonal_(-1e9), torch.arange(12).roll(6))

    def cross_entropy():
        return model(x, labels=torch.arange(6) % 3).loss

    records = pytorch_losses(model, nt_xent if task == "simclr" else cross_entropy, 5, 1e-3)
    objective, settings = ("simclr", {"head": 0}) if task == "simclr" else ("simclr2", {"task": task})
    settings |= {"steps": 5, "lr": 1e-3, "weight_decay": 0, "augment": "none"}
    history = tinyct.train(objective, LABELLED, model=start, out=tmp_path / "run", **settings)
    np.testing.assert_allclose([(r["loss"], r["grad_norm"]) for r in history], records, rtol=1e-3)
    assert records[-1][0] < 0.99 * records[0][0]

    if name == "resnet":
        ours, theirs = history.model.network.stem.norm, model.resnet.embedder.embedder.normalization
        assert_close(ours.mean.data, theirs.running_mean)
        assert_close(ours.variance.data, theirs.running_var)
    saved, _ = opened(tmp_path / "run", lacks="pooler")  # a ViT with a classifier never had one
    assert_close(history.model.encode(SQUARES), vectors(saved, x))


def test_simclr2s_own_heads_are_filed_apart(folders, tmp_path):
    model = tinyct.train("simclr2", SQUARES, model=folders / "dinov2/Model", steps=1).model
    tinyct.train("simclr2", LABELLED, model=model, task="finetune", steps=1, out=tmp_path / "run")
    assert tasks.predict(Encoder.load(tmp_path / "run"), IMAGES) == tasks.predict(model, IMAGES)
    theirs, processor = opened(tmp_path / "run")
    assert_close(model.encode(IMAGES), vectors(theirs, pixel_values(processor, IMAGES)))


@pytest.mark.parametrize(
    ("word", "settings"),
    [
        ("ViT", {}),
        ("Bit", {}),
        ("ConvNext", {}),
        ("ConvNext", {"size": 50, "crop_pct": 0.9, "resample": 2}),
        ("ViT", {"size": 40, "do_center_crop": True, "crop_size": 33, "resample": 3, "do_normalize": False}),
        ("Bit", {"size": {"height": 24, "width": 24}, "do_center_crop": False, "do_rescale": False}),
        ("Bit", {"size": {"shortest_edge": 16}, "crop_size": 16, "rescale_factor": 0.5, "image_std": 3}),
    ],
    ids=str,
)
def test_preprocessing_gives_the_processors_pixels(word, settings):
    sizes = [(1, 1), (384, 384), (333, 500), (641, 203), (5, 90), (700, 6), (6, 700)]
    images = [RNG.integers(0, 256, (*size, 3), np.uint8) for size in sizes]
    ours = read_preprocessing(JsonConfig(settings, ""), word)
    mean, std = ours.statistics
    theirs = pixel_values(their_processor(word, **settings), images).movedim(1, -1).numpy()
    np.testing.assert_allclose(ours.pixels(image_files(images)), (theirs * std + mean) * 255, atol=1e-3)


def test_the_real_resnet_on_a_picture_file(tmp_path):
    name = "microsoft/resnet-50"
    Image.fromarray(IMAGES[3]).resize((1300, 950), Image.BICUBIC).save(tmp_path / "photo.jpg")
    processor = transformers.ConvNextImageProcessorPil.from_pretrained(name)
    x = processor(Image.open(tmp_path / "photo.jpg"), return_tensors="pt")["pixel_values"]
    with torch.no_grad():
        theirs = vectors(transformers.AutoModel.from_pretrained(name), x)[0]
    assert_close(Encoder.load(name).encode(tmp_path / "photo.jpg"), theirs)


def test_a_head_that_is_not_loaded_is_named_on_saving(folders, tmp_path):
    config = transformers.ViTConfig(**MODELS["vit"][1], encoder_stride=8)
    transformers.ViTForMaskedImageModeling(config).save_pretrained(tmp_path / "masked")
    with pytest.raises(TinyctError, match="has no preprocessor_config.json"):
        Encoder.load(tmp_path / "masked")
    shutil.copy(folders / "vit/Model/preprocessor_config.json", tmp_path / "masked")
    with pytest.warns(TinyctWarning, match="does not load: decoder"):
        Encoder.load(tmp_path / "masked").save(tmp_path / "saved")
