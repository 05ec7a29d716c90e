from typing import TypeVar

F = TypeVar("F")


def has_fused_kernel(forward: F) -> F:
    return forward
