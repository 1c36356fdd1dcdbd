"""Test-time adaptation of vision models from a few unlabelled images."""
