"""Reaching a server: its address, credentials, the gRPC channel and when to try again."""
