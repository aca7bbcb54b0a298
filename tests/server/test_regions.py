"""Shared regions, and what a careless client can do to them."""

import fcntl
import mmap
import os
import re
import secrets
import threading
from contextlib import contextmanager
from pathlib import Path

import grpc
import numpy as np
import pytest

from boxsieve_protos.detections import decode_detections
from boxsieve_protos.v1 import postprocess_pb2 as pb
from boxsieve_protos.v1.postprocess_pb2_grpc import PostprocessServiceStub
from boxsieve_server.config.settings import Settings
from boxsieve_server.errors import OverLimit, RegionUnavailable
from boxsieve_server.regions.opened import Regions
from tests import reference
from tests.compare import assert_identical
from tests.frames import random_rows
from tests.server.messages import refusal, request, tensor
from tests.servers import shared_server, wait_until

ROWS = random_rows()
LEAD = 64


@pytest.fixture
def segment(shared_path):
    shared_path.write_bytes(bytes(LEAD) + ROWS.tobytes())
    return shared_path


@contextmanager
def registered(stub, **memory):
    call = stub.RegisterRegion(pb.RegisterRegionRequest(**memory))
    try:
        yield next(call)
    finally:
        call.cancel()


def register(stub, **memory):
    with registered(stub, **memory) as region:
        return region


def at(region, offset=LEAD, **fields):
    place = {"region_id": region.region_id, "offset_bytes": offset}
    return request(inputs=[tensor(ROWS, region=place, **fields)])


def assert_served(stub, message):
    found = decode_detections(stub.Postprocess(message).detections)
    assert_identical(found, reference.postprocess(ROWS, "rows"))


def server_has_open(path):
    descriptors = Path(f"/proc/{shared_server().process.pid}/fd").iterdir()
    return any(path.name in os.path.realpath(descriptor) for descriptor in descriptors)


def test_a_region_outlives_its_name(stub, segment):
    with registered(stub, shared_memory_name=f"/{segment.name}") as region:
        assert region.size_bytes == LEAD + ROWS.nbytes
        segment.unlink()
        assert_served(stub, at(region))


@pytest.mark.parametrize(
    ("offset", "message"),
    [(LEAD + 4, "within its region"), (2**64 - 4, "within its region"), (2, "multiple of 4")],
)
def test_a_tensor_must_lie_within_its_region(stub, segment, offset, message):
    with registered(stub, shared_memory_name=segment.name) as region:
        assert re.match(f"INVALID_ARGUMENT: .*{message}", refusal(stub.Postprocess, at(region, offset)))


def test_a_sparse_region_does_not_lift_the_size_limit(stub, segment):
    os.truncate(segment, 2**36)
    with registered(stub, shared_memory_name=segment.name) as region:
        status = refusal(stub.Postprocess, at(region, shape=[1, 2**30, 6]))
    assert re.match("RESOURCE_EXHAUSTED: .*--max-message-bytes", status)


def test_a_truncated_region_fails_its_request_alone(stub, segment):
    with registered(stub, shared_memory_name=segment.name) as region:
        os.truncate(segment, 100)
        assert re.match("FAILED_PRECONDITION: .*shrunk", refusal(stub.Postprocess, at(region)))
    assert_served(stub, request())


def test_a_region_is_released_when_its_client_goes(stub, segment):
    with grpc.insecure_channel(shared_server().address, [("grpc.use_local_subchannel_pool", 1)]) as channel:
        call = PostprocessServiceStub(channel).RegisterRegion(
            pb.RegisterRegionRequest(shared_memory_name=segment.name)
        )
        region = next(call)
        assert server_has_open(segment)
    wait_until(lambda: not server_has_open(segment))
    assert re.match("FAILED_PRECONDITION: .*holds no region", refusal(stub.Postprocess, at(region)))


def test_nothing_outside_shared_memory_can_be_named(stub, shared_path, tmp_path):
    outside = tmp_path / "outside"
    outside.write_bytes(ROWS.tobytes())
    for name in (str(outside), f"../..{outside}", "..", ".", "", "/", "a\0b", "x" * 5000):
        assert refusal(register, stub, shared_memory_name=name).startswith("INVALID_ARGUMENT"), name
    shared_path.symlink_to(outside)
    assert "cannot open" in refusal(register, stub, shared_memory_name=shared_path.name)


def test_a_pipe_is_refused_without_waiting(stub, shared_path):
    os.mkfifo(shared_path)
    assert refusal(register, stub, shared_memory_name=shared_path.name).startswith("INVALID_ARGUMENT")


def test_regions_are_off_by_default_and_limited_when_on(segment):
    off = Regions(Settings(), ["cuda:0"])
    for attempt in (off.open_host, off.find, lambda _: off.open_cuda(bytes(64), 0)):
        with pytest.raises(RegionUnavailable, match="--shared-memory"):
            attempt(segment.name)
    regions = Regions(Settings(shared_memory=True, max_regions=1), ["cpu"])
    first = regions.register(regions.open_host(segment.name))
    with pytest.raises(OverLimit, match="--max-regions"):
        regions.register(regions.open_host(segment.name))
    regions.release(first)
    regions.release(regions.register(regions.open_host(segment.name)))


def test_a_region_in_use_is_freed_after_its_last_borrower(segment):
    regions = Regions(Settings(shared_memory=True), ["cpu"])
    region = regions.find(region_id := regions.register(regions.open_host(segment.name))).region
    freed, free = [], region._free
    region._free = lambda: freed.append(free())
    with region.borrowed():
        regions.release(region_id)
        assert not freed
    assert len(freed) == 1
    with pytest.raises(RegionUnavailable, match="released"), region.borrowed():
        pass


def test_cuda_regions_are_checked(stub):
    import cupy

    from boxsieve.running.cuda.device import export_memory

    array = cupy.asarray(np.concatenate([ROWS, ROWS]))
    handle, offset, index = export_memory(array)
    assert "computes on cpu" in refusal(register, stub, cuda={"ipc_handle": handle})
    with grpc.insecure_channel(shared_server("cuda").address) as channel:
        on_gpu = PostprocessServiceStub(channel)
        assert "64 bytes, got 3" in refusal(register, on_gpu, cuda={"ipc_handle": b"abc"})
        assert "cannot be opened" in refusal(register, on_gpu, cuda={"ipc_handle": bytes(64)})
        assert "on cuda:99" in refusal(register, on_gpu, cuda={"ipc_handle": handle, "device_index": 99})
        with registered(on_gpu, cuda={"ipc_handle": handle, "device_index": index}) as region:
            assert "within its region" in refusal(on_gpu.Postprocess, at(region, region.size_bytes - 4))
            # A kernel that was given this would end the server's CUDA.
            assert "multiple of 4" in refusal(on_gpu.Postprocess, at(region, offset + 1))
            assert_served(on_gpu, at(region, offset))


@contextmanager
def lent(stub, data, seals, size=0):
    """A registered memfd, its region, and whether the server has it mapped now."""
    name = secrets.token_hex(8)
    with open(os.memfd_create(name, os.MFD_ALLOW_SEALING), "r+b", 0) as file:
        file.write(bytes(LEAD) + data)
        file.truncate(size or None)
        fcntl.fcntl(file, fcntl.F_ADD_SEALS, seals)
        holder = {"process_id": os.getpid(), "file_descriptor": file.fileno()}
        with registered(stub, shared_memory_name=name, holder=holder) as region:
            yield file, region, lambda: name in Path(f"/proc/{shared_server().process.pid}/maps").read_text()


def test_only_a_solid_memfd_that_cannot_shrink_is_mapped(stub):
    with lent(stub, ROWS.tobytes(), fcntl.F_SEAL_SHRINK) as (_, region, is_mapped):
        assert_served(stub, at(region))
        assert is_mapped()
    wait_until(lambda: not is_mapped())
    with lent(stub, ROWS.tobytes(), fcntl.F_SEAL_SHRINK, size=2**30) as (_, region, is_mapped):
        assert_served(stub, at(region))
        assert not is_mapped()
    with lent(stub, ROWS.tobytes(), fcntl.F_SEAL_GROW) as (file, region, _):
        file.truncate(0)
        assert re.match("FAILED_PRECONDITION: .*shrunk", refusal(stub.Postprocess, at(region)))


@pytest.mark.parametrize(("layout", "shape"), [("ROWS", (1, 600, 6)), ("YOLOV8", (1, 84, 600))])
def test_a_client_that_writes_to_a_mapped_region_too_soon_does_no_harm(stub, layout, shape):
    random, done = np.random.default_rng(0), threading.Event()
    calm = random.random(shape, "f4")
    wild = random.choice(np.array([np.nan, np.inf, 2e9, -1e30], "f4"), shape)
    with lent(stub, calm.tobytes(), fcntl.F_SEAL_SHRINK) as (file, region, _):
        shared = np.ndarray(shape, "f4", mmap.mmap(file.fileno(), 0), LEAD)

        def scribble():
            while not done.is_set():
                shared[...] = wild
                shared[...] = calm

        message = at(region, shape=shape)
        message.head.layout = pb.Head.Layout.Value(f"LAYOUT_{layout}")
        message.options.iou_threshold_per_class.extend([0.5] * 80)
        (writer := threading.Thread(target=scribble)).start()
        try:
            replies = list(stub.PostprocessStream(iter([message] * 100)))
        finally:
            done.set()
            writer.join()
    assert {reply.error.code for reply in replies} <= {0, grpc.StatusCode.INVALID_ARGUMENT.value[0]}
    assert any(reply.HasField("detections") for reply in replies)


def test_a_holder_lends_only_the_unnamed_file_whose_name_the_caller_knows(stub, segment):
    with open(os.memfd_create("ours"), "wb") as unnamed, segment.open() as named:
        unnamed.write(bytes(LEAD) + ROWS.tobytes())
        unnamed.flush()
        ours, other = (
            {"process_id": os.getpid(), "file_descriptor": each.fileno()} for each in (unnamed, named)
        )
        with registered(stub, shared_memory_name="ours", holder=ours) as region:
            assert stub.Postprocess(at(region)).detections == stub.Postprocess(request()).detections
        for name, holder in [("theirs", ours), (segment.name, other), ("ours", {"process_id": -1})]:
            assert refusal(register, stub, shared_memory_name=name, holder=holder).startswith("FAILED_PRECON")
