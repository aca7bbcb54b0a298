"""Which back ends the server computes on."""

from boxsieve import DeviceUnavailable
from boxsieve.backends import Backend, backend_for, cuda_device_count


def choose_backends(device: str) -> tuple[list[Backend], str]:
    """The back ends for a --device setting, and a description that says why `auto` chose them."""
    if device != "auto":
        backends = _every_gpu() if device == "cuda" else [backend_for(device)]
        return backends, _describe(backends)
    try:
        backends, reason = _every_gpu(), "CUDA is available"
    except DeviceUnavailable as error:
        backends, reason = [backend_for("cpu")], str(error)
    return backends, f"{_describe(backends)}, chosen because {reason}"


def _every_gpu() -> list[Backend]:
    return [backend_for(f"cuda:{index}") for index in range(cuda_device_count())]


def _describe(backends: list[Backend]) -> str:
    return " and ".join(f"{backend.name} ({backend.description})" for backend in backends)
