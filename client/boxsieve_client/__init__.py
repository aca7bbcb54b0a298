"""Clients of a boxsieve server. Only the names in `__all__` are public."""

from boxsieve_client.async_client import AsyncClient
from boxsieve_client.client import Client
from boxsieve_client.credentials import Tls
from boxsieve_client.errors import ServiceError
from boxsieve_client.frame import Frame

__all__ = ["AsyncClient", "Client", "Frame", "ServiceError", "Tls"]
