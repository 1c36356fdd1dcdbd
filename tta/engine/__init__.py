"""What the command line and the Python interface share: a session, and its source model."""
