"""Objectives that learn one vector for each word. They share base.py."""
