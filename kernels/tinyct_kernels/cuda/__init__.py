"""Kernels for NVIDIA GPUs: each `.cu` file is compiled and launched by the module of the same name."""

KERNELS = {  # an op's name -> the module that holds a function of that name
    "adamw": "adamw",
    "attention": "attention",
    "cross_entropy": "cross_entropy",
    "dropout": "dropout",
    "embedding": "segments",
    "gelu": "activation",
    "glu": "activation",
    "layer_norm": "layer_norm",
    "linear": "linear",
    "pool": "segments",
    "rms_norm": "layer_norm",
    "rotate": "rotary",
    "silu": "activation",
    "replayer": "replay",
    "similarity_logsumexp": "similarity",
}
