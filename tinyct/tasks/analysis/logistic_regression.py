"""Softmax regression on fixed vectors. N is the number of rows, D their width and C the number of classes."""

from collections import deque
from collections.abc import Callable

import numpy as np

from tinyct.tasks.evaluation.metrics import log_softmax


def fit(
    x: np.ndarray, labels: np.ndarray, penalty: float, start: np.ndarray, counts: np.ndarray | None = None
) -> np.ndarray:
    """Return the weights (D + 1, C), biases last, that minimise cross-entropy + penalty / 2 * |weights|^2.

    `counts` says how many rows each row stands for.
    """
    sample_weights = (np.ones(len(x)) if counts is None else counts / counts.mean()).astype(x.dtype)  # (N,)
    targets = np.arange(len(x)), labels

    def loss(weights: np.ndarray) -> tuple[float, np.ndarray]:
        log_p = log_probabilities(x, weights)
        d_logits = np.exp(log_p)  # (N, C)
        d_logits[targets] -= 1
        d_logits *= sample_weights[:, None]
        gradient = np.vstack([x.T @ d_logits, d_logits.sum(axis=0)]).astype(np.float64) / len(x)
        gradient[:-1] += penalty * weights[:-1]
        cross_entropy = -(sample_weights * log_p[targets]).mean(dtype=np.float64)
        return cross_entropy + penalty / 2 * np.sum(weights[:-1] ** 2), gradient

    return minimise(loss, start)


def log_probabilities(x: np.ndarray, weights: np.ndarray) -> np.ndarray:
    weights = weights.astype(x.dtype)
    return log_softmax(x @ weights[:-1] + weights[-1])


Loss = Callable[[np.ndarray], tuple[float, np.ndarray]]  # its value and its gradient


def minimise(loss: Loss, x: np.ndarray, steps: int = 300, tolerance: float = 1e-7) -> np.ndarray:
    """Run L-BFGS (Liu and Nocedal 1989): Newton's method, with the curvature estimated from recent steps.

    It goes downhill from x on a smooth convex loss, until a step gains less than `tolerance`.
    """
    value, gradient = loss(x)
    history: deque[tuple[np.ndarray, np.ndarray]] = deque(maxlen=10)  # changes in x, and in the gradient
    for _ in range(steps):
        move = -_divide_by_curvature(gradient, history)
        for _ in range(30):
            new_value, new_gradient = loss(x + move)
            promised = np.vdot(move, gradient)  # the change that the slope predicts
            if new_value <= value + 1e-4 * promised:  # Armijo's condition
                break
            move /= 2
        if not new_value < value - tolerance:
            break
        if np.vdot(move, new_gradient - gradient) > 0:
            history.append((move, new_gradient - gradient))
        x = x + move
        value, gradient = new_value, new_gradient
    return x


def _divide_by_curvature(gradient: np.ndarray, history: deque[tuple[np.ndarray, np.ndarray]]) -> np.ndarray:
    """Return the gradient times an estimate of the inverse Hessian, by the two-loop recursion."""
    result = gradient.copy()
    alphas = []
    for s, y in reversed(history):
        alphas.append(np.vdot(s, result) / np.vdot(s, y))
        result -= alphas[-1] * y
    if history:
        s, y = history[-1]
        result *= np.vdot(s, y) / np.vdot(y, y)
    for (s, y), alpha in zip(history, reversed(alphas)):
        result += (alpha - np.vdot(y, result) / np.vdot(s, y)) * s
    return result
