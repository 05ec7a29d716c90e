"""What works on this machine."""

import importlib.metadata
import platform
from typing import Any

from tinyct import __version__, backend
from tinyct.errors import TinyctError


def describe() -> dict[str, Any]:
    facts: dict[str, Any] = {"tinyct": __version__, "python": platform.python_version()}
    for package in ("numpy", "numba", "huggingface_hub"):
        try:
            facts[package] = importlib.metadata.version(package)
        except importlib.metadata.PackageNotFoundError:
            facts[package] = "not installed"
    facts["threads"] = backend.thread_count()
    facts["kernels"] = backend.kernel_path("cpu")
    facts |= {precision: backend.precision_path(precision) for precision in ("int8", "bfloat16")}
    if not backend.has_fast():
        facts["fast"] = (
            'not installed; pip install ".[fast]" brings compiled kernels, for faster training and encoding, '
            "and control of the thread count"
        )
    try:
        return facts | {"cuda": backend.gpu_name(), "cuda_kernels": backend.kernel_path("cuda")}
    except TinyctError as error:
        return facts | {"cuda": f"unavailable ({error})"}
