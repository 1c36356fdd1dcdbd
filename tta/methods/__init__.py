"""Adaptation algorithms, one to a file."""
