"""An adapter for each model family."""
