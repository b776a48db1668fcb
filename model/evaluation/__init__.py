"""Measures a model on labelled reviews."""
