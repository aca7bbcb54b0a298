"""The library's own checks, over RPC."""

import pytest

from boxsieve_client import Client, ServiceError
from tests import conformance, pitfalls, real_tensors
from tests.devices import EMULATED


# The second is slow on the emulator. The library's tests run it there, and the transports' send it.
@pytest.mark.parametrize("setting", real_tensors.SETTINGS[: 1 if EMULATED else None])
@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_real_tensors_give_their_stored_detections(client, model, setting):
    real_tensors.check(client.postprocess, model, setting)


@pytest.mark.parametrize("check", pitfalls.CHECKS)
def test_pitfalls(client, check):
    check(client.postprocess)


@pytest.mark.parametrize("check", pitfalls.CROWD_CHECKS)
def test_crowds(server, client, check):
    check(client.postprocess, pitfalls.crowd_size(server.device))


def test_a_deadline_gives_every_image_or_an_error(server):
    answered = []
    for timeout in (1e-5, 0.003, 0.01, 200):
        with Client(server.address, transport="inline", timeout=timeout) as client:
            answered.append(pitfalls.a_batch_is_whole_or_an_error(client.postprocess, ServiceError))
    assert (answered[0], answered[-1]) == (False, True)


@pytest.mark.parametrize("operator", conformance.OPERATORS)
def test_conformance(server, client, operator):
    """The library's tests run every case on each device, and a request travels alike to either."""
    for case in conformance.cases_of(operator)[:: 1 if server.device == "cpu" else 8]:
        conformance.check(client.ops, case)
