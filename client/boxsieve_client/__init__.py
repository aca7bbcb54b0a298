"""Clients of a boxsieve server. Only the names in `__all__` are public."""

from boxsieve_client.async_client import AsyncClient
from boxsieve_client.client import Client
from boxsieve_client.connection.credentials import Tls
from boxsieve_client.errors import FrameDropped, ServiceError
from boxsieve_client.frame import Frame
from boxsieve_client.server_info import Model, ServerInfo

__all__ = ["AsyncClient", "Client", "Frame", "FrameDropped", "Model", "ServerInfo", "ServiceError", "Tls"]
