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
