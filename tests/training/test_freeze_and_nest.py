"""The shared settings `freeze` and `matryoshka`."""

from unittest import mock

import numpy as np
import pytest

from helpers import ROWS, TEXTS, allowing, data_for, tiny_encoder
from tinyct import Tensor, TinyctError, gradcheck, losses, tasks, train
from tinyct.models.checkpoints import families
from tinyct.nn.block import Block

pytestmark = allowing("only ernie2 learns from", "spans were given", "entity vectors were given")


OF_BATCHES = "simcse", "simcse-supervised", "consert", "instance", "clustering", "retrieval", "few-shot"


@pytest.mark.parametrize("family", [families.BERT, families.MPNET, families.GPT2], ids=lambda x: x.name)
@pytest.mark.parametrize("count", [0, 1])
def test_what_is_frozen_stays_and_is_outside_the_graph(family, count):
    model, start, forward, in_graph = (
        tiny_encoder(family=family),
        tiny_encoder(family=family),
        Block.forward,
        {},
    )

    def spy(block, x, *more):
        y = forward(block, x, *more)
        in_graph[block] = in_graph.get(block) or y.requires_grad
        return y

    with mock.patch.object(Block, "forward", spy):
        train("simcse", TEXTS, model=model, steps=2, lr=0.01, freeze=count, weight_decay=0.1)
    assert list(in_graph.values()) == [count == 0, True]
    before, after = start.transformer.state_dict(), model.transformer.state_dict()
    changed = {name.rsplit(".", 1)[0] for name in before if not np.array_equal(before[name], after[name])}
    parts = {".".join(name.split(".")[:2]) for name in changed} - {"final_norm"}
    assert parts == {f"blocks.{n}" for n in range(count, 2)}
    assert len(model.parameters()) == len(start.parameters())  # they thaw after the run


def test_a_run_resumes_only_with_the_same_layers_frozen(tmp_path):
    train("simcse", TEXTS, model=tiny_encoder(), steps=1, freeze=1, out=tmp_path)
    with pytest.raises(TinyctError, match="the frozen layers was 1 and is now None"):
        train("simcse", TEXTS, model=tiny_encoder(), steps=1, out=tmp_path, resume=True)


@pytest.mark.parametrize(
    ("objective", "settings", "cause"),
    [
        ("simcse", {"freeze": 3}, "at most the model's 2 layers"),
        ("simcse", {"freeze": 2}, "nothing is left to train"),
        ("simcse", {"freeze": -1}, "at least 0"),
        ("albert", {"freeze": 1}, "share weights"),
        ("elmo", {"freeze": 1}, "counts a Transformer's layers"),
        ("simclr", {"freeze": 1}, "has no Transformer"),
        ("simcse", {"matryoshka": "64,129"}, "from 1 to the vectors' 128, not 129"),
        ("simcse", {"matryoshka": "8", "pooling": "cls"}, "on a head"),
        ("sbert-classify", {"matryoshka": "8"}, "on a head"),
        ("bert", {"matryoshka": "8"}, "on a head"),
        ("simclr", {"matryoshka": "8"}, "has no matryoshka"),
    ],
)
def test_a_mistake_is_named(objective, settings, cause):
    with pytest.raises(TinyctError, match=cause):
        train(objective, data_for(objective), steps=1, **settings)


def test_the_nested_loss_is_the_mean_over_the_widths_and_the_whole():
    a, b = (Tensor(x, True) for x in np.random.default_rng(0).normal(size=(2, 5, 8)))
    terms = [losses.nt_xent(a[:, :width], b[:, :width]).item() for width in (2, 4, 8)]
    assert losses.matryoshka(losses.nt_xent, (a, b), (4, 2, 4)).item() == pytest.approx(np.mean(terms))
    assert gradcheck(lambda a, b: losses.matryoshka(losses.nt_xent, (a, b), (4, 2)), (a, b))


@pytest.mark.parametrize("objective", [*OF_BATCHES, "similarity", "sbert-regress", "sbert-triplet"])
def test_any_loss_on_vectors_nests_whatever_the_chunks(objective):
    def run(**settings):
        (record,) = train(objective, data_for(objective), model=tiny_encoder(), steps=1, **settings)
        return record["loss"], record["grad_norm"]

    nested = run(matryoshka="16,4")
    assert run(matryoshka="16,4", chunk_size=3) == pytest.approx(nested, rel=1e-4)
    assert run(matryoshka="64") == pytest.approx(run(), rel=1e-5) and run() != pytest.approx(nested, rel=1e-3)


def test_nested_training_makes_short_vectors_serve_and_plain_training_does_not():
    rows = ROWS["pair"][::2] + [(f"then {a}", f"now {b} but") for a, b in zip(TEXTS, TEXTS[5:])]
    nested, plain = (
        tasks.evaluate_retrieval(train("instance", rows, steps=60, **settings).model.truncated(3), rows)
        for settings in ({"matryoshka": [3]}, {})
    )
    assert nested["ndcg@10"] > plain["ndcg@10"] + 10
