"""Runs a request on a GPU straight into new torch tensors, with no copy and no wait."""

import sys
from types import SimpleNamespace
from typing import Any

from boxsieve.basics.arrays import Address
from boxsieve.basics.control import UNATTENDED
from boxsieve.planning.job import Results
from boxsieve.postprocessing.request import Request
from boxsieve.running.backends import backend_of
from boxsieve.running.cuda import device, streams
from boxsieve.running.cuda.backend import CudaBackend
from boxsieve.running.cuda.program import DeviceResults


def run_into_tensors(request: Request) -> dict[str, Any]:
    """For a request with a limit, whose inputs are torch tensors."""
    torch, plan, backend = sys.modules["torch"], request.plan, backend_of(request.inputs.values(), None)
    assert isinstance(backend, CudaBackend)

    def empty(shape: Any, dtype: str) -> Any:
        return torch.empty(shape, dtype=getattr(torch, dtype), device=backend.index)

    def allocate_in_graph(byte_count: int) -> Any:
        """torch keeps memory that is allocated during a capture for that graph alone."""
        tensor = empty(max(byte_count, 1), "uint8")
        return SimpleNamespace(ptr=tensor.data_ptr(), owner=tensor)

    layout = plan.layout(plan.width or 0, UNATTENDED)
    tensors = {name: empty(shape, dtype.type.__name__) for name, shape, dtype, _ in layout.placements}
    # An operator's outputs may not share memory, so each is placed by its distance from the first.
    first, offsets = tensors["counts"].data_ptr(), Results.from_buffer_copy(layout.offsets)
    for name, tensor in tensors.items():
        setattr(offsets, name, tensor.data_ptr() - first)
    results = DeviceResults(Address(first, backend.index), layout._replace(offsets=offsets))

    with device.OnDevice(backend.index):
        stream, caller = streams.torch_stream(backend.index), device.current_stream()
        if device.is_capturing(stream):
            workspace = backend.new_workspace(allocate_in_graph)
        else:
            workspace = backend.shared_workspace(stream, may_wait=False)
        stream.use()  # No array here is CuPy's, so its stream has nothing to wait for or to be waited for.
        try:
            with backend.stages(UNATTENDED, True, workspace=workspace) as stages:
                request.call.launch(stages, request.inputs, results)
        finally:
            caller.use()
    return tensors
