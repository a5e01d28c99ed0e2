"""Biological constraints on messages, weights, feedback and error populations."""
