"""The wire format: generated messages in `v1`, and their conversion to and from the library's types."""
