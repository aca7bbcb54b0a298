"""The errors that boxsieve raises on purpose."""


class InvalidInput(ValueError):
    """An argument is wrong. The message names it, what arrived and the cure."""


class DeviceUnavailable(RuntimeError):
    """CUDA was asked for and cannot be used. The message says why."""
