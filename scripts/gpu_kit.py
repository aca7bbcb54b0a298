"""Gather the wheels that `make gpu-check` needs on a GPU machine with no network.

That machine brings x86-64 Linux, a C++ compiler, pip, CuPy and the packages in ON_THE_MACHINE. The
real tensors travel in the source tree.
"""

import argparse
import re
import shutil
import subprocess
import sys
import tomllib
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
KIT = ROOT / "build" / "gpu-kit"
MOST_BYTES = 56 * 2**20

# These are large, or must suit the machine's CuPy and torch.
ON_THE_MACHINE = (
    *("cmake", "nanobind", "ninja", "scikit-build-core"),
    *("hypothesis", "matplotlib", "numpy", "onnx", "onnxruntime", "opencv-python-headless", "pytest"),
)
# These are large, and only single tests need them, which skip.
LEFT_OUT = ("ensemble-boxes", "kubernetes-validate", "sahi", "supervision")
PLATFORMS = ("manylinux2014_x86_64", *(f"manylinux_2_{minor}_x86_64" for minor in range(17, 29)))


def requirements() -> list[str]:
    project = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    package, groups = project["project"], project["dependency-groups"]
    wanted = [
        *package["dependencies"],
        *package["optional-dependencies"]["otel"],
        *groups["build"],
        *groups["test"],
    ]
    return [each for each in wanted if re.split(r"[^\w-]", each)[0] not in ON_THE_MACHINE + LEFT_OUT]


def gather(python_version: str) -> None:
    shutil.rmtree(KIT, ignore_errors=True)
    command = [sys.executable, "-m", "pip", "download", "--quiet", "--disable-pip-version-check"]
    command += ["--only-binary=:all:", f"--python-version={python_version}", f"--dest={KIT}"]
    command += [f"--platform={platform}" for platform in PLATFORMS]
    subprocess.run([*command, "--constraint=constraints.txt", *requirements()], cwd=ROOT, check=True)
    for name in ON_THE_MACHINE:
        for wheel in KIT.glob(f"{name.replace('-', '_')}-*.whl"):
            wheel.unlink()


def source_files() -> list[Path]:
    command = ["git", "ls-files", "-z", "--cached", "--others", "--exclude-standard"]
    names = subprocess.check_output(command, cwd=ROOT, text=True).split("\0")
    return [ROOT / name for name in names if (ROOT / name).is_file()]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--python-version", default="3.12", help="the machine's; default: %(default)s")
    gather(parser.parse_args().python_version)
    wheels, tree = (sum(file.stat().st_size for file in files) for files in (KIT.iterdir(), source_files()))
    print(f"Bring the source tree ({tree / 2**20:.1f} MiB) and build/gpu-kit ({wheels / 2**20:.1f} MiB).")
    if wheels + tree > MOST_BYTES:
        sys.exit(
            f"Together they are over {MOST_BYTES // 2**20} MiB. Add a package to LEFT_OUT or ON_THE_MACHINE."
        )


if __name__ == "__main__":
    main()
