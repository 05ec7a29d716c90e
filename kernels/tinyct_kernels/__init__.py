"""Optional fast paths for tinyct: arrays in, arrays out. Nothing here imports tinyct.

Each of `cpu` and `cuda` has KERNELS, from an op's name to the module that holds a function of that
name. Importing the module compiles it. The function takes the arguments of the reference op, which
has checked them, and returns (y, backward), or None for a call that it leaves to the reference op.
"""
