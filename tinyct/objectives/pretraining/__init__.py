"""Objectives that pretrain on plain text: BERT and its successors, GPT and ELMo. They share base.py."""
