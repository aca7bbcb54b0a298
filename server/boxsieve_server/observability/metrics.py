"""Prometheus metrics. Every label's value is the server's own word, never a client's."""

from collections.abc import Callable, Sequence
from typing import Any

from prometheus_client import (
    CollectorRegistry,
    Counter,
    Gauge,
    Histogram,
    ProcessCollector,
    disable_created_metrics,
)

from boxsieve import Detections
from boxsieve.engine import Backend

_SECONDS = [step * 10.0**power for power in range(-5, 1) for step in (2.5, 5, 10)]
_BATCH_SIZES = (1, 2, 4, 8, 16, 32)
_CANDIDATES = [0, *(4**power for power in range(1, 11))]

Reading = Callable[[], float]


class Metrics:
    """Any thread may record."""

    def __init__(self) -> None:
        disable_created_metrics()  # type: ignore[no-untyped-call]
        self.registry = CollectorRegistry()
        ProcessCollector(registry=self.registry)

        def make(kind: Any, name: str, meaning: str, *labels: str, **more: Any) -> Any:
            return kind(f"boxsieve_{name}", meaning, labels, registry=self.registry, **more)

        def seconds(name: str, meaning: str, label: str) -> Any:
            return make(Histogram, f"{name}_seconds", meaning, label, buckets=[round(s, 6) for s in _SECONDS])

        def gauge(name: str, meaning: str, *labels: str) -> Any:
            return make(Gauge, name, meaning, *labels, multiprocess_mode="livesum")

        self._readings: dict[Gauge, Reading] = {}
        self._requests = make(Counter, "requests", "Calls, and frames of streams.", "method", "status")
        self._total = seconds(
            "request", "From the handler's start, or a frame's arrival, to the end.", "method"
        )
        self._queue = seconds("queue", "A request's wait for a worker.", "device")
        self._compute = seconds("compute", "A batch's time in a worker, with its copies.", "device")
        self._copy = seconds("copy", "Copying tensors from a message or a region, or to a GPU.", "step")
        self._batch = make(Histogram, "batch_size", "Requests run together.", "device", buckets=_BATCH_SIZES)
        self._candidates = make(Histogram, "candidates", "A request's candidates.", buckets=_CANDIDATES)
        self._invalid = make(Counter, "invalid_rows", "Rows dropped for a NaN or an infinite box.")
        self.dropped_frames = make(Counter, "dropped_frames", "Frames that were older than their age limit.")
        self._queued = gauge("queued_requests", "Requests that wait for a thread to compute them.")
        self._open = gauge("open_calls", "Calls that were admitted and have not ended.", "kind")
        self._in_flight = gauge("in_flight_bytes", "Bodies that are held, or have room reserved.")
        self._device_memory = gauge("device_memory_bytes", "Held by the GPU's memory pool.", "device")

    def watch(
        self,
        backends: Sequence[Backend],
        unary: Reading,
        streams: Reading,
        in_flight: Reading,
        queued: Reading,
    ) -> None:
        self._readings = {
            self._open.labels("unary"): unary,
            self._open.labels("stream"): streams,
            self._in_flight: in_flight,
            self._queued: queued,
            **{self._device_memory.labels(backend.name): backend.memory_bytes for backend in backends},
        }

    def update_gauges(self) -> None:
        """Call before a scrape. A gauge with a function of its own could not be read by the supervisor."""
        for gauge, read in self._readings.items():
            gauge.set(read())

    def record_request(self, method: str, status: str, seconds: float) -> None:
        self._requests.labels(method, status).inc()
        self._total.labels(method).observe(seconds)

    def record_copy(self, step: str, seconds: float) -> None:
        if seconds:
            self._copy.labels(step).observe(seconds)

    def record_batch(
        self, device: str, waits: Sequence[float], seconds: float, results: Sequence[Any]
    ) -> None:
        self._batch.labels(device).observe(len(waits))
        self._compute.labels(device).observe(seconds)
        for wait in waits:
            self._queue.labels(device).observe(wait)
        for result in results:
            if isinstance(result, Detections):
                self._candidates.observe(sum(result.valid_counts.tolist()))
                self._invalid.inc(sum(result.invalid_counts.tolist()))
