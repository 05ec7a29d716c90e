"""Files in and out. Nothing here knows what a model is.

A user's data:   reader <- layouts <- columns <- table <- formats, header <- rows <- lines <- source
                 corpus, choices, documents and analogies are readers of other kinds of row
A model's files: safetensors <- folder <- hub
Saving:          npy, packed, atomic
"""
