"""Check the CUDA back end on a real GPU: the tests that use it, compute-sanitizer, then the benchmarks.

Runs from a source tree, with whatever packages this Python has, in at most 8 minutes. A step that lacks a
package, a tool or the GPU is NOT RUN. The exit status is 1 if a step failed.
"""

import argparse
import os
import shutil
import signal
import subprocess
import sys
import time
import tomllib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
METADATA = "build/gpu-check"
SOURCES = [str(ROOT / folder) for folder in ("kernels", "protos", "server", "client", ".", METADATA)]
BUDGET_S = 465

# The last two check the emulator's models against the real thing.
LIBRARY_TESTS = ("tests/library", "tests/cuda/test_arrays.py", "tests/cuda/test_language.py")

LIBRARY = ("numpy", "ml_dtypes", "numba", "cupy")
TESTS = (*LIBRARY, "pytest", "hypothesis")
SERVICE = (
    "grpc",
    "grpc_health",
    "grpc_reflection",
    "google.protobuf",
    "pydantic_settings",
    "typer",
    "uvloop",
)
COMMANDS = ("prometheus_client", "hdrh", "PIL", "yaml")


@dataclass(frozen=True)
class Step:
    """`reserved_s` of the budget is kept for the step. It may also use what earlier steps left."""

    name: str
    command: Sequence[str]
    modules: Sequence[str]
    reserved_s: float


def all_steps() -> list[Step]:
    workers = ["--numprocesses", str(min(os.cpu_count() or 1, 8))] if has_module("xdist") else []
    pytest = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "cuda", *workers]
    toolkit = os.pathsep.join([os.environ.get("PATH", ""), "/usr/local/cuda/bin"])
    sanitizer = [shutil.which("compute-sanitizer", path=toolkit) or "compute-sanitizer", "--error-exitcode=1"]
    cases = [sys.executable, "scripts/sanitizer_cases.py"]
    return [
        Step("library", [*pytest, *LIBRARY_TESTS], TESTS, 190),
        Step("service", [*pytest, "tests/server", "tests/client"], (*TESTS, *SERVICE, *COMMANDS), 70),
        Step("memcheck", [*sanitizer, "--tool=memcheck", *cases], LIBRARY, 40),
        Step("racecheck", [*sanitizer, "--tool=racecheck", *cases], LIBRARY, 55),
        Step("benchmarks", [sys.executable, "-m", "benchmarks.gpu"], LIBRARY, 110),
    ]


def has_module(name: str) -> bool:
    with suppress(ModuleNotFoundError):
        return find_spec(name) is not None
    return False


def why_not(step: Step, has_gpu: bool) -> str:
    missing = [] if has_gpu else ["a GPU"]
    missing += [module for module in step.modules if not has_module(module)]
    missing += [] if shutil.which(step.command[0]) else [step.command[0]]
    return f"needs {', '.join(missing)}" if missing else ""


def run(step: Step, limit_s: float) -> tuple[str, str]:
    print(f"\n== {step.name}: {' '.join(step.command)}", flush=True)
    paths = os.pathsep.join(filter(None, [*SOURCES, os.environ.get("PYTHONPATH")]))
    environment = os.environ | {"PYTHONPATH": paths, "PYTHONUNBUFFERED": "1"}
    began = time.monotonic()
    process = subprocess.Popen(step.command, cwd=ROOT, env=environment, start_new_session=True)
    try:
        status = process.wait(limit_s)
    except subprocess.TimeoutExpired:
        return "FAILED", f"stopped after {limit_s:.0f} s"
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with any server that the step started
        process.wait()
    took = f"{time.monotonic() - began:.0f} s"
    return ("FAILED", f"exit status {status} after {took}") if status else ("PASSED", took)


def check(steps: Sequence[Step], has_gpu: bool, budget_s: float = BUDGET_S) -> int:
    deadline = time.monotonic() + budget_s
    results = {step.name: ("NOT RUN", why_not(step, has_gpu)) for step in steps}
    waiting = [step for step in steps if not results[step.name][1]]
    while waiting:
        step = waiting.pop(0)
        results[step.name] = run(step, deadline - time.monotonic() - sum(s.reserved_s for s in waiting))
    print()
    for name, (verdict, detail) in results.items():
        print(f"{name:<12}{verdict:<9}{detail}")
    return int(any(verdict == "FAILED" for verdict, _ in results.values()))


def write_metadata() -> None:
    """The server reports the version of its installation, and a bare source tree has none."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text(encoding="utf-8"))["project"]["version"]
    folder = ROOT / METADATA / "boxsieve.dist-info"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: boxsieve\nVersion: {version}\n")


def main() -> int:
    steps = {step.name: step for step in all_steps()}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=list(steps), default=list(steps))
    chosen = [steps[name] for name in parser.parse_args().only]
    sys.path.insert(0, str(ROOT))
    from tests.devices import EMULATED

    write_metadata()
    return check(chosen, has_gpu=not EMULATED)


if __name__ == "__main__":
    sys.exit(main())
