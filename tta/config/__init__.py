"""Options: composing, checking and building from them."""
