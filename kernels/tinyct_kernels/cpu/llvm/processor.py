"""What this processor can do, and so which instructions multiply in each precision."""

import sys

import llvmlite.binding as llvm
import numpy  # noqa: F401  (loads its core)

llvm.initialize_native_target()
llvm.initialize_native_asmprinter()
NAME, FEATURES = llvm.get_host_cpu_name(), llvm.get_host_cpu_features().flatten()
_core = sys.modules.get("numpy._core._multiarray_umath") or sys.modules["numpy.core._multiarray_umath"]
if getattr(_core, "__cpu_features__", {}).get("ASIMDDP"):  # NumPy sees ARM's dot product; LLVM does not say
    FEATURES += ",+dotprod"


def has(feature: str) -> bool:
    return f"+{feature}" in FEATURES.split(",")


def path(precision: str) -> str | None:
    """The instructions' name, or None if the processor has none that would beat float32."""
    if precision == "bfloat16":
        is_amd = has("sse4a")  # Intel's cores have the instruction too, but do more in float32
        return "AVX512-BF16" if has("avx512bf16") and is_amd else None
    if has("avx512f"):  # without VNNI, two float32 units do as much as the integer ones
        return "AVX512-VNNI" if has("avx512vnni") else None
    if has("avx2"):
        return "AVX-VNNI" if has("avxvnni") else "AVX2"
    return "NEON dot product" if has("dotprod") else None
