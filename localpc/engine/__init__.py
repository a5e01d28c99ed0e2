"""The parts of a `Trainer` that users never name."""
