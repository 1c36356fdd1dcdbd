"""The label formats that users bring, with a file for each."""
