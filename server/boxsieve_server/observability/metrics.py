"""Prometheus metrics. Every label's value is the server's own word or a configured name, never a client's."""

from collections.abc import Callable, Mapping, Sequence
from functools import cache, partial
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

_SECONDS = [round(step * 10.0**power, 6) for power in range(-5, 1) for step in (2.5, 5, 10)]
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
            """With labels, a function from their values to the series. `labels` itself is slow."""
            metric = kind(f"boxsieve_{name}", meaning, labels, registry=self.registry, **more)
            return cache(metric.labels) if labels else metric

        counter, gauge = partial(make, Counter), partial(make, Gauge, multiprocess_mode="livesum")
        histogram, seconds = partial(make, Histogram), partial(make, Histogram, buckets=_SECONDS)

        self._requests = counter("requests", "Calls, and frames of streams.", "method", "model", "status")
        self._total = seconds("request_seconds", "From a request's arrival to its answer.", "method", "model")
        self._queue = seconds("queue_seconds", "A request's wait for a thread.", "device")
        self._compute = seconds("compute_seconds", "A batch's time in a thread, with its copies.", "device")
        self._copy = seconds("copy_seconds", "Copying from a message or a region, or to a GPU.", "step")
        self._batch = histogram("batch_size", "Requests run together.", "device", buckets=_BATCH_SIZES)
        self._candidates = histogram("candidates", "A request's candidates.", "model", buckets=_CANDIDATES)
        self._images = counter("images", "Images that were answered.", "model")
        self._detections = counter("detections", "Detections that were returned.", "model")
        self._truncated = counter("truncated_images", "Images that lost detections to a limit.", "model")
        self._invalid = counter("invalid_rows", "Rows dropped for a NaN or an infinite box.", "model")
        self.dropped_frames = counter("dropped_frames", "Frames that were older than their age limit.")
        self._queued = gauge("queued_requests", "Requests that wait for a thread to compute them.")
        self._open = gauge("open_calls", "Calls that were admitted and have not ended.", "kind")
        self._in_flight = gauge("in_flight_bytes", "Held or reserved for bodies, results and replies.")
        self._device_memory = gauge("device_memory_bytes", "Held by the GPU's memory pool.", "device")
        self._examples = gauge(
            "example_seconds", "What --device auto timed.", "size", "device", multiprocess_mode="livemin"
        )
        self._readings: dict[Gauge, Reading] = {}

    def watch(
        self,
        backends: Sequence[Backend],
        unary: Reading,
        streams: Reading,
        in_flight: Reading,
        queued: Reading,
    ) -> None:
        self._readings = {
            self._open("unary"): unary,
            self._open("stream"): streams,
            self._in_flight: in_flight,
            self._queued: queued,
            **{self._device_memory(backend.name): backend.memory_bytes for backend in backends},
        }

    def update_gauges(self) -> None:
        """Call before a scrape. A gauge with a function of its own could not be read by the supervisor."""
        for gauge, read in self._readings.items():
            gauge.set(read())

    def record_examples(self, seconds: Mapping[tuple[str, str], float]) -> None:
        for labels, value in seconds.items():
            self._examples(*labels).set(value)

    def record_request(self, method: str, model: str, status: str, seconds: float) -> None:
        self._requests(method, model, status).inc()
        self._total(method, model).observe(seconds)

    def record_copy(self, step: str, seconds: float) -> None:
        if seconds:
            self._copy(step).observe(seconds)

    def record_batch(self, device: str, waits: Sequence[float], seconds: float) -> None:
        self._batch(device).observe(len(waits))
        self._compute(device).observe(seconds)
        for wait in waits:
            self._queue(device).observe(wait)

    def record_result(self, model: str, result: object) -> None:
        if isinstance(result, Detections):
            counts = result.counts.tolist()
            self._images(model).inc(len(counts))
            self._detections(model).inc(sum(counts))
            self._candidates(model).observe(sum(result.valid_counts.tolist()))
            self._truncated(model).inc(sum(result.truncated.tolist()))
            self._invalid(model).inc(sum(result.invalid_counts.tolist()))
