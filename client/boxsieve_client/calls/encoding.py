"""A caller's arguments as a request whose inputs are captured. Each function may raise `InvalidInput`."""

from collections.abc import Callable, Mapping
from functools import lru_cache, partial
from typing import Any

from boxsieve import Head, InvalidInput, Options
from boxsieve.engine import as_array, checks, listed_outputs, prepare
from boxsieve_client.calls.query import Query
from boxsieve_client.calls.remote_ops import OperatorCall
from boxsieve_client.calls.session import Session
from boxsieve_client.transports.device_memory import Array, gpu_of, to_device
from boxsieve_client.transports.requests import MERGE, POSTPROCESS, RUN_OPERATOR, EncodedRequest, WholeFrame
from boxsieve_protos.merges import encode_merge
from boxsieve_protos.tensors import field_prefix
from boxsieve_protos.v1 import postprocess_pb2 as pb

Arrays = dict[str, Array]

# Below this, the wire's cost is for each message, not for each byte.
_WORTH_PREFILTERING_BYTES = 2**17


async def encode_frame(
    session: Session,
    query: Query,
    inputs: Any,
    image_sizes: Any,
    label: str = "",
    *,
    reuses_inputs: bool = False,
) -> EncodedRequest:
    """`reuses_inputs` if the caller may overwrite them before the answer has come."""
    transport, source = session.transport, query.source
    given = {name: as_array(name or "inputs", value) for name, value in listed_outputs(inputs).items()}
    arrays, header = transport.staged(given), query.serialized
    sizes = () if image_sizes is None else _image_sizes(image_sizes, arrays)
    if label or sizes:
        fields = pb.PostprocessRequest(id=label)
        for height, width in sizes:
            fields.image_sizes.add(height=height, width=width)
        header += fields.SerializeToString()
    whole = None
    if transport.name not in ("auto", "prefilter"):
        pass
    elif isinstance(source, Head):
        header, arrays = _prefiltered(transport.name, header, arrays, source, query.options)
    else:
        header, arrays, whole = await _prefiltered_for_model(session, query, header, arrays)
        if whole and reuses_inputs:
            whole = whole._replace(arrays={name: array.copy("K") for name, array in whole.arrays.items()})
    request = await transport.encode(POSTPROCESS, header, arrays)
    request.deliver, request.whole = _delivery(given), whole
    return request


async def encode_operator(session: Session, call: OperatorCall) -> EncodedRequest:
    request = await session.transport.encode(RUN_OPERATOR, call.header, session.transport.staged(call.arrays))
    request.deliver = _delivery(call.arrays)
    return request


def encode_merge_request(request: Any) -> EncodedRequest:
    """Detections are small, so they travel inline under every transport."""
    return EncodedRequest(
        MERGE, encode_merge(request).SerializeToString(), _delivery({"": request.batches[0].boxes})
    )


def _prefiltered(
    transport: str, header: bytes, arrays: Arrays, head: Head, options: Options, revision: str = ""
) -> tuple[bytes, Arrays]:
    """As they were, where `auto` would gain nothing."""
    if transport == "auto" and not _is_worth_prefiltering(arrays):
        return header, arrays
    fewer, subset = prepare(arrays.get("", arrays), head, options).prefilter()
    if subset is None:
        return header, arrays
    rows = subset.rows
    return b"".join((header, _subset_opening(rows.nbytes, subset.row_count, revision), rows)), fewer


def _is_worth_prefiltering(arrays: Arrays) -> bool:
    size = 0
    for array in arrays.values():
        if gpu_of(array) is not None:
            return False
        size += array.nbytes
    return size >= _WORTH_PREFILTERING_BYTES


@lru_cache(1024)
def _subset_opening(size: int, row_count: int, revision: str) -> bytes:
    """The fields that say what was prefiltered, up to where the rows' numbers begin."""
    subset = pb.RowSubset(row_count=row_count).SerializeToString()
    subset += field_prefix(pb.RowSubset.ROWS_FIELD_NUMBER, size)
    prefix = field_prefix(pb.PostprocessRequest.ROW_SUBSET_FIELD_NUMBER, len(subset) + size)
    return pb.PostprocessRequest(model_revision=revision).SerializeToString() + prefix + subset


async def _prefiltered_for_model(
    session: Session, query: Query, header: bytes, arrays: Arrays
) -> tuple[bytes, Arrays, WholeFrame | None]:
    """A frame that does not fit the model that we know goes whole, since the model may have changed."""
    if not session.info.definition(query):
        await session.refresh_info()
    if not (definition := session.info.definition(query)):
        return header, arrays, None
    head, options, revision = definition
    try:
        fields, fewer = _prefiltered(session.transport.name, b"", arrays, head, options, revision)
    except InvalidInput:
        await session.refresh_info()
        return header, arrays, None
    if not fields:
        return header, arrays, None
    return header + fields, fewer, WholeFrame(header, arrays)


def _image_sizes(sizes: Any, arrays: Mapping[str, Array]) -> tuple[tuple[int, int], ...]:
    is_list = checks.is_sequence(sizes) and all(map(checks.is_sequence, sizes))
    # On the wire, no sizes at all would mean input pixels.
    if not is_list or (len(sizes) == 0 and all(array.ndim and len(array) for array in arrays.values())):
        raise checks.refuse(
            "image_sizes", "one (height, width) for each image, such as [(1080, 1920)]", sizes
        )
    return checks.each("image_sizes", sizes, checks.size)


def _delivery(inputs: Mapping[str, Array]) -> Callable[[Any], Any] | None:
    """What moves a result to the GPU that an input is on, if any."""
    for gpu in map(gpu_of, inputs.values()):
        if gpu is not None:
            return partial(to_device, gpu)
    return None
