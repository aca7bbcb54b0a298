"""`boxsieve.merge` in plain NumPy, for upright boxes that are already in one frame."""

import numpy as np

from tests.reference_overlap import F32, ranked, upright_overlap


@np.errstate(all="ignore")
def merge(boxes, scores, classes, *, method, overlap, threshold, class_agnostic, weights):
    """Returns the leaders' rows, their merged boxes and their scores, best first."""
    groups, shapes, labels = [], np.empty_like(boxes), np.empty_like(classes)
    for row in ranked(scores):
        count = len(groups)
        overlaps = upright_overlap(boxes[row], shapes[:count], overlap)
        matches = (overlaps > F32(threshold)) & (class_agnostic | (labels[:count] == classes[row]))
        if not matches.any():
            groups.append([row])
            shapes[count], labels[count] = boxes[row], classes[row]
            continue
        group = np.where(matches, overlaps if method == "fuse" else 1, -1).argmax()
        groups[group].append(row)
        pulls = np.maximum(scores[groups[group]], 0).astype(np.float64)
        if method == "fuse" and pulls.any():
            shapes[group] = sum(pulls[:, None] * boxes[groups[group]]) / sum(pulls)

    leaders = np.array([group[0] for group in groups], np.int32)
    merged, merged_scores = shapes[: len(groups)], scores[leaders]
    for position, group in enumerate(groups):
        if method == "enclose":
            merged[position] = [*boxes[group, :2].min(axis=0), *boxes[group, 2:].max(axis=0)]
        elif method == "fuse":
            mean = sum(scores[group].astype(np.float64)) / len(group)
            merged_scores[position] = mean * min(len(group), len(weights)) / np.float64(F32(sum(weights)))
    order = np.lexsort((leaders, -merged_scores))
    return leaders[order], merged[order], merged_scores[order]
