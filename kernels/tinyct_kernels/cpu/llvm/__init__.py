"""Kernels for a few rows, compiled by LLVM directly. Nothing here may import Numba.

Loading Numba takes far longer than encoding one sentence, yet on so few rows the reference ops are slow.
native.py is a small compiler that is ready at once. thin.py is a matrix product written in it, and
light.py has the rest of a forward pass. Any other kernel belongs in the folder above, written in Numba.
"""
