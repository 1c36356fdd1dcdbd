"""The Python interface. `tta` itself exports its names."""
