"""Ways to and from other libraries: torch and Brian2."""
