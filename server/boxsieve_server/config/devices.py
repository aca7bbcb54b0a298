"""Which back ends the server computes on."""

from boxsieve import DeviceUnavailable
from boxsieve.engine import Backend, backend_for, cuda_device


def choose_backends(device: str) -> tuple[list[Backend], str]:
    """The back ends for a --device setting, and a description that says why `auto` left a GPU out."""
    if device != "auto":
        backends = [backend_for(name) for name in (["cpu"] if device == "cpu" else _gpu_names(device))]
        return backends, _describe(backends)
    backends, refusals = [], []
    try:
        for name in _gpu_names("cuda"):
            try:
                backends.append(backend_for(name))
            except DeviceUnavailable as error:
                refusals.append(str(error))
    except DeviceUnavailable as error:
        refusals.append(str(error))
    backends.append(backend_for("cpu"))
    return backends, f"{_describe(backends)}, chosen because {'; '.join(refusals) or 'CUDA is available'}"


def _gpu_names(device: str) -> list[str]:
    # Going back to GPU 0 would claim memory there, even under --device cuda:1.
    cuda_device().OnDevice.restores = False
    return (
        [f"cuda:{index}" for index in range(cuda_device().device_count())] if device == "cuda" else [device]
    )


def _describe(backends: list[Backend]) -> str:
    return " and ".join(f"{backend.name} ({backend.description})" for backend in backends)
