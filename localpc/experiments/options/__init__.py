"""The options of a run: what they are, their defaults, and what is built from them."""
