"""Generate the Python stubs of every .proto file under boxsieve_protos.

Run it with the generator that requirements.txt pins:

    .venv-protoc/bin/python protos/generate.py [--check]
"""

import argparse
import sys
import tempfile
from pathlib import Path

from grpc_tools import protoc

ROOT = Path(__file__).resolve().parent
PACKAGE = "boxsieve_protos"
GENERATED = "*_pb2*.py*"
UNTYPED = "# mypy: ignore-errors\n"


def stubs_under(root: Path) -> dict[Path, str]:
    paths = (path for path in (root / PACKAGE).rglob(GENERATED) if path.suffix != ".pyc")
    return {path.relative_to(root): path.read_text(encoding="utf-8") for path in paths}


def generate() -> dict[Path, str]:
    sources = sorted(str(path) for path in (ROOT / PACKAGE).rglob("*.proto"))
    with tempfile.TemporaryDirectory() as scratch:
        outputs = [f"--{kind}_out={scratch}" for kind in ("python", "pyi", "grpc_python")]
        if protoc.main(["protoc", f"--proto_path={ROOT}", *outputs, *sources]):
            sys.exit("protoc failed")
        return {path: UNTYPED + text for path, text in stubs_under(Path(scratch)).items()}


def main() -> None:
    parser = argparse.ArgumentParser(description="Generate the Python stubs of the .proto files.")
    parser.add_argument("--check", action="store_true", help="change nothing; fail if a stub is out of date")
    check_only = parser.parse_args().check
    wanted, present = generate(), stubs_under(ROOT)
    stale = sorted(path for path in wanted.keys() | present.keys() if wanted.get(path) != present.get(path))
    if check_only and stale:
        sys.exit(f"out of date: {', '.join(map(str, stale))}; run protos/generate.py")
    for path in stale:
        if path in wanted:
            (ROOT / path).write_text(wanted[path], encoding="utf-8")
        else:
            (ROOT / path).unlink()


if __name__ == "__main__":
    main()
