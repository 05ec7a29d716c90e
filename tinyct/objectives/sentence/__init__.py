"""Objectives that train a sentence encoder. retrieval.py is the recipe for search."""
