#!/bin/sh
# Install the oldest version that pyproject.toml allows of each dependency, and have that serve a frame.
# Usage: minimums-check.sh UV WHEEL
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

"$1" venv --quiet --python "${PYTHON:-python3}" "$work"
"$work/bin/python" -c '
import sys, tomllib
for requirement in tomllib.load(sys.stdin.buffer)["project"]["dependencies"]:
    print(requirement.replace(">=", "==", 1))
' <"$root/pyproject.toml" >"$work/minimums.txt"
"$1" pip install --quiet --python "$work" --constraint "$work/minimums.txt" "$2"
PATH="$work/bin:$PATH" sh "$root/scripts/probe.sh" "$root/examples/sample"
echo "minimums-check passed"
