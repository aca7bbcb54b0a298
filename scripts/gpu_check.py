"""Check the CUDA back end on a real GPU, in under ten minutes and with no network.

The steps run in order of what they tell for their time. Each adds a line to summary.txt and its log to
logs.zip. Where this Python lacks boxsieve, the source tree is built in place, and the wheels of
`make gpu-kit` go into build/gpu-site. A step that lacks a package, a tool or the GPU is NOT RUN. The exit
status is 1 if a step failed.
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
from importlib import invalidate_caches
from importlib.util import find_spec
from pathlib import Path
from typing import IO
from zipfile import ZIP_DEFLATED, ZipFile

from scripts.gpu_kit import KIT, ROOT
from tests.devices import EMULATED

SITE = ROOT / "build" / "gpu-site"
NATIVE = ROOT / "build" / "gpu-native"
BUDGET_S = 560
GRACE_S = 5  # For an interrupted pytest to print its failures.
TAIL_LINES = 25
ARCHIVE = "logs.zip"

LIBRARY = ("boxsieve", "ml_dtypes", "cupy")
SERVICE = (*LIBRARY, "grpc_health", "grpc_reflection", "pydantic_settings", "prometheus_client", "typer")
TESTS = ("pytest", "hypothesis", "shapely")

REAL_TENSORS = "tests/server/test_answers.py::test_real_tensors_give_their_stored_detections"
# The last two check the emulator's models against the real thing.
LIBRARY_TESTS = ("tests/library", "tests/cuda/test_arrays.py", "tests/cuda/test_language.py")
TORCH_TESTS = ("tests/peers/test_torch_graphs.py", "tests/peers/test_torch_operators.py")
SERVICE_TESTS = ("tests/server", "tests/client", "tests/inference")

Command = Sequence[str]


@dataclass(frozen=True)
class Step:
    """`reserved_s` of the budget is kept for the step. It may also use what earlier steps left."""

    name: str
    commands: Sequence[Command]
    modules: Sequence[str]
    reserved_s: float


def python(module: str, *arguments: str) -> Command:
    return [sys.executable, "-m", module, *arguments]


def setup_step(builds: bool) -> Step:
    commands = []
    if builds:
        if wheels := list(map(str, KIT.glob("*.whl"))):
            install = python(
                "pip", "install", "--no-index", "--no-deps", "--no-compile", "--upgrade", "--quiet"
            )
            commands.append([*install, f"--target={SITE}", *wheels])
        cmake = tool("cmake", Path(sys.executable).parent)
        headers = f"-DCMAKE_INCLUDE_PATH={SITE}/nlohmann_json/include"
        commands += [
            [cmake, "-S", ".", "-B", str(NATIVE), f"-DPython_EXECUTABLE={sys.executable}", headers],
            [cmake, "--build", str(NATIVE), f"--parallel={len(os.sched_getaffinity(0))}"],
            [cmake, "--install", str(NATIVE), "--prefix", "kernels"],
        ]
    return Step("setup", [*commands, python("scripts.warm_caches")], ["cupy"], 60)


def tool(name: str, other_folder: Path) -> str:
    return shutil.which(name) or shutil.which(name, path=other_folder) or name


def use_the_source_tree() -> None:
    """For this process and its children. The server reads its version from the package's metadata."""
    version = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))["project"]["version"]
    record = SITE / "boxsieve.dist-info"
    record.mkdir(parents=True, exist_ok=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: boxsieve\nVersion: {version}\n", "utf-8")
    folders = [*(str(ROOT / folder) for folder in ("kernels", "protos", "server", "client")), str(SITE)]
    sys.path[:0] = folders
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [*folders, os.environ.get("PYTHONPATH")]))


def all_steps() -> list[Step]:
    pytest = python(
        "pytest", "--verbose", "-p", "no:cacheprovider", "--continue-on-collection-errors", "-k", "cuda"
    )
    parallel = [*pytest, f"--numprocesses={min(len(os.sched_getaffinity(0)), 8)}", "--dist=worksteal"]
    sanitizer = [tool("compute-sanitizer", Path("/usr/local/cuda/bin")), "--error-exitcode=1"]
    cases = python("scripts.sanitizer_cases")
    return [
        Step("real", [[*pytest, REAL_TENSORS]], (*SERVICE, *TESTS), 30),
        Step("benchmarks", [python("benchmarks.gpu")], LIBRARY, 110),
        Step("memcheck", [[*sanitizer, "--tool=memcheck", *cases]], LIBRARY, 40),
        Step("synccheck", [[*sanitizer, "--tool=synccheck", *cases]], LIBRARY, 20),
        Step("racecheck", [[*sanitizer, "--tool=racecheck", *cases]], LIBRARY, 70),
        Step("library", [[*parallel, *LIBRARY_TESTS]], (*LIBRARY, *TESTS, "xdist"), 100),
        Step("torch", [[*parallel, *TORCH_TESTS]], (*LIBRARY, *TESTS, "xdist", "torchvision"), 30),
        Step(
            "service",
            [[*parallel, *SERVICE_TESTS]],
            (*SERVICE, *TESTS, "xdist", "tritonclient", "trustme"),
            70,
        ),
    ]


ON_REQUEST = (
    Step("tune", [python("scripts.gpu_tune")], LIBRARY, 300),
    Step("starts", [python("scripts.cold_starts")], SERVICE, 200),
)


def has_module(name: str) -> bool:
    with suppress(ModuleNotFoundError):
        return find_spec(name) is not None
    return False


def why_not(step: Step, has_gpu: bool) -> str:
    invalidate_caches()  # An earlier step may have installed something.
    missing = [] if has_gpu else ["a GPU"]
    missing += [module for module in step.modules if not has_module(module)]
    missing += [command[0] for command in step.commands if not shutil.which(command[0])]
    return f"needs {', '.join(missing)}" if missing else ""


def exit_status(command: Command, log: IO[str], deadline: float) -> int | None:
    """None if the command had to be stopped."""
    print(f"$ {' '.join(command)}", file=log, flush=True)
    environment = os.environ | {"PYTHONUNBUFFERED": "1", "PYTHONDONTWRITEBYTECODE": ""}
    process = subprocess.Popen(
        command, cwd=ROOT, env=environment, stdout=log, stderr=log, start_new_session=True
    )
    try:
        return process.wait(deadline - time.monotonic())
    except subprocess.TimeoutExpired:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(GRACE_S)
        return None
    finally:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)  # with any server that the step started
        process.wait()


def run(step: Step, log_file: Path, deadline: float) -> tuple[str, str]:
    began = time.monotonic()
    with log_file.open("w", encoding="utf-8") as log:
        statuses = (exit_status(command, log, deadline) for command in step.commands)
        status = next((each for each in statuses if each != 0), 0)
    print(*log_file.read_text("utf-8", "replace").splitlines()[-TAIL_LINES:], sep="\n")
    with ZipFile(log_file.with_name(ARCHIVE), "a", ZIP_DEFLATED) as archive:
        archive.write(log_file, log_file.name)
    log_file.unlink()  # Only a run that is killed leaves one.
    took = f"{time.monotonic() - began:.0f} s"
    if status == 0:
        return "PASSED", took
    return "FAILED", f"{'stopped' if status is None else f'exit status {status}'} after {took}"


def check(steps: Sequence[Step], out: Path, has_gpu: bool, budget_s: float = BUDGET_S) -> int:
    deadline = time.monotonic() + budget_s
    out.mkdir(parents=True, exist_ok=True)
    ZipFile(out / ARCHIVE, "w").close()
    summary = ""
    for position, step in enumerate(steps):
        if reason := why_not(step, has_gpu):
            verdict, detail = "NOT RUN", reason
        else:
            print(f"\n== {step.name}", flush=True)
            reserved_s = sum(later.reserved_s for later in steps[position + 1 :])
            verdict, detail = run(step, out / f"{step.name}.log", deadline - reserved_s)
        summary += f"{step.name:<12}{verdict:<9}{detail}\n"
        (out / "summary.txt").write_text(summary, "utf-8")
    print(f"\nThe logs are in {out / ARCHIVE}.\n{summary}", end="")
    return int("FAILED" in summary)


def main() -> int:
    usual = all_steps()
    steps = {step.name: step for step in (*usual, *ON_REQUEST)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--only", nargs="+", choices=steps, default=[step.name for step in usual])
    parser.add_argument("--out", type=Path, default=ROOT / "build" / "gpu-check", help="where the logs go")
    parser.add_argument("--seconds", type=float, default=BUDGET_S, help="default: %(default)s")
    arguments = parser.parse_args()
    if builds := not has_module("boxsieve"):
        use_the_source_tree()
    chosen = [setup_step(builds), *(steps[name] for name in arguments.only)]
    return check(chosen, arguments.out, not EMULATED, arguments.seconds)


if __name__ == "__main__":
    sys.exit(main())
