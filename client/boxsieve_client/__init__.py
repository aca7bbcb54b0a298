"""Clients of a boxsieve server. Only the names in `__all__` are public."""

from boxsieve_client.errors import ServiceError
from boxsieve_client.frame import Frame

__all__ = ["Frame", "ServiceError"]
