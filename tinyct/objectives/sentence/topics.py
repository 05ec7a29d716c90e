"""Stretch an encoder's space along the directions that tell a corpus's topics apart. It needs no query.

Latent semantic analysis (Deerwester et al. 1990) gives each document a vector of topics, from which words
occur together. A ridge regression predicts that from the encoder's vector. Similarity then becomes

    u . v + weight * topics(u) . topics(v)

which is the plain dot product after one linear layer. N is the number of documents, and D the width.
"""

import numpy as np

from tinyct.autograd import Tensor
from tinyct.autograd.layers import normalize

TOPICS = 200
NEIGHBOURS = 3
PENALTY = 0.4


def topic_layer(vectors: np.ndarray, tokens: list[list[int]], weight: float) -> np.ndarray:
    """Return that layer's matrix (D, D), from the documents' unit vectors (N, D) and their tokens."""
    x = vectors.astype(np.float64)
    identity = np.eye(x.shape[1])
    words = tf_idf(tokens)
    by_words = (words @ words.T).astype(np.float64)  # (N, N)
    topics = unit(square_root(by_words)[:, :TOPICS])  # (N, TOPICS)

    # Documents that are alike tend to be relevant together, so each takes in some of its neighbours' topics.
    neighbours = np.argsort(-(by_words + x @ x.T), axis=1, kind="stable")[:, 1 : 1 + NEIGHBOURS]
    topics = unit(topics + 0.5 * topics[neighbours].mean(axis=1))

    regression = np.linalg.solve(x.T @ x + PENALTY * identity, x.T @ topics)  # (D, TOPICS)
    regression /= np.sqrt(((x @ regression) ** 2).sum(axis=1).mean()) or 1  # so predictions have length 1
    values, axes = np.linalg.eigh(identity + weight * regression @ regression.T)
    return (axes * np.sqrt(values)) @ axes.T  # the symmetric root, which turns the vectors least


def tf_idf(tokens: list[list[int]]) -> np.ndarray:
    """Return the TF-IDF matrix (N, distinct tokens), with rows of unit length."""
    vocabulary, columns = np.unique(np.concatenate(tokens), return_inverse=True)
    rows = np.repeat(np.arange(len(tokens)), [len(ids) for ids in tokens])
    counts = np.zeros((len(tokens), len(vocabulary)), np.float32)
    np.add.at(counts, (rows, columns), 1)
    idf = np.log(len(tokens) / np.count_nonzero(counts, axis=0)).astype(np.float32)
    return unit(np.log1p(counts) * idf)


def square_root(gram: np.ndarray) -> np.ndarray:
    """Return rows whose dot products are `gram`, with the largest components first."""
    values, axes = np.linalg.eigh(gram)
    return (axes * np.sqrt(values.clip(0)))[:, ::-1]


def unit(x: np.ndarray) -> np.ndarray:
    return normalize(Tensor(x)).data
