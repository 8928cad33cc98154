"""Data structures over flat NumPy arrays, which can be memory-mapped and passed to Numba."""
