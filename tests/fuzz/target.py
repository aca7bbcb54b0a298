"""What the server does with a body, without gRPC: parse it, run its job and serialize the reply."""

from contextlib import suppress
from functools import cache
from operator import itemgetter

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.message import DecodeError
from google.protobuf.unknown_fields import UnknownFieldSet

from boxsieve import InvalidInput
from boxsieve.running.backends import backend_for
from boxsieve_server.config.models import Catalog
from boxsieve_server.config.settings import load_settings
from boxsieve_server.observability.statistics import Statistics
from boxsieve_server.regions.opened import Regions
from boxsieve_server.rpc import parsing
from boxsieve_server.rpc.open_inference import translator as open_translator
from boxsieve_server.rpc.open_inference.memory import SharedMemory
from boxsieve_server.rpc.status import status_of
from boxsieve_server.rpc.v1 import translator
from boxsieve_server.scheduling.lanes import Entry
from boxsieve_server.scheduling.runner import Runner
from tests.servers import MODELS_FILE

POSTPROCESS, OPERATOR, MERGE, INFER = range(4)


@cache
def _server():
    """Its methods in the order above, and a worker. Shared memory is off, so no file can be named."""
    limits = ["--max-work", "1000000", "--max-result-bytes", "1MiB", "--max-images", "64"]
    settings, models = load_settings(["--config", str(MODELS_FILE), *limits])
    regions = Regions(settings, ["cpu"])
    methods = [*translator.Translator(Catalog(models), regions, settings.max_images).endpoints().values()]
    methods.append(
        open_translator.Translator(
            Catalog(models), SharedMemory(regions), settings.max_images, Statistics()
        ).endpoint(True)
    )
    return methods, Runner(backend_for("cpu"), settings, None)


def message_type(choice):
    return _server()[0][choice % 4].request_type


def serve(data):
    """The status for a byte that picks the method, and a body. Raises what would be INTERNAL."""
    methods, runner = _server()
    method, body = methods[data[0] % len(methods)], data[1:]
    _check_against_protobuf(method, body)
    try:
        rest, payloads = parsing.detach(body, method.payload_field)
        job = method.translate(parsing.parse(method.request_type, rest), payloads)
        job.inline_call()
        [outcome] = runner.run([Entry(job, None, 60)]).values()
    except Exception as error:
        outcome = error
    if isinstance(outcome, bytes):
        return grpc.StatusCode.OK
    if (code := status_of(outcome).code) is grpc.StatusCode.INTERNAL:
        raise outcome
    return code


def _check_against_protobuf(method, body):
    """Our own reading of the wire format agrees with protobuf's."""
    field = method.payload_field
    with suppress(InvalidInput):
        parsing.parsed_size(method.request_type, body)
    emptied, payloads = parsing.detach(body, field)
    try:
        expected = method.request_type.FromString(body)
    except DecodeError:
        return
    message = method.request_type.FromString(emptied)
    for position, payload in payloads.items():
        if position == "rows":
            message.row_subset.rows = bytes(payload)
        elif position == "form" or (field.inner and message.inputs[position].HasField("region")):
            pass
        elif field.inner:
            message.inputs[position].data = bytes(payload)
        else:
            message.raw_input_contents[position] = bytes(payload)
    ours, theirs = (each.SerializeToString(deterministic=True) for each in (message, expected))
    assert ours == theirs or _by_number(ours) == _by_number(theirs)


def _by_number(serialized):
    """Splitting may reorder unknown fields of different numbers, which means nothing."""
    fields = UnknownFieldSet(Empty.FromString(serialized))
    return sorted([(each.field_number, each.wire_type, each.data) for each in fields], key=itemgetter(0))
