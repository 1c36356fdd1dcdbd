"""Public datasets, each in its makers' layout."""
