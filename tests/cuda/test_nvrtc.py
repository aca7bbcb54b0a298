"""NVRTC builds every module with no driver, and what ptxas reports of each kernel is within bounds."""

from functools import cache
from itertools import product

import pytest

from boxsieve.running.cuda.sources import MODULES, OLDEST_CAPABILITIES, compile_options, module_source
from boxsieve.running.cuda.tuning import Tuning
from tests.cuda.nvrtc import CompileError, compile_cubin
from tests.cuda.real_cupy import CUDA_VERSION, INSTALLED

pytestmark = pytest.mark.skipif(not INSTALLED, reason="CuPy, and so NVRTC, is not installed")

# Each module uses only some of the constants in the headers that all of them share.
ALLOW_UNUSED = "--diag-suppress=177"
OLD_CARD_NOTICE = "nvrtc: warning: Architectures prior to"

CROWDED = """
extern "C" __global__ void __launch_bounds__(1024) crowded(float* data) {
  __shared__ float shared[100];
  float values[COUNT];
#pragma unroll
  for (int i = 0; i < COUNT; ++i) values[i] = data[i * blockDim.x + threadIdx.x];
  shared[threadIdx.x % 100] = values[0];
  __syncthreads();
#pragma unroll
  for (int i = 0; i < COUNT; ++i) data[i + threadIdx.x] = values[i] * shared[i % 100];
}
"""


MODULE_NAMED = {module.file + "-rotated" * module.rotated: module for module in MODULES}

# Every module is built for the oldest card and the H100. Each other generation takes one that uses CUB.
CARDS = (60, 70, 75, 80, 90, 100, 120)
OLDEST, *NEWER = (card for card in CARDS if divmod(card, 10) >= OLDEST_CAPABILITIES[CUDA_VERSION])
BUILDS = dict.fromkeys([*product((OLDEST, 90), MODULE_NAMED), *product(NEWER, ["soft.cu"])])


@cache
def build(card, name):
    module = MODULE_NAMED[name]
    options = (*compile_options(module, Tuning()), ALLOW_UNUSED)
    return compile_cubin(module_source(module), options, f"sm_{card}")


@pytest.mark.parametrize(("card", "name"), BUILDS)
def test_a_module_compiles_cleanly_and_no_kernel_spills(card, name):
    module, compiled = MODULE_NAMED[name], build(card, name)
    assert compiled.cubin.startswith(b"\x7fELF")
    assert "warning" not in compiled.log.removeprefix(OLD_CARD_NOTICE), compiled.log
    assert set(compiled.kernels) == set(module.kernels)
    assert {name: usage for name, usage in compiled.kernels.items() if usage.spill_bytes} == {}


def test_plain_kernels_are_a_fraction_of_the_general_ones_and_copy_no_job():
    general = build(90, "select.cu").kernels | build(90, "frames.cu").kernels
    plain = build(90, "plain.cu").kernels
    for name in ("select_candidates", "rank_window", "sieve_frame"):
        assert plain[name + "_plain"].code_bytes < general[name].code_bytes / 2
    assert {usage.stack_bytes for usage in plain.values()} == {0}


@pytest.mark.parametrize(("count", "spills"), [(8, False), (128, True)])
def test_spills_and_shared_memory_are_read_from_the_log(count, spills):
    usage = compile_cubin(CROWDED, [f"-DCOUNT={count}"]).kernels["crowded"]
    assert (usage.spill_bytes > 0, usage.shared_bytes) == (spills, 400)
    assert 8 < usage.registers <= 64


def test_a_compile_error_carries_the_compilers_message():
    with pytest.raises(CompileError, match="uses too much shared data"):
        compile_cubin(CROWDED.replace("100", "20000"), ["-DCOUNT=8"])
