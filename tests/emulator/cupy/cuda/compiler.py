from cuda_emulator.errors import CompileException

__all__ = ["CompileException"]
