#!/bin/sh
# Install a wheel of the working tree, then the last commit from git, each into a new environment, and
# have each serve and answer from outside the checkout.
set -eu
root=$(cd "$(dirname "$0")/.." && pwd)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cd "$work"
unset PYTHONPATH
export PIP_DISABLE_PIP_VERSION_CHECK=1

check() {
    echo "== $1"
    "$work/$1/bin/pip" install --quiet "$2"
    # Without a GPU nothing else would notice that the CUDA sources were left out.
    for file in $(git -C "$root" ls-tree -r --name-only HEAD kernels protos | grep -E '\.(cu|cuh|proto)$'); do
        ls "$work/$1"/lib/python*/site-packages/"${file#*/}" >/dev/null
    done
    PATH="$work/$1/bin:$PATH" sh "$root/scripts/probe.sh" "$root/examples/sample"
}

"${PYTHON:-python3}" -m venv wheel
wheel/bin/pip wheel --quiet --no-deps --wheel-dir dist "$root"
check wheel "$work"/dist/boxsieve-*.whl

"${PYTHON:-python3}" -m venv git
check git "git+file://$root"
echo "package-check passed"
