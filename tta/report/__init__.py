"""What a run writes and logs."""
