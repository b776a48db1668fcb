"""Formats evaluations and summaries as text, JSON and HTML."""
