#!/bin/sh
# Rewrite constraints.txt with the newest versions that install together.
set -eu
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work"
"$work/bin/pip" install --quiet --upgrade pip
"$work/bin/pip" install --quiet --no-compile uv '.[cuda12,otel]' --group build --group test --group lint --group docs
"$work/bin/pip" freeze --exclude boxsieve >"$work/frozen"
{
    echo "# The versions that the Makefile and the Dockerfile install. Written by \`make constraints\`."
    echo "# NVIDIA's packages and CuPy for CUDA 13 are left free: their versions differ from CUDA 12's."
    grep -Ev '^(cuda-|nvidia-|nvmath-)' "$work/frozen"
} >constraints.txt
