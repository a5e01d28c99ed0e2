"""Graphs of any topology: by kinds of connection, from a matrix, or from a file."""
