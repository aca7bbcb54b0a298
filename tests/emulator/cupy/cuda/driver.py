from cuda_emulator.errors import CUDADriverError

__all__ = ["CUDADriverError"]
