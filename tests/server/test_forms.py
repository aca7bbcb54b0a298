"""The server checks a request's form once, and looks it up by its bytes for later frames."""

import numpy as np

from boxsieve_server.rpc.parsing import detach
from boxsieve_server.rpc.v1.translator import _FRAME_PAYLOADS
from tests.frames import random_rows
from tests.server.messages import request, tensor


def form_of(rows, first=0, row_count=100, **fields):
    subset = {"rows": np.arange(first, first + rows.shape[1], dtype="<i4").tobytes(), "row_count": row_count}
    body = request(inputs=[tensor(rows)], row_subset=subset, **fields).SerializeToString()
    return detach(body, _FRAME_PAYLOADS)[1]["form"]


def test_frames_that_differ_only_in_their_values_have_one_form():
    rows = random_rows()
    assert form_of(rows) == form_of(rows + 1, first=1, id="a", max_queue_seconds=1, sent_at_seconds=2)
    assert form_of(rows) != form_of(rows[:, 1:])
    assert form_of(rows) != form_of(rows, row_count=101)
    assert form_of(rows) != form_of(rows, options={"max_detections": 1})
