"""What can be said of the CUDA back end's speed without a GPU."""

import sys
from collections.abc import Iterator

from benchmarks.frames import busiest_frame, real_batch
from benchmarks.gpu import workloads
from benchmarks.targets import Case, Row, Table
from boxsieve.running.cuda.sources import MODULES, compile_options, module_source
from boxsieve.running.cuda.tuning import Tuning
from tests.cuda import real_cupy
from tests.cuda.nvrtc import compile_cubin
from tests.devices import EMULATOR


def method() -> str:
    return "This machine has no GPU, so **no GPU time was measured**. `make gpu-check` measures it on one."


def cases() -> Iterator[Case]:
    yield Case("gpu-costs", _costs)
    yield Case("gpu-registers", _registers)


def _costs(_rounds: int) -> list[Table]:
    sys.path.insert(0, str(EMULATOR))
    photo, frame = busiest_frame()
    chosen = (
        workloads.frames(f"{photo} frame", frame),
        workloads.frames("a batch of 4 frames", real_batch(4)),
        workloads.nms(1_000),
        workloads.nms(10_000),
        workloads.batched_nms(10_000),
        workloads.get_valid_counts(1),
        workloads.argwhere(1),
    )
    method = "The emulator counted these for a repeated call, whose answer was checked against the CPU's."
    header = ("work", "input bytes", "launches", "host synchronisations", "bytes to device", "bytes to host")
    return [Table("Launches, waits and transfers", method, header, [count(workload) for workload in chosen])]


def count(workload: workloads.Workload) -> tuple[str, ...]:
    from cuda_emulator import counting

    call, check = workload.on_device(), workload.checker()
    check(call())
    with counting() as spent:
        answer = call()
    check(answer)
    input_bytes = sum(array.nbytes for array in workload.inputs)
    counts = (input_bytes, spent.launches, spent.synchronizations, spent.bytes_to_device, spent.bytes_to_host)
    return workload.work, *(f"{value:,}" for value in counts)


def _registers(_rounds: int) -> list[Row | Table]:
    title = "Code, registers, shared memory and spills"
    if not real_cupy.INSTALLED:
        return [Row(title, "", remark="Compiling needs CuPy; install boxsieve with its cuda13 extra.")]
    rows = []
    for module in MODULES:
        compiled = compile_cubin(module_source(module), compile_options(module, Tuning()), "sm_90")
        for name in module.kernels:
            usage = compiled.kernels[name]
            figures = (
                usage.code_bytes,
                usage.registers,
                usage.shared_bytes,
                usage.stack_bytes,
                usage.spill_bytes,
            )
            rows.append((name + " (rotated)" * module.rotated, *(f"{value:,}" for value in figures)))
    method = "What ptxas reports when NVRTC compiles each kernel for sm_90 (H100). Nothing is run."
    header = ("kernel", "code bytes", "registers", "shared bytes", "stack bytes", "spilled bytes")
    return [Table(title, method, header, rows)]
