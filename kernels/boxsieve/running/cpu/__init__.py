"""The CPU back end: calls the C++ kernels of native/cpu."""
