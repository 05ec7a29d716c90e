"""Scores of a model on labelled data. metrics.py has the formulas."""
