"""Launches the ranking and suppression of images too large for one block, and the rarer methods."""

from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np

from boxsieve.planning.job import NO_LIMIT, SOFT_METHODS, BoxFormat, Job, Method
from boxsieve.running.cuda import compact, pacing
from boxsieve.running.cuda.structs import (
    CLUSTER_BYTES,
    FATE_KEPT,
    FATE_OPEN,
    FUSION_BYTES,
    GRID_SUMMARY_BYTES,
    WARP,
    Grid,
    RankList,
    Scene,
    shape_bytes,
)
from boxsieve.running.cuda.survivors import Survivors
from boxsieve.running.cuda.worker import Worker, ceil_div

_RUNS_PER_LANE = 8  # As in rank.cu.
_MOST_FUSION_BLOCKS = 128  # As in merge.cu. Classes are dealt out among them.
_MOST_VISITS = 4096  # To the grid's cells and members, before a box is left to the strips.
_VISIT_PAIRS = _SOFT_PAIRS = 4  # What a visit, or a test that rewrites a key, costs in plain tests.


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
    suits_grid = job.max_per_class == NO_LIMIT and job.least_iou >= 0
    if suits_grid and worker.may_wait and span > worker.tuning.frame_candidates:
        survivors = batch.settle_by_grid()
    else:
        batch.decode()
        survivors = batch.settle_by_strips(RankList(), span)
    if job.method == Method.ENCLOSE:
        batch.enclose(survivors)
    if job.method == Method.BLEND:
        return survivors._replace(after_gather=partial(batch.blend, survivors))
    return survivors


def _rank(worker: Worker, job: Job, keys: int, tallies: int, span: int) -> tuple[int, int]:
    image_count, tuning = job.image_count, worker.tuning
    runs = worker.scratch("runs", image_count * span * 8)
    ranked_counts = worker.scratch("ranked_counts", image_count * 4)
    run_length = 2 * tuning.wide_threads  # As in rank.cu.
    blocks = image_count * ceil_div(span, run_length)
    worker.launch(
        "sort_runs", blocks, tuning.wide_threads, job, keys, tallies, np.int32(span), runs, ranked_counts
    )
    spare = keys
    while run_length < span:
        arguments = (np.int32(image_count), tallies, np.int32(span), run_length, runs, spare)
        worker.launch_per_item("merge_runs", image_count, span * tuning.merge_lanes, *arguments)
        runs, spare, run_length = spare, runs, run_length * _RUNS_PER_LANE * tuning.merge_lanes
    return runs, ranked_counts


class _Batch:
    """The decoded, ranked candidates of every image."""

    def __init__(self, worker: Worker, job: Job, ranked_keys: int, ranked_counts: int, span: int) -> None:
        self._worker, self._job, self._span = worker, job, span
        self._rotated = job.box_format == BoxFormat.CXCYWHR
        self._size = job.image_count * span
        self._scene = Scene(
            keys=ranked_keys,
            shapes=worker.scratch("shapes", self._size * shape_bytes(self._rotated)),
            fates=worker.scratch("fates", self._size),
            class_counts=worker.scratch("class_counts", self._size * 4),
            ranked_counts=ranked_counts,
            span=span,
        )
        self._kept_counts = worker.scratch("kept_counts", job.image_count * 4)

    def decode(self) -> None:
        self._launch("decode_ranked", self._span, self._kept_counts)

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

    def _download(self, address: int, *per_image: int) -> Any:
        return self._worker.download(address, (self._job.image_count, *per_image), np.int32)

    def suppress_softly(self, tallies: int) -> Survivors:
        self.decode()
        worker, job = self._worker, self._job
        kept_keys = worker.scratch("kept_keys", self._size * 8)
        end = min(self._span, job.max_detections) + 1  # The last pick only finds that it is the last.
        seconds = pacing.block_seconds(job, _SOFT_PAIRS * self._span + pacing.STEP_PAIRS)
        step = pacing.items_per_launch(seconds) if worker.may_wait else end
        for first in range(0, end, step):
            if first and self._download(self._kept_counts).max() < first:
                break
            picks = np.int32(first), np.int32(min(first + step, end))
            self._launch_one_block("suppress_softly", tallies, *picks, kept_keys, self._kept_counts)
        return Survivors(self._span, kept_keys, 0, self._kept_counts)

    def fuse(self) -> Survivors:
        """The fused boxes' keys are in no order, among keys that rank after them all."""
        self.decode()
        worker, span, threads = self._worker, self._span, self._worker.tuning.threads
        keys, fusion = worker.scratch("kept_keys", span * 8), worker.scratch("fusion", FUSION_BYTES)
        clusters = worker.scratch("clusters", span * CLUSTER_BYTES)
        hulls = worker.scratch("kept", span * shape_bytes(False))
        worker.fill(fusion, 0, FUSION_BYTES)
        blocks = 1 if self._job.class_agnostic else min(ceil_div(span, threads), _MOST_FUSION_BLOCKS)
        most_pairs = int(pacing.MOST_QUEUED_SECONDS * pacing.BLOCK_PAIRS_PER_SECOND)
        arguments = (most_pairs, np.int32(pacing.STEP_PAIRS), hulls, clusters, keys, self._kept_counts)
        may_stop_early = span * (pacing.STEP_PAIRS + span) >= most_pairs
        resumes = False
        while not resumes or (may_stop_early and self._download(fusion).item() < blocks):
            worker.launch(
                "fuse_ranked", blocks, threads, self._job, self._scene, fusion, np.int32(resumes), *arguments
            )
            resumes = True
        return Survivors(span, keys, 0, self._kept_counts)

    def _slices(self, total: int, pairs_each: int, multiple: int = 1) -> Iterator[tuple[np.int32, int]]:
        """Splits items that each take so many tests into short launches: each one's first item and count."""
        seconds = pacing.gpu_seconds(self._job, pairs_each)
        step = pacing.items_per_launch(seconds, multiple)
        for first in range(0, total, step):
            count = min(step, total - first)
            self._worker.pace(count * seconds)
            yield np.int32(first), count

    def enclose(self, kept: Survivors) -> None:
        for first, count in self._slices(self._span, self._span, self._worker.tuning.threads // WARP):
            self._launch("enclose_suppressed", count * WARP, first, kept.picks, kept.counts)

    def blend(self, kept: Survivors) -> None:
        job, width = self._job, min(self._job.results.width, self._span)
        if not width:
            return
        lists = kept.picks, kept.counts, self._worker.scratch("leaders", self._size * 4)
        for first, count in self._slices(self._span, width, self._worker.tuning.threads // WARP):
            self._launch("find_leaders", count * WARP, first, *lists)
        number_count = 4 + job.keypoint_count * job.keypoint_dims  # As in blend.h.
        for first, count in self._slices(width, number_count * self._span):
            self._launch("blend_members", count * number_count * WARP, first, np.int32(first + count), *lists)

    def settle_by_grid(self) -> Survivors:
        worker, job, span, tuning = self._worker, self._job, self._span, self._worker.tuning
        strip_count = ceil_div(span, tuning.strip)
        grid, outcomes = self._build_grid(job.image_count * (2 + strip_count) * 4)
        kept_per_strip = outcomes + job.image_count * 2 * 4
        for first, count in self._slices(span, _MOST_VISITS * _VISIT_PAIRS, tuning.strip):
            arguments = (grid, first, np.int32(_MOST_VISITS), outcomes, kept_per_strip)
            self._launch("settle_by_neighbours", count * tuning.grid_lanes, *arguments)
        open_counts, kept_counts = self._download(outcomes, 2).T
        if open_counts.any():
            return self.settle_by_strips(*self._screen_open())

        picks = worker.scratch("picks", self._size * 4)
        listing = (np.int32(job.image_count), self._scene, kept_per_strip, picks, self._kept_counts)
        worker.launch(
            "list_settled", job.image_count * strip_count, tuning.threads, *listing, rotated=self._rotated
        )
        return Survivors(span, self._scene.keys, picks, self._kept_counts, kept_counts)

    def _build_grid(self, counter_bytes: int) -> tuple[Grid, int]:
        """Also returns the address of `counter_bytes` zeros, which cost no fill of their own."""
        worker = self._worker
        bucket_count = max(1 << (self._size - 1).bit_length(), worker.tuning.threads)
        zeroed_bytes = GRID_SUMMARY_BYTES + bucket_count * 4 + counter_bytes
        summary = worker.scratch("grid", zeroed_bytes)
        grid = Grid(
            summary=summary,
            bucket_sizes=summary + GRID_SUMMARY_BYTES,
            bucket_starts=worker.scratch("bucket_starts", bucket_count * 4),
            homes=worker.scratch("homes", self._size * 8),
            members=worker.scratch("members", self._size * 4),
            bucket_count=bucket_count,
        )
        worker.fill(summary, 0, zeroed_bytes)
        self._launch("count_buckets", self._span, grid)
        worker.launch_per_item("allot_buckets", 1, bucket_count, grid, rotated=self._rotated)
        self._launch("fill_buckets", self._span, grid)
        return grid, summary + zeroed_bytes - counter_bytes

    def _screen_open(self) -> tuple[RankList, int]:
        """Returns the ranks that the grid left open, and the most of any image."""
        worker, threads = self._worker, self._worker.tuning.threads
        kept = self._list(FATE_KEPT, "picks", self._kept_counts)
        opened = self._list(FATE_OPEN, "open_ranks", worker.scratch("open_counts", self._job.image_count * 4))
        kept_count, open_count = (int(self._download(each.counts).max()) for each in (kept, opened))
        if kept_blocks := ceil_div(kept_count, threads):
            for first, count in self._slices(open_count, kept_blocks * threads, threads):
                rounded = ceil_div(count, threads) * threads
                self._launch("screen_open", rounded * kept_blocks, opened, first, kept, np.int32(kept_blocks))
        return opened, open_count

    def settle_by_strips(self, opened: RankList, open_count: int) -> Survivors:
        worker, job, length = self._worker, self._job, self._worker.tuning.strip
        kept = worker.scratch("kept", self._size * shape_bytes(self._rotated))
        for first in range(0, open_count, length):
            kept_bound = min(first, job.max_detections)
            worker.pace(
                pacing.gpu_seconds(job, length * kept_bound) + pacing.block_seconds(job, length**2 // 2)
            )
            arguments = (opened, np.int32(first), kept, self._kept_counts)
            if first:  # Before the first, the strips have kept nothing.
                self._launch("screen_strip", length * WARP, *arguments)
            self._launch_one_block("settle_strip", *arguments)
        picks = self._list(FATE_KEPT, "picks", self._kept_counts).ranks
        return Survivors(self._span, self._scene.keys, picks, self._kept_counts)

    def _list(self, fate: int, name: str, counts: int) -> RankList:
        worker = self._worker
        ranks = worker.scratch(name, self._size * 4)
        marks = compact.mark_bytes(worker, self._scene.fates, self._job.image_count, self._span, fate)
        compact.list_positions(worker, marks, ranks, counts)
        return RankList(ranks, counts)
