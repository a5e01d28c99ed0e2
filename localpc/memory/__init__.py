"""Refusing at once what cannot fit in memory, which is kinder than being killed later."""
