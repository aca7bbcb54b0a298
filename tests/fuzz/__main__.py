"""`make fuzz`: python -m tests.fuzz requests|programs [FLAGS]. What it finds is kept in build/fuzz."""

import ctypes
import gc
import inspect
import random
import sys
from pathlib import Path

import atheris
import grpc

from tests import other_kernels

other_kernels.load_if_named()
from tests.fuzz import mutation, programs, seeds  # noqa: E402
from tests.fuzz.target import serve  # noqa: E402

# Each target's seeds, its mutation, and what runs an input and tells whether it reached the kernels.
TARGETS = {
    "requests": (seeds.seeds, mutation.mutated, lambda data: serve(data) is grpc.StatusCode.OK),
    "programs": (programs.seeds, programs.mutated, lambda data: programs.run(data) == "ran"),
}


def instrument_our_functions():
    """atheris's import hook does not reach through an editable install's loader."""
    for each in gc.get_objects():
        if inspect.isfunction(each) and str(each.__module__).startswith("boxsieve"):
            atheris.instrument_func(each)


def fuzz(name, flags):
    list_seeds, mutated, reaches_kernels = TARGETS[name]
    unanswered = 0

    def try_input(data):
        nonlocal unanswered
        unanswered = 0 if data and reaches_kernels(data) else unanswered + 1
        assert unanswered < 5000, "no input reaches the kernels; does libFuzzer see any coverage?"

    def mutate(data, max_size, seed):
        draw = random.Random(seed)
        return (
            mutated(data, draw)[:max_size] if data and draw.random() < 0.7 else atheris.Mutate(data, max_size)
        )

    corpus = Path("build/fuzz", name)
    corpus.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(list_seeds()):
        (corpus / f"seed-{number}").write_bytes(seed)
        reaches_kernels(seed)  # Loads what is imported late.
    instrument_our_functions()
    ctypes.CDLL(None).report_coverage_to_libfuzzer()
    limits = ["-max_total_time=300", "-timeout=10", "-rss_limit_mb=2048", f"-artifact_prefix={corpus}-"]
    atheris.Setup([sys.argv[0], *limits, *flags, str(corpus)], try_input, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    fuzz(sys.argv[1], sys.argv[2:])
