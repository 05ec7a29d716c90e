"""Distillation (Hinton, Vinyals and Dean 2015): a student learns a teacher's soft probabilities.

loss = -T² mean sum softmax(teacher / T) log softmax(student / T)
"""

from tinyct.autograd import Tensor
from tinyct.autograd.basic import logsumexp
from tinyct.losses.pairs import above_zero


def distillation(student: Tensor, teacher: Tensor, temperature: float = 1.0) -> Tensor:
    """Return the loss from logits (N, classes). The factor T² keeps the gradient's size as T changes."""
    temperature = above_zero("temperature", temperature)
    student = student / temperature
    teacher = teacher.detach() / temperature
    wanted = (teacher - logsumexp(teacher).reshape(-1, 1)).exp()
    return (logsumexp(student) - (wanted * student).sum(axis=1)).mean() * temperature**2
