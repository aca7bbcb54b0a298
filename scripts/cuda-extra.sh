#!/bin/sh
# Print the extra that suits this machine's NVIDIA driver: cuda12, cuda13, or nothing without a driver.
# Usage: cuda-extra.sh VENV

# Two builds of CuPy in one environment overwrite each other, so the one that is there stays.
for version in 12 13; do
    for found in "$1"/lib/python*/site-packages/cupy_cuda"$version"x-*; do
        if [ -e "$found" ]; then
            echo "cuda$version"
            exit
        fi
    done
done

# CUDA 13 needs driver 580, and no longer compiles for cards before compute capability 7.5.
nvidia-smi --query-gpu=driver_version,compute_cap --format=csv,noheader 2>/dev/null | awk -F, '
    /^[0-9]/ { cards++; if ($1 + 0 < 580 || $2 + 0 < 7.5) old++ }
    END { if (cards) print (old ? "cuda12" : "cuda13") }'
