"""Adapters that give every model family one interface."""
