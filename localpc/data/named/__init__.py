"""The benchmark data sets: their layouts, their formats and their downloads."""
