"""`make fuzz`. The corpus, and any input that fails, are kept in build/fuzz."""

import random
import sys
from pathlib import Path

import atheris

from tests import other_kernels

FOLDER = Path("build/fuzz")

other_kernels.load_if_named()
with atheris.instrument_imports(include=["boxsieve", "boxsieve_protos", "boxsieve_server"]):
    from tests.fuzz.mutation import mutated
    from tests.fuzz.seeds import seeds
    from tests.fuzz.target import serve


def mutate(data, max_size, seed):
    draw = random.Random(seed)
    return mutated(data, draw)[:max_size] if data and draw.random() < 0.7 else atheris.Mutate(data, max_size)


if __name__ == "__main__":
    (FOLDER / "corpus").mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(seeds()):
        (FOLDER / "corpus" / f"seed-{number}").write_bytes(seed)
    flags = ["-max_total_time=300", "-timeout=10", "-rss_limit_mb=2048", f"-artifact_prefix={FOLDER}/"]
    arguments = [sys.argv[0], *flags, *sys.argv[1:], str(FOLDER / "corpus")]
    atheris.Setup(arguments, lambda data: data and serve(data), custom_mutator=mutate)
    atheris.Fuzz()
