"""Readers, benchmarks, splits and augmentations."""
