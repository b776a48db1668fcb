"""Summaries of review sets: mean stars, star mix, trend, complaints and praise, by group."""
