"""Which images a method sees, and how it is scored."""
