"""Contrastive objectives on images. They share base.py."""
