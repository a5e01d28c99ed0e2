"""Many runs from one file: the grid, its checks, and the workers that train it."""
