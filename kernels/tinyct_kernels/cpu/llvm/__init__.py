"""Forward kernels that LLVM compiles directly, for jobs with no gradient. Nothing here may import Numba.

They are built in a tenth of a second, where Numba takes many seconds to compile, and a second to load.

    processor.py   what this processor can do
    native.py      a small compiler that is ready at once
    programs.py    a list of its kernels, and their arguments
    mailbox.py     runs such a list in one call, on several threads
    thin.py        the float32 product, for a few rows
    panels.py      the product for many rows, in float32 or bfloat16
    int8.py        the int8 product, on the instructions of dots.py
    rows.py        GELU and layer norm
    attention.py
    light.py       those as ops, and as one whole block

Any other kernel belongs in the folder above, written in Numba.
"""
