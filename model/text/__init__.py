"""Normalization, tokenization, sentence segmentation and abstention."""
