"""Scores, in percent."""
