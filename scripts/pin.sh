#!/bin/sh
# Rewrite constraints.txt with the newest versions that install together.
set -eu
cd "$(dirname "$0")/.."
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT

"${PYTHON:-python3}" -m venv "$work"
"$work/bin/pip" install --quiet --upgrade pip
"$work/bin/pip" install --quiet --no-compile '.[cuda12]' --group test --group lint
"$work/bin/pip" freeze --exclude boxsieve >"$work/frozen"
{
    echo "# The versions that the Makefile and the Dockerfile install. Written by \`make constraints\`."
    echo "# NVIDIA's packages are left free, since their versions differ between CUDA 12 and 13."
    grep -Ev '^(cuda-|nvidia-|nvmath-)' "$work/frozen" | sed '/^cupy-cuda12x/{p;s/12x/13x/;}'
} >constraints.txt
