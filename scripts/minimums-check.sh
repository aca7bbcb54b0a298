#!/bin/sh
# Install the oldest version that pyproject.toml allows of each dependency, and have that serve a frame.
# Usage: minimums-check.sh WHEEL
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
unset PYTHONPATH

"${PYTHON:-python3}" -m venv "$work"
"$work/bin/python" -c '
import sys, tomllib
for requirement in tomllib.load(sys.stdin.buffer)["project"]["dependencies"]:
    print(requirement.replace(">=", "==", 1))
' <"$root/pyproject.toml" >"$work/minimums.txt"
"$work/bin/pip" install --quiet --disable-pip-version-check --no-compile --constraint "$work/minimums.txt" "$1"
PATH="$work/bin:$PATH" sh "$root/scripts/probe.sh" "$root/examples/sample"
echo "minimums-check passed"
