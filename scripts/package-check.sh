#!/bin/sh
# Install the working tree's sdist, a wheel built from it, and the last commit from git, each into a new environment.
# Have each serve and answer from outside the checkout, and run inside a model and a C program.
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
    for file in $(git -C "$root" ls-tree -r --name-only HEAD kernels protos | grep -E '\.(cu|cuh|proto)$|common/'); do
        ls "$work/$1"/lib/python*/site-packages/"${file#*/}" >/dev/null
    done
    PATH="$work/$1/bin:$PATH" sh "$root/scripts/probe.sh" "$root/examples/sample"

    "$work/$1/bin/pip" install --quiet onnxruntime
    PATH="$work/$1/bin:$PATH" sh "$root/scripts/probe-embedding.sh" "$root/examples"
}

"${PYTHON:-python3}" -m venv wheel
wheel/bin/pip install --quiet build
wheel/bin/python -m build --outdir dist "$root" >build.log || { tail build.log >&2; exit 1; }

echo "== the small install"
"${PYTHON:-python3}" -m venv small
small/bin/pip install --quiet --no-deps dist/boxsieve-*.whl numpy ml_dtypes
small/bin/python -c 'import boxsieve; assert boxsieve.ops.nms([[0, 0, 1, 1]] * 2, [1, 2], 0.5) == [1]'
small/bin/pip install --quiet grpcio protobuf 2>/dev/null
small/bin/python -c 'import boxsieve_client'

check wheel "$work"/dist/boxsieve-*.whl

"${PYTHON:-python3}" -m venv sdist
check sdist "$work"/dist/boxsieve-*.tar.gz

"${PYTHON:-python3}" -m venv git
check git "git+file://$root"
echo "package-check passed"
