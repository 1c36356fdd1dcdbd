"""Frozen helper models."""
