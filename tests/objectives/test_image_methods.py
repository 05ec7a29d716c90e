"""The methods for images: each through the whole model, and its invariants."""

from unittest import mock

import numpy as np
import pytest

from helpers import IMAGE_OBJECTIVES, PIXELS, ROWS, assert_gradient_through_all, assert_same_weights, set_up
from tinyct import Encoder, Tensor, TinyctError, losses, tasks, train
from tinyct.autograd.noise import fold
from tinyct.losses.distillation import distillation
from tinyct.models.images.networks import ImageConfig, ResNet, Selective
from tinyct.nn.layers import meta_init, normal
from tinyct.objectives.ablations import LOSSES
from tinyct.training.loop import TrainingLoop

LABELLED = ROWS["labelled image"]
RUN = {"steps": 4, "batch_size": 5, "width": 4}


def prepared(name, count=4, **settings):
    objective, examples = set_up(name, LABELLED, **{"width": 4, "max_length": None} | settings)
    objective.at_step(0, 10)
    return objective, objective.prepare(examples[:count], fold(0, np.arange(count)))


def loss(objective, batch):
    return objective.loss(objective.embed(batch), batch)


@pytest.fixture(scope="module")
def teacher(tmp_path_factory):
    folder = tmp_path_factory.mktemp("teacher")
    start = train("simclr2", PIXELS, **RUN).model
    train("simclr2", LABELLED, model=start, task="finetune", steps=40, lr=0.01, out=folder)
    return folder


@pytest.mark.parametrize(
    "name, settings",
    [
        *((name, {}) for name in IMAGE_OBJECTIVES),
        *(("simclr", {"loss": name}) for name in LOSSES),
        *((name, {"encoder": "transformer", "width": 8}) for name in IMAGE_OBJECTIVES),
        ("simclr", {"selective": True, "dilation": 2, "norm": "group", "head": 0}),
        ("simclr", {"depth": 50, "image_size": 72, "width": 2, "head": 1}),
        ("simclr", {"encoder": "multiscale", "image_size": 40, "depth": 2, "similarity": "dot"}),
        ("simclr", {"extraction": "scales", "augment": "rotate,cutout,noise,sobel,blur"}),
        ("simclr", {"loss": "debiased", "positives": 3}),
        ("amdim", {"similarity": "cosine", "loss": "nt_xent"}),
        ("cpc", {"similarity": "bounded"}),
        ("simclr2", {"task": "finetune"}),
        ("simclr2", {"task": "distil", "alpha": 0.5, "temperature": 2}),
    ],
    ids=str,
)
def test_gradient_through_the_whole_model(name, settings, teacher):
    more = {"teacher": teacher} if settings.get("task") == "distil" else {}
    assert_gradient_through_all(
        *prepared(name, **settings, **more), eps=1e-9 if "depth" in settings else 1e-8
    )


@pytest.mark.parametrize(
    "name, more", [*((n, {}) for n in IMAGE_OBJECTIVES), ("moco", {"optimizer": "lars"})]
)
def test_queues_targets_and_statistics_survive_a_resume(tmp_path, name, more):
    def stop(record):
        if record["step"] == 2:
            raise KeyboardInterrupt

    unbroken = train(name, PIXELS, out=tmp_path / "a", **RUN, **more)
    with pytest.raises(KeyboardInterrupt):
        train(name, PIXELS, out=tmp_path / "b", callback=stop, **RUN, **more)
    assert train(name, PIXELS, out=tmp_path / "b", resume=True, **RUN, **more) == unbroken
    for file in (tmp_path / "a").glob("*.*"):
        assert file.is_dir() or file.read_bytes() == (tmp_path / "b" / file.name).read_bytes()
    loaded = Encoder.load(tmp_path / "b")
    assert_same_weights(loaded, unbroken.model)
    np.testing.assert_array_equal(loaded.encode(PIXELS), unbroken.model.encode(PIXELS))
    assert loaded.network.stem.norm.mean.data.any()
    assert not train("simclr", PIXELS, model=loaded, steps=1).model.heads
    with pytest.raises(TinyctError, match="the data was"):
        train(name, PIXELS[::-1], out=tmp_path / "b", resume=True, **RUN, **more)


def test_with_group_norm_a_batch_in_chunks_gives_the_same_steps():
    whole, parts = (train("simclr", PIXELS, norm="group", chunk_size=n, **RUN) for n in (5, 2))
    for a, b in zip(whole, parts, strict=True):
        assert a == pytest.approx(b, rel=1e-3)


def test_the_framework_with_simclrs_parts_is_simclr_and_h_comes_before_the_head():
    objective, batch = prepared("simclr")
    views = objective.views(batch, 2)
    z = objective.projection(objective.encoder.features(views, {}).h, {})
    assert loss(objective, batch).item() == pytest.approx(losses.nt_xent(z[:4], z[4:], 0.2).item())
    parts = {"encoder": "resnet", "patch": 0, "similarity": "cosine", "loss": "nt_xent"}
    assert loss(*prepared("yadim", **parts)).item() == pytest.approx(loss(objective, batch).item(), rel=1e-12)
    assert len({view.tobytes() for view in views}) == 8
    first, second = (train("simclr", PIXELS, steps=0, head=n).model.encode(PIXELS) for n in (0, 3))
    np.testing.assert_array_equal(first, second)


def test_copies_of_an_image_are_not_negatives():
    objective, batch = prepared("simclr")
    same = (Tensor(np.ones((4, 3))),) * 2
    assert objective.loss(same, batch).item() == pytest.approx(np.log(7))
    assert objective.loss(same, batch[:2] * 2).item() == pytest.approx(np.log(5))


@pytest.mark.parametrize("depth, weights", [(18, 11_176_512), (50, 23_508_032), (152, 58_143_808)])
def test_resnets_have_the_published_sizes_less_the_classifier(depth, weights):
    network = ResNet(ImageConfig("resnet", 224, depth, 64), meta_init)
    assert sum(p.data.size for p in network.parameters()) == weights


def test_selective_kernels_choose_between_branches_for_each_channel():
    layer = Selective(ImageConfig("resnet", 8, 8, 4), normal(0), 3, 4, 1)
    x = Tensor(np.float32(PIXELS / 255))
    (u1, u2), y = (branch(x, {}) for branch in layer.branches), layer(x, {}).data
    logits = np.exp(layer.choose((u1 + u2).mean((1, 2)), {}).data).reshape(-1, 2, 1, 1, 4)
    a = logits / logits.sum(axis=1, keepdims=True)
    np.testing.assert_allclose(y, a[:, 0] * u1.data + a[:, 1] * u2.data, atol=1e-5)
    layer.branches[1] = layer.branches[0]
    np.testing.assert_array_equal(layer(x, {}).data, u1.data)


def test_simclr2s_empty_queue_gives_nt_xent_and_a_filled_one_more_negatives():
    objective, batch = prepared("simclr2", queue=6)
    a, b, _ = embeddings = objective.embed(batch)
    assert objective.loss(embeddings, batch).item() == pytest.approx(losses.nt_xent(a, b, 0.2).item())
    objective.queue.push(np.ones((5, 128)))
    assert objective.loss((Tensor(np.ones((4, 128))),) * 3, batch).item() == pytest.approx(np.log(7 * 6))


def test_simclr2_gains_nothing_by_drifting_away_from_its_memory():
    objective, batch = prepared("simclr2", queue=6)
    objective.queue.push(np.ones((5, 128)))
    same = Tensor(np.ones((4, 128)))
    near, far = (objective.loss((z, z, same), batch).item() for z in (same, -same))
    assert far == pytest.approx(near)


def test_fine_tuning_starts_at_the_heads_first_layer_and_a_student_learns_from_it(teacher):
    model = Encoder.load(teacher)
    assert {*model.heads} == {"first", "classifier"} and tasks.evaluate_classifier(model, LABELLED) == {
        "accuracy": 100
    }
    objective, batch = prepared("simclr2", task="finetune", model=Encoder.load(teacher))
    loss(objective, batch).backward()
    assert {*objective.parameters()} == {*objective.encoder.parameters()}  # no other layer of the head
    assert objective.encoder.heads["first"].layer.weight.grad.any()

    seen, run = [], TrainingLoop.fit
    with mock.patch.object(TrainingLoop, "fit", lambda self, *a: seen.append(self) or run(self, *a)):
        student = train("simclr2", PIXELS, task="distil", teacher=teacher, steps=40, width=4).model
    assert_same_weights(seen[0].trainer.objective.teacher, model)
    assert [x.label for x in tasks.predict(student, PIXELS)] == [label for _, label in LABELLED]


def test_equal_logits_give_distillation_no_gradient():
    student = Tensor(np.random.default_rng(0).normal(size=(3, 5)), True)
    distillation(student, Tensor(student.data + 7), temperature=2).backward()
    np.testing.assert_allclose(student.grad, 0, atol=1e-12)
    assert distillation(*[Tensor(np.zeros((3, 5)))] * 2, temperature=2).item() == pytest.approx(4 * np.log(5))


def test_mocos_keys_trail_the_queries_and_join_the_queue_afterwards_first_in_first_out():
    objective, batch = prepared("moco", 8, queue=10, momentum=0.8)
    pair = [x.encoder.network.stem.layer.weight for x in (objective.online, objective.target.network)]
    gap, before = pair[0].data - pair[1].data, objective.queue.rows.data.copy()
    q, k = (x.data / np.linalg.norm(x.data, axis=1, keepdims=True) for x in objective.embed(batch))
    logits = np.exp(np.column_stack([(q * k).sum(axis=1), q @ before.T]) / 0.2)
    assert loss(objective, batch).item() == pytest.approx(np.log(logits.sum(axis=1) / logits[:, 0]).mean())
    objective.after_step(1)
    np.testing.assert_allclose(pair[0].data - pair[1].data, 0.8 * gap, atol=1e-6)
    np.testing.assert_allclose(objective.queue.rows.data, [*k, *before[:2]], atol=1e-6)


@pytest.mark.parametrize("queue, used", [(None, 2), (6, 6)])
def test_mocos_default_queue_holds_no_stale_key(queue, used):
    objective, _ = prepared("moco", momentum=0.5, queue=queue)
    np.testing.assert_array_equal(objective.negatives(4).data, objective.queue.rows.data[:used])


def test_cpcs_patches_are_grey_and_do_not_share_their_brightness():
    objective, batch = prepared("cpc", augment="none")
    flat = [item._replace(pixels=item.pixels * 0 + np.uint8([200, 90, 40])) for item in batch]
    with mock.patch.object(
        objective.encoder, "patch_features", wraps=objective.encoder.patch_features
    ) as read:
        objective.embed(flat)
    patches = read.call_args.args[0]  # (N, rows, columns, P, P, 3)
    assert np.ptp(patches, axis=-1).max() == 0 and patches.mean(axis=(3, 4, 5)).std(axis=(1, 2)).min() > 0.2


def test_the_debiased_loss_takes_further_views_of_an_image():
    objective, batch = prepared("simclr", loss="debiased", positives=3, temperature=0.5)
    first, second, *more = embeddings = objective.embed(batch)
    assert len(more) == 2 and not np.allclose(more[0].data, more[1].data)
    expected = losses.debiased(first, second, 0.5, more_views=more).item()
    assert objective.loss(embeddings, batch).item() == pytest.approx(expected)


def test_a_key_of_mocos_shares_its_statistics_with_other_images_than_its_query_does():
    objective, batch = prepared("moco", 8)
    moved = [batch[0]._replace(pixels=PIXELS[9]), *batch[1:]]
    pairs = zip(objective.embed(batch), objective.embed(moved))
    assert [np.flatnonzero((a.data != b.data).any(axis=1)).tolist() for a, b in pairs] == [[0, 1], [0, 4]]


def test_byols_target_takes_no_gradient_and_slows_to_a_halt():
    objective, batch = prepared("byol", momentum=0.996)
    loss(objective, batch).backward()
    assert all(x.grad is None for x in objective.target.named_tensors().values())
    assert all(p.grad.any() for p in objective.predictor.parameters())
    assert [objective.at_step(n, 10) or objective.m for n in (0, 5, 10)] == pytest.approx([0.996, 0.998, 1])
    a, b = map(Tensor, np.eye(2)[:, None])
    assert [objective.loss(x, batch).item() for x in ((a, b, b, a), (a, b, a, b))] == [0, 4]


def test_cpcs_context_ignores_lower_rows_and_it_predicts_from_the_second_row_down():
    objective, batch = prepared("cpc")
    z = Tensor(np.random.default_rng(0).normal(size=(1, 7, 7, 64)), True)
    objective.extract.context(z)[:, 3].sum().backward()
    assert z.grad[0, 1:4].any(axis=(1, 2)).all() and not z.grad[0, 4:].any()
    assert [x.shape[1] for x in objective.embed(batch)[::2]] == [35, 28, 21, 14]
    assert objective.loss((Tensor(np.zeros((4, 5, 3))),) * 2, batch).item() == pytest.approx(np.log(20))


@pytest.mark.parametrize("side", [16, 32, 64])
def test_amdims_negatives_are_all_places_of_other_images(side):
    objective, batch = prepared("amdim", image_size=side)
    zeros = tuple(x * 0 for x in objective.embed(batch))
    assert objective.loss(zeros, batch).item() == pytest.approx(2 * np.log(1 + 3 * 25) + np.log(1 + 3 * 49))


def test_bounded_logits_and_their_penalty():
    objective, batch = prepared("yadim", 2)
    a = Tensor(np.array([[[6.0, 0, 0, 0]], [[0, 8, 0, 0]]]))
    f = np.array([18, 32])
    want = np.log1p(np.exp(-20 * np.tanh(f / 20))).mean() + 0.05 * (f**2).sum() / 4
    assert objective.loss((a, a, a, a), batch).item() == pytest.approx(want, rel=1e-10)


def test_running_statistics_come_to_be_the_batches_and_evaluation_leaves_them_alone():
    model = train("simclr", [*PIXELS] * 20, augment="none", batch_size=256, steps=2, lr=0, width=4).model
    before, images = {k: x.copy() for k, x in model.state_dict().items()}, model.images(PIXELS)
    vectors = model.encode(PIXELS)
    np.testing.assert_allclose(vectors, model.features(images, {}).h.data, rtol=0.01, atol=0.01)
    np.testing.assert_allclose(model.encode(PIXELS[3]), vectors[3], atol=1e-4)
    np.testing.assert_allclose(model(PIXELS).data, vectors, atol=1e-4)
    np.testing.assert_equal(model.state_dict(), before)


def test_an_augmentation_of_your_own():
    shapes = []
    train("simclr", PIXELS, augment=["crop", lambda x, u: shapes.append((x.shape, len(u))) or x], steps=0)
    assert shapes == [((24, 3, 16, 16), 24)]


@pytest.mark.parametrize(
    "name, settings, message",
    [
        ("simclr", {"depth": 19}, "depth is one of"),
        ("simclr", {"encoder": "vgg"}, "network is one of"),
        ("simclr", {"augment": "crop,melt"}, "no augmentation 'melt'"),
        ("simclr", {"max_length": 9}, "set image_size"),
        ("simclr", {"pooling": "cls"}, "reads images"),
        ("simclr", {"dropout": 0.1}, "has no dropout"),
        ("simclr", {"similarity": "bounded"}, "goes with info_nce"),
        ("simclr", {"loss": "supervised"}, "have no label"),
        ("simclr", {"optimizer": "newton"}, "optimizer is one of"),
        ("byol", {"loss": "triplet"}, "no setting"),
        ("moco", {"momentum": 2}, "momentum should"),
        ("cpc", {"patch": 16}, "three rows of patches"),
        ("simclr2", {"task": "distil"}, "with a teacher"),
    ],
)
def test_bad_settings_are_named(name, settings, message):
    with pytest.raises(TinyctError, match=message):
        train(name, PIXELS, steps=1, **settings)
