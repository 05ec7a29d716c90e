"""Softmax regression on fixed vectors. N is the number of rows, D their width and C the number of classes."""

import numpy as np

from tinyct.tasks.analysis.lbfgs import minimise


def fit(
    x: np.ndarray, labels: np.ndarray, penalty: float, start: np.ndarray, counts: np.ndarray | None = None
) -> np.ndarray:
    """The weights (D + 1, C), biases last, with the least mean cross-entropy + penalty / 2 * |weights|^2.

    `counts` says how many rows each row stands for.
    """
    shares = (np.ones(len(x)) if counts is None else counts / counts.mean()).astype(x.dtype)  # (N,)
    right = np.arange(len(x)), labels

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_probabilities(x, weights)
        d_logits = np.exp(log_p)  # (N, C)
        d_logits[right] -= 1
        d_logits *= shares[:, None]
        gradient = np.vstack([x.T @ d_logits, d_logits.sum(axis=0)]).astype(np.float64) / len(x)
        gradient[:-1] += penalty * weights[:-1]
        value = penalty / 2 * np.sum(weights[:-1] ** 2) - (shares * log_p[right]).mean(dtype=np.float64)
        return value, gradient

    return minimise(loss, start)


def log_probabilities(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(x.dtype)
    logits = x @ weights[:-1] + weights[-1]
    logits -= logits.max(axis=1, keepdims=True)
    return logits - np.log(np.exp(logits).sum(axis=1, keepdims=True))
