"""Reverse-mode differentiation. Read tensor.py, then the ops: basic, layers, attention, similarity, image."""

from tinyct.autograd.tensor import Tensor, no_grad, record  # isort: skip  (it must load before its ops)
from tinyct.autograd.gradient_check import gradcheck

__all__ = ["Tensor", "gradcheck", "no_grad", "record"]
