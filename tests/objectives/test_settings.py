"""A paper's class has only its own settings, and naming another picks its ablation."""

import dataclasses
import json
import pickle

import numpy as np
import pytest

import tinyct
from helpers import CORPUS, TEXTS, data_for, tiny_encoder
from tinyct import Objective
from tinyct.cli import main
from tinyct.models.text_encoder import TextEncoder
from tinyct.objectives import OBJECTIVES, SimCSE, settings
from tinyct.objectives.ablations import Framework, SimCSEAnyLoss, TwoViews

SWAPPABLE = "simcse simcse-supervised consert instance clustering simclr cpc amdim yadim".split()  # noqa: SIM905


def losses_of(objective, data, **more):
    history = tinyct.train(objective, data, steps=2, batch_size=4, **more)
    return [[record["loss"], record["grad_norm"]] for record in history]


@pytest.mark.parametrize("name", SWAPPABLE)
def test_the_general_class_with_a_papers_parts_is_that_paper(name):
    kind = OBJECTIVES[name]
    general = kind(loss_=settings.defaults(kind)["loss_"].upper())  # the same loss, spelled another way
    assert isinstance(general, TwoViews | Framework) and isinstance(general, kind) and type(kind()) is kind
    narrow = {"width": 4} if "image" in kind.layouts else {}
    found, expected = (losses_of(each, data_for(name), **narrow) for each in (general, kind))
    np.testing.assert_allclose(found, expected, rtol=1e-4 if name == "simclr" else 0)  # its loss runs twice


@pytest.mark.parametrize("name", OBJECTIVES)
def test_above_a_paper_stand_at_most_one_shared_base_and_papers(name):
    above = [base for base in OBJECTIVES[name].__mro__[1:] if issubclass(base, Objective)]
    assert len(set(above) - {Objective, *OBJECTIVES.values()}) <= 1
    assert "loss_" not in [field.name for field in dataclasses.fields(OBJECTIVES[name])]


def test_none_and_the_papers_own_values_swap_nothing():
    made = settings.build(SimCSE, {"loss_": "info_nce", "temperature": None, "margin": None})
    assert type(made) is SimCSE and made.temperature == 0.05
    assert losses_of("simcse", TEXTS, temperature="none") == losses_of("simcse", TEXTS)


def test_an_instance_takes_further_settings():
    found = losses_of(SimCSE(head=True), TEXTS, loss="triplet", margin=0.2)
    assert found == losses_of("simcse", TEXTS, head=True, loss="triplet", margin=0.2)


def test_a_subclass_of_an_ablation_reaches_the_swapped_loss():
    class Doubled(SimCSEAnyLoss):
        def loss(self, embeddings, batch):
            return super().loss(embeddings, batch) * 2

    plain = losses_of("simcse", TEXTS, loss="nce")[0][0]
    assert losses_of(Doubled, TEXTS, loss="nce")[0][0] == pytest.approx(2 * plain)


def test_an_objectives_own_setting_comes_before_a_common_one():
    @dataclasses.dataclass(eq=False)
    class Own(SimCSE):
        dropout: float = 0.0

    objective = Own()
    model = tinyct.train(objective, TEXTS, steps=0, dropout=0.5).model
    assert objective.dropout == 0.5 and model.transformer.config.dropout == 0.1


def test_another_loss_has_its_own_default_temperature():
    swapped = losses_of("simcse", TEXTS, loss="nt_xent")
    assert (
        swapped
        == losses_of(SimCSE(loss_="nt_xent", temperature=0.1), TEXTS)
        != losses_of(SimCSE(loss_="nt_xent", temperature=0.05), TEXTS)
    )


def test_an_objective_with_a_constructor_of_its_own_is_left_alone():
    class Mine(SimCSE):
        def __init__(self, factor):
            super().__init__(temperature=0.05 * factor)

    assert losses_of(Mine(2), TEXTS, head=True) == losses_of("simcse", TEXTS, temperature=0.1, head=True)


def test_albert_can_be_told_to_share_none():
    model = tinyct.train("albert", CORPUS, steps=0, share="none").model.transformer
    assert len({id(block.mlp) for block in model.layers()}) == model.config.layers


def test_the_list_of_objectives_has_every_setting(capsys):
    assert main(["objectives", "--json"]) == 0
    listed = {each["name"]: each["settings"] for each in json.loads(capsys.readouterr().out)}
    assert listed["simcse"].items() >= {"loss": "info_nce", "temperature": 0.05, "margin": None}.items()
    assert listed["cpc"].items() >= {"extraction": "context", "head": 1, "image_size": None}.items()


class MyEncoder(TextEncoder):
    def width(self):
        return self.get_embedding_dimension()


def test_an_objective_with_another_loss_and_a_subclass_of_encoder_can_be_pickled(tmp_path):
    objective = tinyct.objectives.SimCSE(loss_="nt_xent", temperature=0.3)
    copy = pickle.loads(pickle.dumps(objective))
    assert type(copy) is type(objective) and vars(copy) == vars(objective)
    tiny_encoder().save(tmp_path)
    encoder = pickle.loads(pickle.dumps(MyEncoder.load(tmp_path)))
    assert encoder.width() == 64 and (encoder.encode(TEXTS) == tiny_encoder().encode(TEXTS)).all()
