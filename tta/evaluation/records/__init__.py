"""The files that reports are built from."""
