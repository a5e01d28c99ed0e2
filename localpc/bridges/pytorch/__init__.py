"""Everything that needs torch: conversion, the reference, and the comparison with it."""

try:
    import torch  # noqa: F401
except ImportError as error:
    raise ImportError(
        'this needs torch: in the localpc checkout, run pip install ".[torch]"', name="torch"
    ) from error
