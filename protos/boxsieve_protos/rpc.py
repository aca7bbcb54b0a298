"""Names that both ends of a call must agree on."""

from pathlib import Path

from boxsieve_protos.v1 import postprocess_pb2 as pb

SERVICE: str = pb.DESCRIPTOR.services_by_name["PostprocessService"].full_name
OPEN_INFERENCE_SERVICE = "inference.GRPCInferenceService"
REQUEST_BYTES_KEY = "boxsieve-request-bytes"
AGE_LIMIT_BYTES = 18  # The Python client adds these to a frame after it has stated the frame's size.
NEVER_RETRY = ("grpc-retry-pushback-ms", "-1")  # A trailer that gRPC's own retry policy obeys.
MAX_ID_LENGTH = 256
SHARED_MEMORY_DIRECTORY = Path("/dev/shm")
# Linux's numbers, which the fcntl of conda-forge's Python lacks.
F_ADD_SEALS, F_GET_SEALS, F_SEAL_SHRINK = 1033, 1034, 2
