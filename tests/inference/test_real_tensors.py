"""tritonclient and our own client, in one process, get the same detections from real tensors."""

import numpy as np
import pytest
import tritonclient.grpc as triton

from boxsieve_client import Client
from tests import real_tensors
from tests.compare import assert_identical
from tests.inference.calling import detections, every_output, infer, inputs_of, streaming
from tests.inference.sharing import infer_in_system_memory
from tests.servers import model_table, running_server


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    config = tmp_path_factory.mktemp("real") / "models.toml"
    config.write_text("".join(model_table(model.name, model.head) for model in real_tensors.MODELS))
    with (
        running_server("--shared-memory", "--config", config) as server,
        triton.InferenceServerClient(server.address) as theirs,
        Client(server.address, transport="inline") as ours,
    ):
        yield theirs, ours


def parameters_of(options):
    limits = {name: getattr(options, name) or -1 for name in ("max_detections", "max_candidates")}
    return {name: value for name, value in vars(options).items() if value is not None} | limits


@pytest.mark.parametrize("setting", real_tensors.SETTINGS)
@pytest.mark.parametrize("model", real_tensors.MODELS, ids=str)
def test_every_way_gives_our_clients_detections(clients, model, setting):
    theirs, ours = clients
    expected = real_tensors.check(ours.postprocess, model, setting)
    arrays = model.inputs() if model.keys else {"output0": model.inputs()}
    arrays |= {"image_sizes": np.int32(model.image_sizes())}
    inputs, parameters = inputs_of(**arrays), parameters_of(model.options(setting))

    assert_identical(infer(theirs, model.name, inputs, parameters=parameters), expected)

    with streaming(theirs) as next_answer:
        theirs.async_stream_infer(model.name, inputs, outputs=every_output(), parameters=parameters)
        assert_identical(detections(next_answer().as_numpy), expected)

    shared = infer_in_system_memory(theirs, model.name, arrays, 2**26, parameters=parameters)
    assert_identical(shared, expected)
