"""Where each run of an input's channels lies, and how many channels a head explains."""

from typing import NamedTuple

from boxsieve.basics.checks import INT32_MAX
from boxsieve.basics.errors import InvalidInput
from boxsieve.heads.fields import HeadFields, count_extras, is_rotated
from boxsieve.heads.layout import Input
from boxsieve.heads.table import LAYOUTS, has_background


class Run(NamedTuple):
    start: int
    width: int


def _exactly(width: int) -> range:
    return range(width, width + 1)


def _widths(head: HeadFields, run: str) -> range:
    """Those that the head allows. An input has at most one run that allows several."""
    count = head.keypoint_count
    match run:
        case "scores" if head.class_count and LAYOUTS[head.layout].background_last:
            # Sigmoids need no background, so they may or may not have its column.
            return range(head.class_count + has_background(head), head.class_count + 2)
        case "scores" if head.class_count:
            return _exactly(head.class_count)
        case "scores":
            return range(1 + has_background(head), INT32_MAX)
        case "keypoints":
            return (
                range(2 * count, head.keypoint_dims * count + 1, count) if count else range(2, INT32_MAX, 2)
            )
    fixed = {"box": 4 * (head.bin_count or 1), "angle": is_rotated(head), "extras": count_extras(head)}
    return _exactly((fixed | {"anchor": 4, "centre": 2, "size": 2}).get(run, 1))


def least_width(head: HeadFields, spec: Input) -> int:
    if "columns" in spec.runs:
        return max(start + width for start, width in _by_index(head, spec).values())
    return sum(_widths(head, run)[0] for run in spec.runs)


def locate(head: HeadFields, spec: Input, channel_count: int) -> dict[str, Run] | None:
    """The runs that are not empty, or None unless they explain every channel."""
    spare = channel_count - least_width(head, spec)
    if "columns" in spec.runs:
        return None if spare else _by_index(head, spec)
    order = list(spec.runs)
    if head.extras_first:
        order.insert(order.index("scores"), order.pop(order.index("extras")))
    runs, start = {}, 0
    for run in order:
        widths = _widths(head, run)
        width = widths[0] + spare if widths[0] + spare in widths else widths[0]
        if width:
            runs[run] = Run(start, width)
        start += width
    return runs if start == channel_count else None


def _by_index(head: HeadFields, spec: Input) -> dict[str, Run]:
    """Extras follow the columns that the head numbers, or stand before an angle that comes last."""
    runs = {"box": Run(head.coord_start, 4), "score": Run(head.score_index, 1)}
    if head.id_index >= 0:
        runs["id"] = Run(head.id_index, 1)
    end, extra_count = max(start + width for start, width in runs.values()), count_extras(head)
    if is_rotated(head):
        usual = end + extra_count if "angle" in spec.runs else head.coord_start + 4
        angle = usual if head.angle_index is None else head.angle_index
        runs["angle"] = Run(angle, 1)
        end = end if angle == end + extra_count else max(end, angle + 1)
    columns = [start + step for start, width in runs.values() for step in range(width)]
    if len(set(columns)) < len(columns):
        raise InvalidInput(
            f"the box, score and class of a row name a column twice: {columns}",
            cure="set $coord_start, $score_index and $id_index" + ", or $angle_index" * is_rotated(head),
        )
    return runs | ({"extras": Run(end, extra_count)} if extra_count else {})
