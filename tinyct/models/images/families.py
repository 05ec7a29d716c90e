"""Families of image checkpoints. Each is a map of settings and of weight names onto a network of networks.py.

A name is of a layer, whose .weight and .bias follow it, or of one tensor. {} is the number of a block.
"""

from dataclasses import dataclass
from typing import Any

from tinyct.models.checkpoints.families import block, within


@dataclass(frozen=True)
class ImageFamily:
    name: str  # transformers' classes begin with it
    network: str
    settings: dict[str, Any]  # the keys of config.json that are read, and their defaults
    required: dict[str, Any]  # further keys, and the one value of each that is supported
    names: dict[str, str]  # tinyct's name of a weight -> its Hugging Face name
    processor: str  # if preprocessor_config.json names none
    classifier: str = "classifier"  # the classifier's Hugging Face name
    classifies_patches: bool = False  # whether it reads the mean of the patches, after the class token


PATCH_SETTINGS = {
    "hidden_size": 768,
    "num_hidden_layers": 12,
    "num_attention_heads": 12,
    "hidden_act": "gelu",
    "image_size": 224,
}
PATCH_REQUIRED = {"num_channels": 3, "qkv_bias": True, "is_causal": False}
PATCH_NAMES = {
    "patch_embed": "embeddings.patch_embeddings.projection",
    "sequence.patch_bias": "embeddings.patch_embeddings.projection.bias",
    "sequence.class_token": "embeddings.cls_token",
    "sequence.positions": "embeddings.position_embeddings",
    "transformer.final_norm": "layernorm",
}


def patch_block(rest: str) -> dict[str, str]:
    qkvo = "attention.query attention.key attention.value output.dense"
    return within("transformer.", "", block("encoder.layer.{}.", "attention.", qkvo, rest))


VIT = ImageFamily(
    "ViT",
    "transformer",
    settings=PATCH_SETTINGS | {"patch_size": 16, "intermediate_size": 3072, "layer_norm_eps": 1e-12},
    required=PATCH_REQUIRED,
    names=PATCH_NAMES | patch_block("layernorm_before intermediate.dense output.dense layernorm_after"),
    processor="ViT",
)

DINOV2 = ImageFamily(
    "Dinov2",
    "transformer",
    settings=PATCH_SETTINGS | {"patch_size": 14, "mlp_ratio": 4, "layer_norm_eps": 1e-6},
    required=PATCH_REQUIRED | {"use_swiglu_ffn": False},
    names={
        **PATCH_NAMES,
        **patch_block("norm1 mlp.fc1 mlp.fc2 norm2"),
        "transformer.blocks.{}.attention_scale": "encoder.layer.{}.layer_scale1.lambda1",
        "transformer.blocks.{}.mlp_scale": "encoder.layer.{}.layer_scale2.lambda1",
    },
    processor="Bit",
    classifies_patches=True,
)

UNIT = {
    "layer": "convolution",
    "norm": "normalization",
    "norm.mean": "normalization.running_mean",
    "norm.variance": "normalization.running_var",
}
RESNET = ImageFamily(
    "ResNet",
    "resnet",
    settings={
        "embedding_size": 64,
        "hidden_sizes": [256, 512, 1024, 2048],
        "depths": [3, 4, 6, 3],
        "layer_type": "bottleneck",
    },
    required={
        "num_channels": 3,
        "hidden_act": "relu",
        "downsample_in_first_stage": False,
        "downsample_in_bottleneck": False,
    },
    names={
        **within("stem.", "embedder.embedder.", UNIT),
        **within("stages.{}.{}.layers.{}.", "encoder.stages.{}.layers.{}.layer.{}.", UNIT),
        **within("stages.{}.{}.last.", "encoder.stages.{}.layers.{}.layer.{last}.", UNIT),
        **within("stages.{}.{}.shortcut.", "encoder.stages.{}.layers.{}.shortcut.", UNIT),
    },
    processor="ConvNext",
    classifier="classifier.1",
)

IMAGE_FAMILIES = {"vit": VIT, "dinov2": DINOV2, "resnet": RESNET}  # by model_type in config.json
