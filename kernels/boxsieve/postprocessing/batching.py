"""Runs several requests with one plan as a single batch, so that they share a GPU's launches."""

from collections.abc import Sequence

import numpy as np

from boxsieve.basics.arrays import on_host
from boxsieve.basics.contradictions import check_counts
from boxsieve.postprocessing.request import Request
from boxsieve.results.detections import Detections
from boxsieve.running.stages import Backend, Stages


def can_join(request: Request, backend: Backend) -> bool:
    """Only arrays that run along the image axis can be joined, and M must not depend on the others."""
    return (
        backend.name != "cpu"
        and request.plan.limit is not None
        and request.call.full_row_count is None
        and request.plan.prototypes is None
        and "anchors" not in request.inputs
        and all(array.ndim > 2 for array in request.inputs.values())
        and all(map(on_host, request.inputs.values()))
    )


def run_joined(requests: Sequence[Request], stages: Stages) -> list[Detections]:
    first = requests[0]
    inputs = {name: stages.place_joined([each.inputs[name] for each in requests]) for name in first.inputs}
    tables = {
        name: np.concatenate([each.call.tables[name] for each in requests]) for name in first.call.tables
    }
    whole = first.call._replace(tables=tables, plan=first.call.plan_for(inputs))
    joined = stages.deliver_results(whole.launch(stages, inputs)).arrays()
    check_counts(joined["counts"].tolist())
    size = first.plan.image_count
    return [
        Detections(
            **{name: array[part * size : (part + 1) * size] for name, array in joined.items()},
            **request.call.attributes,
        )
        for part, request in enumerate(requests)
    ]
