"""Files in and out. Nothing here knows what a model is.

A user's data:   reader.py, on top of tables/
A model's files: safetensors <- folder <- hub
Saving:          npy, packed, atomic
"""
