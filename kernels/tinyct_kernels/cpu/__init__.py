"""Numba kernels, for float32. They release the GIL, and run on the pool of ../pool.py."""

KERNELS = {
    "linear": "linear",
    "bfloat16_linear": "linear",
    "light": "llvm.light",
    "int8": "llvm.int8",
    "path": "llvm.processor",
    "gelu": "gelu",
    "silu": "gelu",
    "rotate": "rotary",
    "dropout": "dropout",
    "layer_norm": "layer_norm",
    "rms_norm": "layer_norm",
    "embedding": "embedding",
    "attention": "attention",
    "similarity_logsumexp": "similarity",
    "cross_entropy": "cross_entropy",
    "convolution": "convolution",
    "batch_norm": "batch_norm",
    "adamw": "adamw",
    "word2vec": "word_vectors",
    "glove": "word_vectors",
}
