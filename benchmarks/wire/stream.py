"""Small frames on a stream, where the cost of a message is all there is."""

import threading
from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack
from functools import partial
from itertools import repeat

import grpc
import numpy as np

import boxsieve
from benchmarks.checks import as_tables, same_tables
from benchmarks.frames import DEPLOYMENT, busiest_frame
from benchmarks.harness import Call, Contender, race, wall_clock
from benchmarks.targets import FOR_THE_RECORD, Row, compare, faster
from boxsieve_client import Client
from boxsieve_client.connection.channel import CHANNEL_OPTIONS, Methods, size_metadata
from boxsieve_client.transports.requests import POSTPROCESS
from boxsieve_protos.heads import encode_head
from boxsieve_protos.tensors import serialize_with
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_server.allocator import keep_freed_memory
from tests.servers import Server, running_server

IN_FLIGHT, ROW_COUNT = 8, 72
_FRAME_COUNT = 500
_EMPTY, _EMPTY_AND_BARE = "empty handler", "empty handler, bare client"


def empty_server(reply: bytes) -> AbstractContextManager[Server]:
    return running_server(program=("-m", "benchmarks.wire.empty_server", reply.hex()))


def _small_frame() -> np.ndarray:
    _, frame = busiest_frame()
    return np.ascontiguousarray(frame[..., np.sort(frame[0, 4:].max(0).argsort()[-ROW_COUNT:])])


def _request_bytes(frame: np.ndarray) -> bytes:
    header = pb.PostprocessRequest(head=encode_head(boxsieve.Head("yolov8"))).SerializeToString()
    return serialize_with(header, pb.PostprocessRequest.INPUTS_FIELD_NUMBER, [("output", frame)])


def _bare_stream(methods: Methods, body: bytes) -> list[bytes]:
    window = threading.Semaphore(IN_FLIGHT)

    def bodies() -> Iterator[bytes]:
        for _ in range(_FRAME_COUNT):
            window.acquire()
            yield body

    replies = []
    for reply in methods.stream(bodies(), metadata=size_metadata(body)):
        window.release()
        replies.append(reply)
    return replies


def _client_stream(client: Client, frame: np.ndarray) -> list[boxsieve.Detections]:
    return list(client.stream(repeat(frame, _FRAME_COUNT), "yolov8", DEPLOYMENT))


def _per_frame(call: Call) -> float:
    return wall_clock(call) / _FRAME_COUNT


def run(rounds: int) -> list[Row]:
    keep_freed_memory()
    frame = _small_frame()
    body = _request_bytes(frame)
    expected = as_tables(boxsieve.postprocess(frame, "yolov8", DEPLOYMENT)) * _FRAME_COUNT

    def check(answers: list[boxsieve.Detections]) -> str:
        return same_tables(expected, [table for found in answers for table in as_tables(found)])

    def check_bytes(replies: list[bytes]) -> str:
        return check([POSTPROCESS.read_reply(reply).unwrap() for reply in replies])

    with ExitStack() as stack:
        enter = stack.enter_context

        def connect(address: str) -> Methods:
            return Methods(enter(grpc.insecure_channel(address, CHANNEL_OPTIONS)))

        ours = enter(running_server()).address
        reply = connect(ours).unary["Postprocess"](body)
        empty = enter(empty_server(reply)).address
        contenders = []
        for name, address in (("boxsieve", ours), (_EMPTY, empty)):
            client = enter(Client(address, transport="inline", frames_in_flight=IN_FLIGHT))
            contenders += [
                Contender(name, partial(_client_stream, client, frame), check, _per_frame),
                Contender(
                    f"{name}, bare client",
                    partial(_bare_stream, connect(address), body),
                    check_bytes,
                    _per_frame,
                ),
            ]
        timings = race(contenders, rounds)
    return [
        compare("small frames, our client", timings, _EMPTY, faster(0.6)),
        compare(
            "small frames, bare client", timings, _EMPTY_AND_BARE, faster(0.7), ours="boxsieve, bare client"
        ),
        compare("small frames, our client", timings, _EMPTY_AND_BARE, FOR_THE_RECORD),
    ]
