"""What a client remembers of its server: its limits, and the models that it can prefilter for."""

import time
from collections.abc import Callable
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple

from boxsieve import Head, InvalidInput, Options
from boxsieve_client.calls.query import Query
from boxsieve_client.errors import ServiceError
from boxsieve_client.server_info import decode_model
from boxsieve_protos.models import encode_model
from boxsieve_protos.v1 import postprocess_pb2 as pb

_LEAST_PAUSE_S = 1.0
_CACHED_DEFINITIONS = 256


class Definition(NamedTuple):
    """A model under a query's options."""

    head: Head
    options: Options
    revision: str


class InfoCache:
    """`latest` is empty until the server has been asked."""

    def __init__(self, ask: Callable[[], pb.GetServerInfoResponse]) -> None:
        self._ask = ask
        self._asked_at: float | None = None
        self._remember(pb.GetServerInfoResponse())

    @property
    def may_refresh(self) -> bool:
        return self._asked_at is None or time.monotonic() - self._asked_at > _LEAST_PAUSE_S

    def refresh(self) -> None:
        """Blocks. Raises `ServiceError` only if the server has never answered."""
        if not self.may_refresh:
            return
        try:
            self._remember(self._ask())
        except ServiceError:
            if self._asked_at is None:
                raise
        self._asked_at = time.monotonic()

    def forget_models(self) -> None:
        latest = pb.GetServerInfoResponse.FromString(self.latest.SerializeToString())
        latest.ClearField("models")
        self._remember(latest)

    def _remember(self, latest: pb.GetServerInfoResponse) -> None:
        @lru_cache(_CACHED_DEFINITIONS)
        def definition(query: Query) -> Definition | None:
            # A model that this client cannot read whole is never prefiltered: it might lose rows.
            if message := latest.models.get(str(query.source)):
                with suppress(InvalidInput):
                    model = decode_model(message)
                    if encode_model(*model).revision == message.revision:
                        return Definition(model.head, query.options_over(model.options), message.revision)
            return None

        self.latest, self.definition = latest, definition
