"""Launches the ranking and suppression of images too large for one block, and soft-NMS."""

from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from boxsieve.cuda import compact
from boxsieve.cuda.structs import CLUSTER_BYTES, FATE_KEPT, GRID_SUMMARY_BYTES, Grid, Scene, shape_bytes
from boxsieve.cuda.worker import Worker, ceil_div
from boxsieve.planning.job import NO_LIMIT, SOFT_METHODS, BoxFormat, Job, Method

_WARP = 32
_ROUNDS_PER_CHECK = 6  # A scene of clustered objects settles in about this many.
_MOST_FUSION_BLOCKS = 128  # Classes are dealt out among them.


class Survivors(NamedTuple):
    """Addresses of each image's kept keys: keys[i], or keys[picks[i]] unless `picks` is 0."""

    span: int
    keys: int
    picks: int
    counts: int


def suppress(worker: Worker, job: Job, keys: int, tallies: int, span: int) -> Survivors:
    """`span` is at least any image's valid count."""
    ranked_keys, ranked_counts = _rank(worker, job, keys, tallies, span)
    if job.method == Method.NONE and job.max_per_class == NO_LIMIT:
        return Survivors(span, ranked_keys, 0, ranked_counts)

    batch = _Batch(worker, job, ranked_keys, ranked_counts, span)
    if job.method in SOFT_METHODS:
        return batch.suppress_softly(tallies)
    if job.method == Method.FUSE:
        fused = batch.fuse()
        return fused._replace(keys=_rank(worker, job, fused.keys, tallies, span)[0])
    # The grid knows nothing of class limits, nor of boxes that suppress without touching.
    if span >= worker.tuning.grid_candidates and job.max_per_class == NO_LIMIT and job.least_iou >= 0:
        batch.settle_strips(batch.settle_by_grid())
    else:
        batch.settle_strips(range(batch.strip_count))
    survivors = batch.list_kept()
    if job.method == Method.ENCLOSE:
        batch.enclose(survivors)
    return survivors


def _rank(worker: Worker, job: Job, keys: int, tallies: int, span: int) -> tuple[int, int]:
    image_count, tuning = job.image_count, worker.tuning
    runs = worker.scratch("runs", image_count * span * 8)
    ranked_counts = worker.scratch("ranked_counts", image_count * 4)
    blocks = image_count * ceil_div(span, tuning.chunk)
    worker.launch(
        "sort_chunks", blocks, tuning.wide_threads, job, keys, tallies, np.int32(span), runs, ranked_counts
    )
    spare, run_length = keys, tuning.chunk
    while run_length < span:
        arguments = (np.int32(image_count), tallies, np.int32(span), np.int32(run_length), runs, spare)
        worker.launch_per_item("merge_runs", image_count, span, *arguments)
        runs, spare, run_length = spare, runs, run_length * 2
    return runs, ranked_counts


class _Batch:
    """The decoded, ranked candidates of every image."""

    def __init__(self, worker: Worker, job: Job, ranked_keys: int, ranked_counts: int, span: int) -> None:
        self._worker, self._job, self._span = worker, job, span
        self._rotated = job.box_format == BoxFormat.CXCYWHR
        self._size = job.image_count * span
        self.strip_count = ceil_div(span, worker.tuning.strip)
        self._scene = Scene(
            keys=ranked_keys,
            shapes=worker.scratch("shapes", self._size * shape_bytes(self._rotated)),
            fates=worker.scratch("fates", self._size),
            class_counts=worker.scratch("class_counts", self._size * 4),
            ranked_counts=ranked_counts,
            span=span,
        )
        self._kept_counts = worker.scratch("kept_counts", job.image_count * 4)
        self._launch("decode_ranked", span, self._kept_counts)

    def _launch(self, name: str, threads_per_image: int, *arguments: Any) -> None:
        job = self._job
        self._worker.launch_per_item(
            name, job.image_count, threads_per_image, job, self._scene, *arguments, rotated=self._rotated
        )

    def _launch_one_block(self, name: str, *arguments: Any) -> None:
        job, threads = self._job, self._worker.tuning.wide_threads
        self._worker.launch(
            name, job.image_count, threads, job, self._scene, *arguments, rotated=self._rotated
        )

    def suppress_softly(self, tallies: int) -> Survivors:
        kept_keys = self._worker.scratch("kept_keys", self._size * 8)
        self._launch_one_block("suppress_softly", tallies, kept_keys, self._kept_counts)
        return Survivors(self._span, kept_keys, 0, self._kept_counts)

    def fuse(self) -> Survivors:
        """The fused boxes' keys are in no order, among keys that rank after them all."""
        worker, span = self._worker, self._span
        keys, cursor = worker.scratch("kept_keys", span * 8), worker.scratch("cursor", 4)
        clusters = worker.scratch("clusters", span * CLUSTER_BYTES)
        hulls = worker.scratch("kept", span * shape_bytes(False))
        worker.fill(cursor, 0, 4)
        blocks = (
            1 if self._job.class_agnostic else min(ceil_div(span, worker.tuning.threads), _MOST_FUSION_BLOCKS)
        )
        arguments = (self._job, self._scene, hulls, clusters, cursor, keys, self._kept_counts)
        worker.launch("fuse_ranked", blocks, worker.tuning.threads, *arguments)
        return Survivors(span, keys, 0, self._kept_counts)

    def enclose(self, kept: Survivors) -> None:
        self._launch("enclose_suppressed", self._span * _WARP, kept.picks, kept.counts)

    def settle_by_grid(self) -> list[int]:
        """Runs rounds while they pay, and returns the strips that still hold an open candidate."""
        worker, grid = self._worker, self._build_grid()
        open_per_strip = worker.scratch("open_per_strip", self.strip_count * 4)
        threads = self._span * worker.tuning.grid_lanes
        open_count = self._size
        while True:
            for _ in range(_ROUNDS_PER_CHECK):
                self._launch("settle_by_neighbours", threads, grid, 0)
            worker.fill(open_per_strip, 0, self.strip_count * 4)
            self._launch("settle_by_neighbours", threads, grid, open_per_strip)
            still_open = worker.download(open_per_strip, (self.strip_count,), np.int32)
            strips: list[int] = np.flatnonzero(still_open).tolist()
            was_open, open_count = open_count, int(still_open.sum())
            if 2 * len(strips) <= _ROUNDS_PER_CHECK or 2 * open_count > was_open:
                return strips

    def _build_grid(self) -> Grid:
        worker = self._worker
        bucket_count = max(1 << (self._size - 1).bit_length(), worker.tuning.threads)
        zeroed_bytes = GRID_SUMMARY_BYTES + bucket_count * 4
        summary = worker.scratch("grid", zeroed_bytes)
        grid = Grid(
            summary=summary,
            bucket_sizes=summary + GRID_SUMMARY_BYTES,
            bucket_starts=worker.scratch("bucket_starts", bucket_count * 4),
            places_in_bucket=worker.scratch("places_in_bucket", self._size * 4),
            members=worker.scratch("members", self._size * 4),
            bucket_count=bucket_count,
        )
        worker.fill(summary, 0, zeroed_bytes)
        self._launch("count_buckets", self._span, grid)
        worker.launch_per_item("allot_buckets", 1, bucket_count, grid, rotated=self._rotated)
        self._launch("fill_buckets", self._span, grid)
        return grid

    def settle_strips(self, strips: Iterable[int]) -> None:
        length = self._worker.tuning.strip
        kept = self._worker.scratch("kept", self._size * shape_bytes(self._rotated))
        for position, strip in enumerate(strips):
            arguments = (np.int32(strip * length), kept, self._kept_counts)
            if position:  # Before the first, the strips have kept nothing.
                self._launch("screen_strip", length * _WARP, *arguments)
            self._launch_one_block("settle_strip", *arguments)

    def list_kept(self) -> Survivors:
        worker, scene = self._worker, self._scene
        picks = worker.scratch("picks", self._size * 4)
        marks = compact.mark_bytes(worker, scene.fates, self._job.image_count, self._span, FATE_KEPT)
        compact.list_positions(worker, marks, picks, self._kept_counts)
        return Survivors(self._span, scene.keys, picks, self._kept_counts)
