"""Values and gradients against pytorch-metric-learning and sentence-transformers."""

import numpy as np
import pytest
import torch
from pytorch_metric_learning import distances, miners, reducers
from pytorch_metric_learning import losses as pml
from sentence_transformers.sentence_transformer import losses as sbert

from tinyct import Tensor, losses, nn

N = 9
VIEWS = np.random.default_rng(0).normal(size=(3, N, 4))
INSTANCES, CLASSES, SIMILAR = torch.arange(N).repeat(2), np.arange(N) ** 2 % 7, np.arange(N) % 2
COSINE, DOT = distances.CosineSimilarity(), distances.DotProductSimilarity(normalize_embeddings=False)


def of_sbert(loss, labels=None, **settings):
    """Their losses call a model on each view. This one hands the view back."""

    class Given(torch.nn.Sequential):
        def forward(self, features):
            return features

    return lambda *views: loss(Given(torch.nn.Identity()), **settings)(
        [{"sentence_embedding": x} for x in views], labels
    )


def mined(a, b):
    rows = torch.cat([a, b])
    anchor, positive, negative = miners.TripletMarginMiner(0.4, "semihard", distance=COSINE)(rows, INSTANCES)
    cosines = COSINE(rows)[anchor, negative]
    nearest = [int(torch.where(anchor == row, cosines, -2).argmax()) for row in anchor.unique()]
    triplets = anchor[nearest], positive[nearest], negative[nearest]
    return pml.TripletMarginLoss(0.4, distance=COSINE, reducer=reducers.MeanReducer())(rows, None, triplets)


EUCLIDEAN = sbert.SiameseDistanceMetric.EUCLIDEAN
CASES = {  # how many views, ours, theirs
    "nt_xent": (2, losses.nt_xent, lambda *x: pml.NTXentLoss(0.1)(torch.cat(x), INSTANCES)),
    "nt_xent, dot": (
        2,
        lambda a, b: losses.nt_xent(a, b, 2, similarity="dot"),
        lambda *x: pml.NTXentLoss(2, distance=DOT)(torch.cat(x), INSTANCES),
    ),
    "supervised": (
        1,
        lambda x: losses.supervised_contrastive(x, CLASSES),
        lambda x: pml.SupConLoss(0.1)(x, torch.tensor(CLASSES)),
    ),
    "supervised, a lone class": (
        2,
        lambda *x: losses.supervised_contrastive(nn.concatenate(*x), np.arange(2 * N) % 11),
        lambda *x: pml.SupConLoss(0.1)(torch.cat(x), torch.arange(2 * N) % 11),
    ),
    "semi_hard_triplet": (2, losses.semi_hard_triplet, mined),
    "info_nce": (2, losses.info_nce, of_sbert(sbert.MultipleNegativesRankingLoss)),
    "info_nce, negatives": (
        3,
        lambda a, b, c: losses.info_nce(a, b, negatives=c),
        of_sbert(sbert.MultipleNegativesRankingLoss),
    ),
    "triplet": (3, losses.triplet, of_sbert(sbert.TripletLoss, triplet_margin=1)),
    "pair_margin": (
        2,
        lambda a, b: losses.pair_margin(a, b, SIMILAR, 3),
        of_sbert(sbert.ContrastiveLoss, torch.tensor(SIMILAR), margin=3, distance_metric=EUCLIDEAN),
    ),
}


@pytest.mark.parametrize("name", CASES)
def test_value_and_gradients_agree(name):
    count, ours, theirs = CASES[name]
    mine, their = (
        [Tensor(x, True) for x in VIEWS[:count]],
        [torch.tensor(x, requires_grad=True) for x in VIEWS[:count]],
    )
    loss, expected = ours(*mine), theirs(*their)
    loss.backward()
    expected.backward()
    # PyTorch adds 1e-6 to each difference in a Euclidean distance.
    assert loss.item() == pytest.approx(expected.item(), abs=1e-5) and loss.item() > 0.1
    for x, y in zip(mine, their):
        np.testing.assert_allclose(x.grad, y.grad, rtol=0, atol=1e-5)
