"""Finding out what an unknown network takes and gives."""
