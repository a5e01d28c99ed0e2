"""The trainer and all that it does: steps, epochs, queries, recordings and audits."""
