#!/bin/sh
# Cross-compile the CPU kernels for arm64, and run their tests on Debian's arm64 Python under QEMU.
# Needs root, on a Debian whose Python is the version in .venv. Arguments go to pytest.
set -eu
cd "$(dirname "$0")/.."
work=$PWD/build/arm64
version=$(.venv/bin/python -c 'import sys; print("%d.%d" % sys.version_info[:2])')

if [ ! -e "$work/ready" ]; then
    mkdir -p "$work/lists/partial" "$work/debs/partial"
    apt-get install -qq --yes --no-install-recommends qemu-user g++-aarch64-linux-gnu
    # With a state of its own, so that this machine's packages stay as they are.
    : >"$work/status"
    foreign_apt() {
        apt-get -qq --yes -o APT::Architecture=arm64 -o APT::Architectures::=arm64 -o Dir::State::Lists="$work/lists" \
            -o Dir::State::Status="$work/status" -o Dir::Cache="$work" -o Dir::Cache::Archives="$work/debs" \
            -o APT::Sandbox::User=root "$@"
    }
    foreign_apt update
    foreign_apt install --download-only --no-install-recommends "python$version" "libpython$version-dev" libstdc++6
    for package in "$work"/debs/*.deb; do dpkg-deb --extract "$package" "$work/root"; done
    .venv/bin/python -m pip install --quiet --target "$work/packages" --only-binary :all: --constraint constraints.txt \
        --platform manylinux_2_28_aarch64 --platform manylinux2014_aarch64 \
        numpy ml_dtypes pytest pytest-timeout hypothesis shapely
    touch "$work/ready"
fi

# Python's headers choose their configuration by the compiler's target.
.venv/bin/cmake -S . -B "$work/native" --log-level=WARNING -DBOXSIEVE_WERROR=ON -DCMAKE_SYSTEM_NAME=Linux \
    -DCMAKE_SYSTEM_PROCESSOR=aarch64 -DCMAKE_CXX_COMPILER=aarch64-linux-gnu-g++ \
    -DPython_EXECUTABLE="$PWD/.venv/bin/python" -DPython_INCLUDE_DIR="$work/root/usr/include/python$version" \
    -DCMAKE_CXX_FLAGS="-idirafter $work/root/usr/include"
.venv/bin/cmake --build "$work/native" --parallel 2

# Tests that start a Python of their own cannot find QEMU.
BOXSIEVE_TEST_KERNELS="$work/native" PYTHONPATH="kernels:$work/packages" \
    qemu-aarch64 -L "$work/root" "$work/root/usr/bin/python$version" -m pytest -q -k 'not cuda and not exports' \
    -o timeout=3000 tests/compatibility/test_answers.py tests/library/ops/test_conformance.py \
    tests/library/test_contract.py tests/library/test_pitfalls.py tests/library/test_real_tensors.py \
    tests/library/test_masks.py tests/library/test_raw_heads.py tests/library/test_screen.py \
    tests/embedding/test_programs.py "$@"
