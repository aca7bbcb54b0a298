"""Large requests, alone and at the same time."""

import asyncio
import threading

import numpy as np
import pytest
from grpc_health.v1.health_pb2 import HealthCheckRequest

from boxsieve import Head
from boxsieve_client import Client
from boxsieve_protos.rpc import REQUEST_BYTES_KEY
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_server.admission.copying import read_body
from tests.server.messages import refusal, request, tensor, with_rows
from tests.servers import running_server
from tests.soak import limits
from tests.soak.processes import MIB


async def _grpc_read(last_step):
    await asyncio.sleep(0.001)
    return last_step()


async def _read(size, last_step):
    return await read_body(_grpc_read(last_step), lambda: size)


def test_a_small_body_does_not_wait_for_a_copy_and_a_cancelled_read_still_takes_its_body():
    async def read_three():
        gate, taken = threading.Event(), asyncio.Event()
        loop = asyncio.get_running_loop()
        slow = asyncio.create_task(_read(MIB, lambda: gate.wait(20)))
        cancelled = asyncio.create_task(_read(MIB, lambda: loop.call_soon_threadsafe(taken.set)))
        await asyncio.sleep(0)
        await asyncio.sleep(0.01)
        assert await _read(None, lambda: "small") == "small"
        cancelled.cancel()
        await asyncio.wait([cancelled])
        assert not taken.is_set()
        gate.set()
        assert await slow
        await asyncio.wait_for(taken.wait(), 20)

    asyncio.run(read_three())


def test_a_copy_that_fails_or_has_no_memory_holds_up_no_other(monkeypatch):
    async def read_two():
        with pytest.raises(ZeroDivisionError):
            await _read(MIB, lambda: 1 / 0)
        monkeypatch.setattr(np, "ones", lambda *_: bytes(2**62))
        return await _read(MIB, lambda: "body")

    assert asyncio.run(read_two()) == "body"


def test_a_stock_client_may_send_several_large_bodies_at_once(stub):
    message = with_rows(2_000_000, options={"score_threshold": 2})
    calls = [stub.Postprocess.future(message) for _ in range(4)]
    assert [call.code().name for call in calls] == ["OK"] * 4


@pytest.fixture(scope="module")
def cramped():
    with running_server("--max-in-flight-bytes", "32MiB") as server:
        yield server


def test_requests_that_grow_when_parsed_wait_for_room(cramped):
    callers = limits.many_photos(scale=16)._replace(count=12)
    assert limits.run(cramped, callers)[0] == {"OK": 12}


def test_no_request_may_take_more_than_a_stated_memory(cramped, connect):
    stub, _ = connect(cramped)
    assert cramped.wait_for_log("a request may have only 8388608 bytes")
    assert stub.GetServerInfo(pb.GetServerInfoRequest()).max_message_bytes == 8 * MIB
    assert refusal(stub.Postprocess, with_rows(400_000)).startswith("RESOURCE_EXHAUSTED")
    stated = [(REQUEST_BYTES_KEY, str(9 * MIB))]
    assert "--max-in-flight-bytes" in refusal(stub.Postprocess, request(), metadata=stated)
    padded = request(options={"max_detections": 10**6})
    assert "raise --max-in-flight-bytes" in refusal(stub.Postprocess, padded)


def test_a_stream_names_the_flag_that_lowered_the_limit(cramped):
    with Client(cramped.address, transport="inline") as client:
        (error,) = client.stream([np.zeros((4, 84, 8400), "f4")], "yolov8", on_error="yield")
    assert "--max-in-flight-bytes" in str(error)


def test_a_request_is_not_refused_for_a_workspace_that_it_does_not_need(cramped):
    empty = np.zeros((1, 84, 60_000), "u1")
    with Client(cramped.address, transport="inline") as client:
        found = client.postprocess(empty, Head("yolov8", scale=1.0), multi_label=True, method="none")
    assert found.counts == [0]


def test_idle_watches_cannot_fill_the_memory_or_keep_out_other_calls(cramped, connect):
    stub, health = connect(cramped)
    watches = [health.Watch(HealthCheckRequest()) for _ in range(64)]
    assert all(next(watch).status for watch in watches)
    assert "--max-in-flight-bytes" in refusal(next, health.Watch(HealthCheckRequest()))
    assert health.Check(HealthCheckRequest()).status
    assert stub.Postprocess(request()).detections.counts


def test_a_later_frame_takes_no_memory_that_an_earlier_one_waits_for(cramped, connect):
    padded = request(inputs=[tensor(np.zeros((1, 1, 6), "f4"))], options={"max_detections": 150_000})
    slow = pb.PostprocessRequest.FromString(limits.many_photos(scale=16).bodies[0])
    slow.options.max_detections = 20
    slow.MergeFromString(b"\xfa\x7f\x80\x80\x08" + bytes(2**17))  # An unknown field, which is parsed too.
    answers = connect(cramped)[0].PostprocessStream(iter([padded] * 6 + [slow]), timeout=10)
    assert [answer.error.message for answer in answers] == [""] * 7
