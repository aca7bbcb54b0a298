"""The CUDA back end: compiles the kernels in native/cuda at run time, places arrays and launches."""
