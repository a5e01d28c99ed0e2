"""How local a program is, in space and in time."""
