"""Which back ends the server computes on."""

from boxsieve import DeviceUnavailable
from boxsieve.engine import Backend, backend_for, cuda_device, cuda_device_count


def choose_backends(device: str) -> tuple[list[Backend], str]:
    """The back ends for a --device setting, and a description that says why `auto` chose them."""
    if device != "auto":
        backends = [backend_for("cpu")] if device == "cpu" else _gpus(device)
        return backends, _describe(backends)
    try:
        backends, reason = _gpus("cuda"), "CUDA is available"
    except DeviceUnavailable as error:
        backends, reason = [backend_for("cpu")], str(error)
    return backends, f"{_describe(backends)}, chosen because {reason}"


def _gpus(device: str) -> list[Backend]:
    names = [f"cuda:{index}" for index in range(cuda_device_count())] if device == "cuda" else [device]
    # Going back to GPU 0 would claim memory there, even under --device cuda:1.
    cuda_device().OnDevice.restores = False
    return [backend_for(name) for name in names]


def _describe(backends: list[Backend]) -> str:
    return " and ".join(f"{backend.name} ({backend.description})" for backend in backends)
