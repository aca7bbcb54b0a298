"""Running a plan: placing its inputs, and the CPU and CUDA back ends."""
