"""Encoders, their heads, and the files that they are saved in. Start at encoder.py, then text_encoder.py."""
