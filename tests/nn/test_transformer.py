"""The Transformer's settings work in any combination, and every product goes through its layer."""

from unittest import mock

import numpy as np
import pytest

from tinyct import Tensor
from tinyct.models.heads import MaskedHead
from tinyct.nn import Linear, normal
from tinyct.nn.batch import Batch
from tinyct.nn.config import Config
from tinyct.nn.layers import RMSNorm
from tinyct.nn.module import walk
from tinyct.nn.transformer import Transformer

SMALL = {"vocab_size": 9, "width": 8, "layers": 1, "heads": 2, "intermediate_size": 8}


def test_segments_count_without_an_embedding_norm():
    model = Transformer(Config(**SMALL, embedding_norm=False))
    batch = Batch.pack([[1, 2]], segments=[[0, 1]])
    parts = model.tokens([1, 2]), model.positions([0, 1]), model.segments([0, 1])
    np.testing.assert_allclose(model.embed(batch).data, sum(x.data for x in parts), atol=1e-7)


@pytest.mark.parametrize("embedding_norm", [False, True])
def test_rms_norm_serves_after_a_sublayer_and_on_the_embeddings(embedding_norm):
    model = Transformer(Config(**SMALL, rms=True, embedding_norm=embedding_norm))
    plain, dropped = (model(Batch.pack([[1, 2]], keys)).data for keys in (None, [7]))
    np.testing.assert_allclose((plain**2).mean(axis=1), 1, atol=1e-5)
    assert not np.allclose(plain, dropped)


def test_rms_norm_adds_its_residual_first():
    x, residual = np.random.default_rng(0).standard_normal((2, 3, 8), np.float32)
    found = RMSNorm(8)(Tensor(x), residual=Tensor(residual))
    np.testing.assert_array_equal(found.data, RMSNorm(8)(Tensor(x + residual)).data)


@pytest.mark.parametrize("gated", [False, True])
def test_every_linear_layer_is_called_so_that_an_adapter_is_not_skipped(gated):
    config = Config(**SMALL, gated=gated)
    model, head = Transformer(config), MaskedHead(config, normal(0))
    with mock.patch.object(Linear, "forward", autospec=True, side_effect=Linear.forward) as forward:
        head(model(Batch.pack([[1, 2]])), model.tokens)
    matrices = {x for _, x in walk([model.blocks, head]) if x.data.ndim == 2}
    assert {call.args[0].weight for call in forward.call_args_list} == matrices


def test_a_layer_scale_is_the_same_as_scaling_the_last_product_of_its_sublayer():
    scaled, plain = (
        Transformer(Config(**SMALL, pre_norm=True, layer_scale=x), normal(0)) for x in (True, False)
    )
    first, second = np.random.default_rng(0).standard_normal((2, 8), np.float32)
    scaled.blocks[0].attention_scale.data = first
    scaled.blocks[0].mlp_scale.data = second
    plain.blocks[0].attention.output.weight.data *= first[:, None]
    plain.blocks[0].mlp.down.weight.data *= second[:, None]
    batch = Batch.pack([[1, 2, 3]])
    np.testing.assert_allclose(scaled(batch).data, plain(batch).data, atol=1e-5)
