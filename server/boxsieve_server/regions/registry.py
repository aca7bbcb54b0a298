"""Which regions are registered. With several workers, the supervisor keeps this for all of them."""

from typing import Any, NamedTuple

from boxsieve import InvalidInput
from boxsieve.engine import checks
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import OverLimit
from boxsieve_server.regions.memory import CudaAddress, HostAddress


class Name(NamedTuple):
    """A client's own name for a region, as in Triton. It can never equal one of the server's ids."""

    text: str


Key = str | Name


class Registration(NamedTuple):
    """A registered region.

    Attributes:
        serial: Tells it from any other that has had its key.
        owner: The index of the worker whose call keeps it, or None if it lasts until it is unregistered.
        details: What its protocol needs to remember.
    """

    serial: str
    address: HostAddress | CudaAddress
    owner: int | None
    details: Any = None


class Registry:
    """For one thread at a time."""

    def __init__(self, limit: int, counters: SharedCounters) -> None:
        self._limit, self._counters = limit, counters
        self._registrations: dict[Key, Registration] = {}

    def add(self, key: Key, registration: Registration) -> None:
        if isinstance(key, Name) and key in self._registrations:
            raise InvalidInput(
                f"the region {checks.shown(key.text)} is already registered; unregister it first"
            )
        if len(self._registrations) >= self._limit:
            raise OverLimit(f"the server holds its limit of {self._limit} regions (--max-regions)")
        self._registrations[key] = registration

    def get(self, key: Key) -> Registration | None:
        return self._registrations.get(key)

    def details(self) -> list[Any]:
        return [each.details for each in self._registrations.values() if each.details]

    def serials(self) -> set[str]:
        return {registration.serial for registration in self._registrations.values()}

    def remove(self, key: Key) -> None:
        if self._registrations.pop(key, None):
            self._counters.releases[0] += 1

    def remove_owned(self, worker_index: int) -> None:
        for key, registration in list(self._registrations.items()):
            if registration.owner == worker_index:
                self.remove(key)
