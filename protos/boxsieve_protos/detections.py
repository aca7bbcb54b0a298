"""`Detections` as a message, and back. Padding is dropped by the sender and restored by the receiver."""

from boxsieve.engine import packing

encode_detections = packing.pack
decode_detections = packing.unpack
