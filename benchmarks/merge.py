"""`boxsieve.merge` beside SAHI and ensemble-boxes."""

from collections.abc import Callable, Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from ensemble_boxes import weighted_boxes_fusion
from sahi.postprocess.backends import set_postprocess_backend
from sahi.postprocess.combine import batched_greedy_nmm, batched_nms
from scipy.spatial import KDTree

import boxsieve
from benchmarks.checks import as_tables, same_items, same_tables
from benchmarks.harness import OURS, Contender, race
from benchmarks.targets import Case, Row, compare, faster
from benchmarks.tiles import CLASS_COUNT, STEP_PIXELS, TILE_PIXELS, Tiles, tiled_scene

TITLE = "Merging tiles on the CPU, one thread each"
_COLUMNS, _ROWS = 40, 25
_THRESHOLD = 0.5
_MOST_ROUNDS = 5
_SAHI_BACKENDS = ("numpy", "numba", "torchvision")
_SAHI_EXCUSE = "it merges at an overlap equal to the threshold, and rounds in its own way"
_FUSED_PIXELS, _FUSED_SCORE = 0.01, 1e-5


def method() -> str:
    return (
        f"{_scene().found.counts.sum():,} generated boxes of {CLASS_COUNT} classes from {_COLUMNS} x {_ROWS} "
        f"tiles of {TILE_PIXELS} px, {STEP_PIXELS} px apart, at threshold {_THRESHOLD}. boxsieve starts from "
        "each tile's `Detections` and offset; the peers get boxes that are already shifted. SAHI is timed "
        "in its array functions, which return only groups: building its prediction objects and enclosing "
        f"boxes would add to its time. Fused boxes must agree within {_FUSED_PIXELS} px, since "
        "ensemble-boxes works in fractions."
    )


def cases() -> Iterator[Case]:
    yield Case("merge-greedy", partial(_against_sahi, "greedy", "iou", batched_nms, _kept_rows))
    yield Case("merge-enclose", partial(_against_sahi, "enclose", "ios", batched_greedy_nmm, _enclosing_rows))
    yield Case("merge-fuse", _against_ensemble_boxes)


@cache
def _scene() -> Tiles:
    return tiled_scene(_COLUMNS, _ROWS)


def _ours(method: str, overlap: str) -> Callable[[], boxsieve.Detections]:
    found, offsets = _scene()
    return partial(
        boxsieve.merge, [found], offsets=offsets, method=method, overlap=overlap, threshold=_THRESHOLD
    )


def _kept_rows(table: np.ndarray, kept: list[int]) -> np.ndarray:
    return table[kept]


def _enclosing_rows(table: np.ndarray, groups: dict[int, list[int]]) -> np.ndarray:
    grown = table[list(groups)]
    for row, (leader, members) in zip(grown, groups.items(), strict=True):
        boxes = table[[leader, *members]]
        row[:2], row[2:4] = boxes[:, :2].min(0), boxes[:, 2:4].max(0)
    return grown


def _against_sahi(
    method: str, overlap: str, function: Callable[..., Any], as_rows: Callable[..., np.ndarray], rounds: int
) -> list[Row]:
    ours, table = _ours(method, overlap), _scene().table().reshape(-1, 6)
    expected = as_tables(ours())

    def sahi(backend: str) -> Any:
        set_postprocess_backend(backend)
        return function(table, overlap.upper(), _THRESHOLD)

    def check(answer: Any) -> str:
        return same_tables(expected, [as_rows(table, answer)], _SAHI_EXCUSE)

    peers = [Contender(f"SAHI ({backend})", partial(sahi, backend), check) for backend in _SAHI_BACKENDS]
    timings = race([Contender(OURS, ours, None), *peers], min(rounds, _MOST_ROUNDS))
    return [compare(f"merge: {method}, by {overlap}", timings, [peer.name for peer in peers], faster(10))]


def _against_ensemble_boxes(rounds: int) -> list[Row]:
    ours, table = _ours("fuse", "iou"), _scene().table().astype(np.float64)
    extent = 2 ** np.ceil(np.log2(table[..., :4].max()))  # Dividing by a power of two is exact.
    per_tile = map(list, (table[..., :4] / extent, table[..., 4], table[..., 5]))
    fuse = partial(weighted_boxes_fusion, *per_tile, iou_thr=_THRESHOLD)

    def in_tolerances(rows: np.ndarray) -> np.ndarray:
        return rows / [*[_FUSED_PIXELS] * 4, _FUSED_SCORE / len(table), 0.5]

    def check(answer: tuple[np.ndarray, ...]) -> str:
        boxes, scores, classes = answer
        expected = KDTree(in_tolerances(as_tables(ours())[0]))
        rows = in_tolerances(np.column_stack([boxes * extent, scores, classes]))
        _, partners = expected.query(rows, p=np.inf, distance_upper_bound=1)
        return same_items(range(expected.n), partners.tolist(), "it rounds IoU in its own way")

    contenders = [Contender(OURS, ours, None), Contender("ensemble-boxes", fuse, check, may_run_once=True)]
    return [compare("merge: fuse, by iou", race(contenders, rounds), "ensemble-boxes", faster(10))]
