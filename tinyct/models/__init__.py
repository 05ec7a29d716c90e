"""Encoders, their heads, and the files that they are saved in. Start at encoder.py."""

import tinyct.models.images.encoder
import tinyct.models.text_encoder  # noqa: F401
