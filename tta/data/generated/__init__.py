"""Drawn street scenes, for runs that download nothing."""
