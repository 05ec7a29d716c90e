"""Objectives that train a head on labelled text."""
