"""What a server says of itself."""

from dataclasses import dataclass
from typing import NamedTuple

from boxsieve import Head, Options
from boxsieve_protos.heads import decode_head
from boxsieve_protos.options import decode_options
from boxsieve_protos.v1 import postprocess_pb2 as pb


class Model(NamedTuple):
    """One of a server's named models."""

    head: Head
    options: Options


@dataclass(frozen=True)
class ServerInfo:
    """The answer to GetServerInfo.

    Attributes:
        version: The server's boxsieve release.
        devices: What it computes on: each name ("cpu", "cuda:0") with a description.
        models: Its named models, each with a `head` and `options`.
        operators: The names that `ops` can run there.
        shared_memory: Whether it allows the transports shared_memory and cuda_ipc.
        max_message_bytes, max_result_bytes: Its largest request and result.
    """

    version: str
    devices: dict[str, str]
    models: dict[str, Model]
    operators: tuple[str, ...]
    shared_memory: bool
    max_message_bytes: int
    max_result_bytes: int


def decode_model(model: pb.GetServerInfoResponse.Model) -> Model:
    return Model(decode_head(model.head), decode_options(model.options, Options()))


def decode_server_info(info: pb.GetServerInfoResponse) -> ServerInfo:
    return ServerInfo(
        version=info.version,
        devices={device.name: device.description for device in info.devices},
        models={name: decode_model(model) for name, model in sorted(info.models.items())},
        operators=tuple(info.operators),
        shared_memory=info.shared_memory,
        max_message_bytes=info.max_message_bytes,
        max_result_bytes=info.max_result_bytes,
    )
