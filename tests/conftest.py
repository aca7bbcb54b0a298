"""What every test shares: the emulator where there is no GPU, the devices, and repeatable Hypothesis runs."""

import secrets
import sys
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite(
    "tests.compare", "tests.conformance", "tests.pitfalls", "tests.processes", "tests.real_tensors"
)

from tests import devices, other_kernels  # noqa: E402

other_kernels.load_if_named()
if devices.EMULATED:
    sys.path.insert(0, str(devices.EMULATOR))

settings.register_profile(
    "boxsieve",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)
settings.load_profile("boxsieve")


def pytest_report_header():
    return f"cuda: {'the emulator' if devices.EMULATED else 'a real device'}"


@pytest.fixture(autouse=True)
def _clear_sticky_error():
    """A fault ends the emulator's CUDA as it would a GPU's. It fails one test, and not all that follow."""
    yield
    if emulator := sys.modules.get("cuda_emulator"):
        emulator.clear_sticky_error()


@pytest.fixture(params=["cpu", "cuda", "cuda-small"])
def device(request):
    """A `device` argument. The third has the smallest tiles, so that small inputs cross every boundary."""
    if request.param == "cuda-small":
        request.getfixturevalue("small_tuning")
    return request.param.removesuffix("-small")


@pytest.fixture
def small_tuning(monkeypatch):
    from boxsieve.running.cuda import tuning

    monkeypatch.setattr(tuning, "ACTIVE", tuning.SMALLEST)


@pytest.fixture(params=["avx512", "avx2", "baseline"])
def cpu_variant(request, monkeypatch):
    """Each build of the CPU kernels in turn."""
    from boxsieve.running.cpu import kernels

    if request.param not in kernels.VARIANTS:
        pytest.skip(f"this processor has no {request.param}")
    monkeypatch.setattr(kernels, "ACTIVE", kernels.USABLE[request.param])


@pytest.fixture
def shared_path():
    """A name in shared memory that nothing has yet."""
    path = Path("/dev/shm", f"boxsieve-test-{secrets.token_hex(8)}")
    yield path
    path.unlink(missing_ok=True)
