"""`make fuzz`. The corpus, and any input that fails, are kept in build/fuzz."""

import gc
import inspect
import random
import sys
from pathlib import Path

import atheris
import grpc

from tests import other_kernels

FOLDER = Path("build/fuzz")

other_kernels.load_if_named()
from tests.fuzz.mutation import mutated  # noqa: E402
from tests.fuzz.seeds import seeds  # noqa: E402
from tests.fuzz.target import serve  # noqa: E402

unanswered = 0


def instrument_our_functions():
    """atheris's import hook does not reach through an editable install's loader."""
    for each in gc.get_objects():
        if inspect.isfunction(each) and str(each.__module__).startswith("boxsieve"):
            atheris.instrument_func(each)


def try_request(data):
    global unanswered
    unanswered = 0 if data and serve(data) is grpc.StatusCode.OK else unanswered + 1
    assert unanswered < 5000, "no request reaches the kernels; does libFuzzer see any coverage?"


def mutate(data, max_size, seed):
    draw = random.Random(seed)
    return mutated(data, draw)[:max_size] if data and draw.random() < 0.7 else atheris.Mutate(data, max_size)


if __name__ == "__main__":
    (FOLDER / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (FOLDER / "corpus" / f"seed-{number}").write_bytes(seed)
        serve(seed)  # Loads what is imported late.
    instrument_our_functions()
    flags = ["-max_total_time=300", "-timeout=10", "-rss_limit_mb=2048", f"-artifact_prefix={FOLDER}/"]
    arguments = [sys.argv[0], *flags, *sys.argv[1:], str(FOLDER / "corpus")]
    atheris.Setup(arguments, try_request, custom_mutator=mutate)
    atheris.Fuzz()
