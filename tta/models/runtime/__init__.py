"""How a model runs: batches, device and precision."""
