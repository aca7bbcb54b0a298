"""The CUDA back end: kernels in `.cu` files, compiled at run time, and the host code that launches them."""
