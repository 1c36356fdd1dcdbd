"""A run of the command line: its plan, its folder and its place in a sweep."""
