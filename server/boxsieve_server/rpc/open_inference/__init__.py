"""The named models over the Open Inference Protocol (KServe v2), with Triton's shared-memory extensions."""
