from cuda_emulator import kernels, machine, queues
from cuda_emulator.errors import INVALID_CONTEXT, CUDADriverError

__all__ = ["CUDADriverError", "launchKernel"]


def launchKernel(
    f,
    grid_dim_x,
    grid_dim_y,
    grid_dim_z,
    block_dim_x,
    block_dim_y,
    block_dim_z,
    shared_mem_bytes,
    stream,
    kernel_params,
    extra,
):
    if shared_mem_bytes or extra:
        raise NotImplementedError("the emulator has no dynamic shared memory or other launch options")
    kernel, queue = kernels.by_handle[f], queues.queue_for(stream)
    if not machine.has_context() or kernel.device != queue.device:
        raise CUDADriverError(INVALID_CONTEXT)
    grid, block = (grid_dim_x, grid_dim_y, grid_dim_z), (block_dim_x, block_dim_y, block_dim_z)
    kernel.submit(queue, grid, block, kernel.arguments_at(kernel_params))
