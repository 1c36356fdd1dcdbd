"""Scoring a model, and measuring what a method costs."""
