"""The CPU back end: the CUDA stages' twins in Numba, which return the same bits."""
