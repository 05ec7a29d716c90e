"""Encoders, their heads, and the files that they are saved in. Start at encoder.py."""

from tinyct.models import image_encoder, text_encoder  # noqa: F401  (so that Encoder.load knows them)
