"""The parts of `Options`, and the ways from what users name to the objects that run."""
