"""Predictions of a model's heads: classes, tags, masked words, generated text and answers."""
