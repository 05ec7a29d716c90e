"""Kernels for NVIDIA GPUs: each `.cu` file is compiled and launched by the module of the same name."""

KERNELS = {  # an op's name -> the module that holds a function of that name
    "attention": "attention",
    "similarity_logsumexp": "similarity",
}
