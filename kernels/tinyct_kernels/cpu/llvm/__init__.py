"""Forward kernels that LLVM compiles directly: for a few rows, and for int8. Nothing here may import Numba.

Loading Numba takes far longer than encoding one sentence, yet on so few rows the reference ops are slow.

    processor.py   what this processor can do
    native.py      a small compiler that is ready at once
    programs.py    a list of its kernels, and their arguments
    mailbox.py     runs such a list in one call, on several threads
    thin.py        the float32 product, for a few rows
    int8.py        the int8 product, on the instructions of dots.py
    rows.py        GELU and layer norm
    attention.py
    light.py       those as ops, and as one whole block

Any other kernel belongs in the folder above, written in Numba.
"""
