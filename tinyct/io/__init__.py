"""Files in and out. Nothing here knows what a model is.

A user's data:   reader <- candidates, layouts <- roles <- table <- columns, header <- names
                 opening <- formats, records, binary <- rows <- lines <- source
                 notes has the rule for guesses; cells and labels give values one spelling
                 corpus, choices, documents, indexed and analogies are readers of other kinds of row
A model's files: safetensors <- folder <- hub
Saving:          npy, packed, atomic
"""
