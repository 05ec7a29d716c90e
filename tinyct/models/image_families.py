"""The kinds of image checkpoint."""

from tinyct.models.families import IMAGES_TYPE

IMAGE_TYPES = (IMAGES_TYPE,)  # values of model_type in config.json
