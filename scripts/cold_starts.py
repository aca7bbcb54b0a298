"""Start a server on a GPU many times, each with no compiled kernels, and check real tensors through it."""

import argparse
import tempfile
import time
from itertools import product

from boxsieve_client import Client
from tests import real_tensors
from tests.servers import running_server


def start_and_check() -> None:
    with (
        tempfile.TemporaryDirectory() as cache,
        running_server(device="cuda", env={"CUPY_CACHE_DIR": cache}) as server,
        Client(server.address, transport="inline", timeout=None) as client,  # Inline filters nothing out.
    ):
        for model, setting in product(real_tensors.MODELS, real_tensors.SETTINGS):
            real_tensors.check(client.postprocess, model, setting)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("starts", nargs="?", type=int, default=10, help="default: %(default)s")
    for start in range(1, parser.parse_args().starts + 1):
        began = time.monotonic()
        start_and_check()
        print(f"Start {start} gave every stored detection, in {time.monotonic() - began:.0f} s.", flush=True)


if __name__ == "__main__":
    main()
