"""Whole runs: their options, their folders, sweeps of them, and what they cost."""
