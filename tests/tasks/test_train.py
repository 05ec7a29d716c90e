"""What `train` does to the caller's model, and to one that is frozen."""

import numpy as np
import pytest

import tinyct
from helpers import CORPUS, PIXELS, ROWS, TEXTS
from tinyct import TinyctError
from tinyct.objectives import SimCSE

pytestmark = pytest.mark.filterwarnings("ignore::tinyct.TinyctWarning")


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
