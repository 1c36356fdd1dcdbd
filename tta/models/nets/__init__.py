"""Networks that no library offers."""
