"""The flags of `boxsieve load`: how hard to push, and what to send."""

from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import numpy as np
import typer

from boxsieve import Head, InvalidInput
from boxsieve.engine import checks, generate_frame
from boxsieve_client.cli.flags import option, parse_list
from boxsieve_client.cli.tensor_files import Arrays, KeyFlag, image_count, read_inputs, select_images
from boxsieve_client.load.stages import Stage

_MOST_IN_FLIGHT = 4096
_GENERATED_FRAMES = 4

_load, _frames = partial(option, panel="Load"), partial(option, panel="Frames")


@dataclass
class PaceFlags:
    concurrency: Annotated[
        str | None, _load("N,...", "Closed loop: requests in flight. A list sweeps.", "8")
    ] = None
    rate: Annotated[str | None, _load("X,...", "Open loop: requests a second. A list sweeps.")] = None
    arrivals: Annotated[str | None, _load("even|poisson", "An open loop's spacing.", "even")] = None
    max_in_flight: Annotated[int | None, _load("N", "An open loop's most requests in flight.", "256")] = None
    duration: Annotated[float | None, _load("SECONDS", "How long each stage is measured.", "10")] = None
    requests: Annotated[int | None, _load("N", "Measure this many requests, in place of --duration.")] = None
    warm_up: Annotated[float, _load("SECONDS", "Load before each stage that is not measured.")] = 1
    rpc: Annotated[str, _load("unary|stream", "A call for each request, or long-lived streams.")] = "unary"
    streams: Annotated[int | None, _load("N", "The streams of each process.", "1")] = None
    processes: Annotated[int, _load("N", "Processes that share the load, with a connection each.")] = 1

    def stages(self) -> list[Stage]:
        if self.duration is not None and self.requests is not None:
            raise InvalidInput("a stage ends after --duration or after --requests; pass one of them")
        length: dict[str, Any] = {
            "warm_up_s": checks.number("--warm-up", self.warm_up, 0, 86400),
            "duration_s": checks.number("--duration", _or(self.duration, 10), 0.01, 1e7),
            "request_count": None
            if self.requests is None
            else checks.integer("--requests", self.requests, 1),
        }
        return [Stage(**level, **length) for level in self._levels()]

    def _levels(self) -> list[dict[str, Any]]:
        if self.rate is None:
            if self.arrivals is not None or self.max_in_flight is not None:
                raise InvalidInput("--arrivals and --max-in-flight shape an open loop; pass --rate too")
            counts = parse_list("--concurrency", _or(self.concurrency, "8"), int)
            return [{"in_flight": checks.integer("--concurrency", n, 1, _MOST_IN_FLIGHT)} for n in counts]
        if self.concurrency is not None:
            raise InvalidInput("pass --concurrency or --rate, not both; --max-in-flight bounds an open loop")
        most = checks.integer("--max-in-flight", _or(self.max_in_flight, 256), 1, _MOST_IN_FLIGHT)
        poisson = checks.choice("--arrivals", _or(self.arrivals, "even"), ("even", "poisson")) == "poisson"
        rates = [checks.number("--rate", rate, 0.01, 1e6) for rate in parse_list("--rate", self.rate, float)]
        return [{"in_flight": most, "rate": rate, "poisson": poisson} for rate in rates]

    def stream_count(self) -> int:
        if checks.choice("--rpc", self.rpc, ("unary", "stream")) == "stream":
            return checks.integer("--streams", _or(self.streams, 1), 1, _MOST_IN_FLIGHT)
        if self.streams is not None:
            raise InvalidInput("--streams needs --rpc stream")
        return 0


@dataclass
class FrameFlags:
    files: Annotated[
        list[Path] | None,
        typer.Argument(
            metavar="FILE", help="Your detector's output, as .npy or .npz. Unset, it is generated."
        ),
    ] = None
    keys: KeyFlag = None
    batch: Annotated[int, _frames("N", "Images in each request.")] = 1
    objects: Annotated[int | None, _frames("N", "Objects in a generated image.", "10")] = None
    dtype: Annotated[str | None, _frames("float32|float16", "Of generated frames.", "float32")] = None

    def frames(self, head: Head) -> list[Arrays]:
        batch = checks.integer("--batch", self.batch, 1, 1024)
        if not self.files:
            return self._generate(head, batch)
        if self.objects is not None or self.dtype is not None:
            raise InvalidInput("--objects and --dtype are for generated frames, and a FILE is sent as it is")
        return [
            frame
            for path in self.files
            for frame in _batches(path, read_inputs(path, head, self.keys), batch)
        ]

    def _generate(self, head: Head, batch: int) -> list[Arrays]:
        if self.keys:
            raise InvalidInput("--key chooses from an .npz archive; pass the FILE too")
        objects = checks.integer("--objects", _or(self.objects, 10), 0, 10_000)
        dtype = checks.choice("--dtype", _or(self.dtype, "float32"), ("float32", "float16"))
        frames = (
            generate_frame(head, batch, objects, seed) for seed in range(max(_GENERATED_FRAMES // batch, 2))
        )
        return [{name: array.astype(dtype, copy=False) for name, array in frame.items()} for frame in frames]


def _or(value: Any, default: Any) -> Any:
    return default if value is None else value


def _batches(path: Path, arrays: Arrays, batch: int) -> list[Arrays]:
    """Every image once, in requests of `batch`; the last request is filled from the first images.

    They are laid out as a model would give them, so that converting a file is not part of the latency.
    """
    if not (count := image_count(arrays)):
        raise InvalidInput(f"{path} holds no image")
    batches = ([(start + image) % count for image in range(batch)] for start in range(0, count, batch))
    frames = (select_images(arrays, images) for images in batches)
    return [
        {name: np.ascontiguousarray(a, a.dtype.newbyteorder("=")) for name, a in f.items()} for f in frames
    ]
