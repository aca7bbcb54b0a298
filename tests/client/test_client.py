import asyncio
import inspect
import pickle
import socket

import grpc
import ml_dtypes
import numpy as np
import pytest

import boxsieve
from boxsieve import Head, InvalidInput, Options
from boxsieve_client import AsyncClient, Client, ServiceError
from boxsieve_client.async_client import results
from boxsieve_client.calls.query import make_query
from tests.compare import FIELDS, assert_identical, assert_same_outputs
from tests.frames import random_rows, random_yolov8
from tests.processes import packages_after
from tests.servers import running_server

ROWS = random_rows(2)
TABLE = Options(score_threshold=0.6, iou_threshold=0.3, max_detections=5, classes=[0, 1], method="none")


@pytest.mark.parametrize(
    "rows",
    [
        *(ROWS.astype(dtype) for dtype in ("<f2", "<f8", ">f4", ml_dtypes.bfloat16)),
        np.asfortranarray(ROWS),
        ROWS[::-1, ::2],
    ],
)
def test_any_storage_gives_the_librarys_answer(client, rows):
    found = client.postprocess(rows, "rows")
    assert_identical(found, boxsieve.postprocess(rows, "rows"))
    assert all(getattr(found, name).flags.writeable for name in FIELDS)


@pytest.mark.parametrize(
    ("inputs", "head", "keywords"),
    [
        (ROWS, "yolo8", {}),
        (ROWS, "rows", {"iou_treshold": 0.5}),
        (ROWS, "rows", {"iou_threshold": 45}),
        (ROWS[0], "yolov8", {}),
        (ROWS.astype("i4"), "rows", {}),
        ("frame.npy", "rows", {}),
        ({"boxes": ROWS}, "boxes_scores", {}),
        (ROWS, "rows", {"image_sizes": [(4, 4)] * 2}),
        (ROWS, Head("rows", input_size=(8, 8)), {"image_sizes": [(4, 4)] * 3}),
        (ROWS, Head("rows", input_size=(8, 8)), {"image_sizes": [(4, 0)] * 2}),
    ],
)
def test_bad_input_is_refused_in_the_librarys_words(client, inputs, head, keywords):
    with pytest.raises(InvalidInput) as local:
        boxsieve.postprocess(inputs, head, **keywords)
    with pytest.raises(InvalidInput) as remote:
        client.postprocess(inputs, head, **keywords)
    assert str(remote.value) == str(local.value)


def test_an_empty_list_of_sizes_is_not_taken_for_none(client):
    with pytest.raises(InvalidInput, match="image_sizes"):
        client.postprocess(ROWS, Head("rows", input_size=(8, 8)), image_sizes=[])


@pytest.mark.parametrize("transport", ["auto", "prefilter"])
@pytest.mark.parametrize(
    "overrides", [{}, {"score_threshold": 0.25}, {"max_detections": None, "classes": None, "method": None}]
)
def test_keywords_override_a_models_options_one_by_one(address, transport, overrides):
    with Client(address, transport=transport) as client:
        found = client.postprocess(ROWS, model="table", **overrides)
    assert_identical(found, boxsieve.postprocess(ROWS, "rows", TABLE, **overrides))


def test_an_options_object_replaces_all_of_a_models(client):
    assert_identical(
        client.postprocess(ROWS, options=Options(), model="table"), boxsieve.postprocess(ROWS, "rows")
    )


@pytest.mark.parametrize("transport", ["auto", "prefilter"])
def test_a_request_needs_a_head_or_a_known_model(address, transport):
    with Client(address, transport=transport) as client:
        for keywords, message in [
            ({}, "pass a head"),
            ({"head": "rows", "model": "table"}, "not both"),
            ({"model": "tabel"}, "no model 'tabel'; its models are .*table"),
        ]:
            with pytest.raises(InvalidInput, match=message):
                client.postprocess(ROWS, **keywords)


@pytest.mark.parametrize(
    "keywords",
    [{"address": "http://localhost:1"}, {"transport": "udp"}, {"timeout": 0}, {"frames_in_flight": 0}],
)
def test_bad_settings_are_refused(keywords):
    with pytest.raises(InvalidInput, match=next(iter(keywords))):
        Client(**keywords)


@pytest.mark.parametrize("transport", ["auto", "shared_memory"])
def test_an_absent_server_is_a_service_error(transport):
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        with Client(f"127.0.0.1:{unused.getsockname()[1]}", transport=transport) as client:
            for call in (client.postprocess, lambda frame, head: list(client.stream([frame], head))):
                with pytest.raises(ServiceError) as caught:
                    call(random_yolov8().astype("f2"), "yolov8")
                assert pickle.loads(pickle.dumps(caught.value)).code() == grpc.StatusCode.UNAVAILABLE


@pytest.mark.parametrize("name", boxsieve.ops.__all__)
def test_an_operator_has_the_librarys_signature(client, name):
    local = dict(inspect.signature(getattr(boxsieve.ops, name)).parameters)
    del local["device"]
    assert inspect.signature(getattr(client.ops, name)).parameters == local


def test_operators_take_what_the_library_takes(client):
    boxes, scores = ROWS[0, :, :4], ROWS[0, :, 4]
    for name, arguments in [
        ("nms", (boxes, scores, np.float32(0.3))),
        ("nms", (boxes, scores, np.array(0.3))),
        ("nms", ([[0, 0, 9, 9], [1, 1, 9, 9]], [1, 2], 0.5)),
        ("onnx_nms", (boxes[None], scores[None, None], np.array([5]), np.array([0.5], "f4"))),
        ("sparse_reshape", (np.array([[1, 2]], "i4"), [2, 3], (-1,))),
    ]:
        assert_same_outputs(getattr(client.ops, name)(*arguments), getattr(boxsieve.ops, name)(*arguments))


def test_an_unknown_operator_or_argument_lists_the_valid_ones(client):
    with pytest.raises(InvalidInput, match=r"one of .*batched_nms.*got 'nsm'"):
        client.ops.nsm(ROWS)
    with pytest.raises(InvalidInput, match="one of boxes, scores, iou_threshold, got 'iou'"):
        client.ops.nms(ROWS, ROWS, iou=0.5)
    assert not hasattr(client.ops, "nsm")


def test_an_enormous_result_is_refused(client):
    rows = ROWS[:1].repeat(64, axis=0)
    with pytest.raises(InvalidInput, match="--max-result-bytes"):
        client.ops.combined_nms(rows[:, :, None, :4], rows[..., 4:5], 1, 2**20)
    with pytest.raises(InvalidInput, match="--max-result-bytes"):
        client.postprocess(rows, "rows", max_detections=2**20)


def test_the_async_client_has_the_same_methods():
    for name in ("__init__", "postprocess", "stream", "server_info", "close"):
        blocking, asynchronous = (inspect.signature(getattr(kind, name)) for kind in (Client, AsyncClient))
        assert [(p.name, p.default) for p in blocking.parameters.values()] == [
            (p.name, p.default) for p in asynchronous.parameters.values()
        ]


@pytest.mark.parametrize("transport", ["inline", "prefilter", "shared_memory"])
def test_concurrent_async_calls_get_their_own_answers(address, transport):
    frames = [random_rows(seed=seed) for seed in range(12)]

    async def scenario():
        async with AsyncClient(address, transport=transport) as client:
            assert "table" in (await client.server_info()).models
            assert_same_outputs(await client.ops.argwhere(ROWS), boxsieve.ops.argwhere(ROWS))
            with pytest.raises(InvalidInput, match="shape"):
                await client.postprocess(ROWS, "yolov8")
            return await asyncio.gather(*(client.postprocess(rows, model="table") for rows in frames))

    for found, rows in zip(asyncio.run(scenario()), frames, strict=True):
        assert_identical(found, boxsieve.postprocess(rows, "rows", TABLE))


def test_an_answer_carries_its_status_and_the_servers_times(address):
    async def scenario():
        async with AsyncClient(address) as client:
            stream = client._stream([ROWS, ROWS[0, 0]], "rows", None, None, {})
            answers = [answer async for answer in results(stream, lambda answer: answer)]
            queries = make_query("rows", None, None, {}), make_query(None, "absent", None, {})
            return answers + [await client._ask(query, ROWS, None) for query in queries]

    answers = asyncio.run(scenario())
    assert [answer.status.name for answer in answers] == ["OK", "INVALID_ARGUMENT", "OK", "NOT_FOUND"]
    assert all(min(answer.queue_seconds, answer.compute_seconds) > 0 for answer in answers[::2])


@pytest.mark.parametrize("was_used", [False, True])
def test_a_closed_client_says_so(address, was_used):
    found = boxsieve.postprocess(ROWS, "rows")
    calls = [
        lambda client: client.postprocess(ROWS, "rows"),
        lambda client: client.server_info(),
        lambda client: client.merge([found]),
        lambda client: client.ops.argwhere(ROWS),
        lambda client: client.stream([ROWS], "rows"),
    ]

    async def check(client):
        async def done(outcome):
            return await outcome if inspect.isawaitable(outcome) else outcome

        if was_used:
            await done(calls[0](client))
        for _ in range(2):
            await done(client.close())
        for call in calls:
            with pytest.raises(ServiceError, match="the client was closed"):
                await done(call(client))

    for kind in (Client, AsyncClient):
        asyncio.run(check(kind(address, transport="shared_memory")))


def test_a_default_client_makes_a_default_server_log_no_warning():
    crowded = random_rows(1, 20_000)
    with running_server() as server, Client(server.address) as client:
        client.postprocess(crowded, "rows")
        list(client.stream([crowded], "rows"))
        client.ops.argwhere(crowded)
    assert "WARNING" not in server.log


def test_a_camera_needs_only_grpcio_and_protobuf_beside_the_library(address):
    code = f"""
import numpy, boxsieve_client
frame = numpy.zeros((1, 84, 8400), "f4")
for transport in ("auto", "prefilter", "shared_memory"):
    with boxsieve_client.Client({address!r}, transport=transport) as client:
        client.postprocess(frame, "yolov8"), list(client.stream([frame], "yolov8"))
        client.ops.argwhere(frame)
"""
    # grpc imports what it finds of its own extensions.
    needed = {name for name in packages_after(code) if not name.startswith("grpc")}
    assert needed <= {
        "boxsieve",
        "boxsieve_client",
        "boxsieve_protos",
        "numpy",
        "google",
        "typing_extensions",
    }
