"""Heads that contradict their outputs, and dense heads, by each way of reaching a server."""

import pytest
import tritonclient.grpc as triton

import boxsieve
from boxsieve_client import Client
from tests import dense_models, misreadings
from tests.compare import assert_identical
from tests.inference.calling import infer, inputs_of, refusal
from tests.servers import model_table, running_server

TRANSPORTS = ("auto", "inline", "prefilter", "shared_memory")
BY_NAME = ("too few classes", "pixels as fractions", "logits that all lie below the threshold")


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    tables = [model_table(family, *dense_models.call_of(family)[1:]) for family in dense_models.FAMILIES]
    cases = [misreadings.cases()[name] for name in BY_NAME]
    tables += [model_table(f"case{number}", case.head, case.options) for number, case in enumerate(cases)]
    config = tmp_path_factory.mktemp("remote_heads") / "server.toml"
    config.write_text("".join(tables))
    with running_server("--config", config, "--shared-memory") as server:
        yield server.address


@pytest.fixture(scope="module", params=TRANSPORTS)
def client(request, address):
    with Client(address, transport=request.param) as client:
        yield client


@pytest.mark.parametrize("name", misreadings.cases())
def test_a_misreading_is_refused_with_its_cure(client, name):
    misreadings.check(client.postprocess, misreadings.cases()[name])


@pytest.mark.parametrize(("number", "name"), list(enumerate(BY_NAME)))
def test_a_named_models_misreading_is_refused(client, address, number, name):
    case = misreadings.cases()[name]
    [cure] = case.words()
    with pytest.raises(ValueError, match=cure):
        client.postprocess(case.inputs, model=f"case{number}")
    with triton.InferenceServerClient(address) as other:
        assert cure in refusal(other.infer, f"case{number}", inputs_of(output=case.inputs))


@pytest.mark.parametrize("family", dense_models.FAMILIES)
def test_a_dense_model_gives_the_librarys_answer(client, family):
    outputs, head, options = dense_models.call_of(family)
    expected = boxsieve.postprocess(outputs, head, options)
    for inputs in (outputs, list(outputs.values())):
        assert_identical(client.postprocess(inputs, head, options), expected)
        assert_identical(client.postprocess(inputs, model=family), expected)


@pytest.mark.parametrize("family", dense_models.FAMILIES)
def test_a_dense_model_by_the_open_inference_protocol(address, family):
    call = dense_models.call_of(family)
    with triton.InferenceServerClient(address) as client:
        assert_identical(infer(client, family, inputs_of(**call[0])), boxsieve.postprocess(*call))


def test_tensors_keep_their_order_when_only_the_larger_ones_are_shared(address, monkeypatch):
    monkeypatch.setattr("boxsieve_client.calls.encoding._WORTH_PREFILTERING_BYTES", 2**40)
    monkeypatch.setattr("boxsieve_client.transports.transport._WORTH_SHARING_BYTES", 20_000)
    outputs, head, options = dense_models.call_of("yunet")
    with Client(address) as client:
        dense_models.check(client.postprocess(list(outputs.values()), head, options), "yunet")
