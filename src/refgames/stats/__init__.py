"""Significance tests and intervals, as pure functions."""
