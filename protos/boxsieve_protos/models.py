"""A named model as a message."""

import hashlib

from boxsieve import Head, Options
from boxsieve_protos.heads import encode_head
from boxsieve_protos.options import encode_options
from boxsieve_protos.v1 import postprocess_pb2 as pb


def encode_model(head: Head, options: Options) -> pb.GetServerInfoResponse.Model:
    """Its revision is a digest of the rest, so workers and replicas agree on it without talking."""
    model = pb.GetServerInfoResponse.Model(head=encode_head(head), options=encode_options(options))
    model.revision = hashlib.sha256(model.SerializeToString(deterministic=True)).hexdigest()[:16]
    return model


def list_model(info: pb.GetServerInfoResponse, name: str, head: Head, options: Options) -> None:
    """The first release's client refuses an enum value that it does not know, and would prefilter wrongly."""
    model = encode_model(head, options)
    is_newer = (
        model.head.layout > pb.Head.LAYOUT_ROWS
        or model.head.box_format > pb.Head.BOX_FORMAT_CXCYWHR
        or model.options.overlap > pb.Options.OVERLAP_DIOU
        or (head.angle_index, head.keypoint_dims, head.extras_first, head.mask_count) != (None, 3, False, 0)
    )
    (info.newer_models if is_newer else info.models)[name].CopyFrom(model)


def listed_models(info: pb.GetServerInfoResponse) -> dict[str, pb.GetServerInfoResponse.Model]:
    return {**info.models, **info.newer_models}
