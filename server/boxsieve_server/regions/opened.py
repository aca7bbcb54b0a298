"""The registered regions as one process sees them. It opens each when a request first names it."""

import reprlib
import secrets
from collections.abc import Collection
from typing import Any, NamedTuple

from boxsieve import InvalidInput
from boxsieve_server.config.settings import Settings
from boxsieve_server.counters import SharedCounters
from boxsieve_server.errors import RegionUnavailable
from boxsieve_server.regions.memory import CudaAddress, HostRegion, Region
from boxsieve_server.regions.registry import Key, Name, Registration, Registry

_IPC_HANDLE_BYTES = 64


class OpenRegion(NamedTuple):
    region: Region
    registration: Registration


class Regions:
    """Used on the event loop only. Without counters and a registry, it has its own."""

    def __init__(
        self,
        settings: Settings,
        devices: Collection[str],
        counters: SharedCounters | None = None,
        registry: Registry | None = None,
    ) -> None:
        self._is_allowed, self._devices = settings.shared_memory, devices
        self._counters = counters or SharedCounters()
        self.registry = registry or Registry(settings.max_regions, self._counters)
        self._opened: dict[Key, OpenRegion] = {}
        self._releases_seen = 0

    def check_allowed(self) -> None:
        if not self._is_allowed:
            raise RegionUnavailable("shared regions are off; start the server with --shared-memory")

    def open_host(self, name: str, *, writable: bool = False) -> Region:
        self.check_allowed()
        return HostRegion.named(name, writable)

    def open_held(self, name: str, process_id: int, descriptor: int) -> Region:
        self.check_allowed()
        return HostRegion.held(name, process_id, descriptor)

    def open_cuda(self, handle: bytes, device_index: int) -> Region:
        self.check_allowed()
        if len(handle) != _IPC_HANDLE_BYTES:
            raise InvalidInput(f"ipc_handle must have {_IPC_HANDLE_BYTES} bytes, got {len(handle)}")
        if f"cuda:{device_index}" not in self._devices:
            raise RegionUnavailable(
                f"the memory is on cuda:{device_index}, but the server computes on {', '.join(self._devices)}"
            )
        return CudaAddress(handle, device_index).open()

    def register(self, region: Region, name: Name | None = None, details: Any = None) -> str:
        """Returns its id, which is its key unless it has a name. A region that is refused is released."""
        registration = Registration(
            secrets.token_urlsafe(16), region.address, None if name else self._counters.worker_index, details
        )
        try:
            self.registry.add(name or registration.serial, registration)
        except BaseException:
            region.release()
            raise
        self.drop_released()
        self._opened[name or registration.serial] = OpenRegion(region, registration)
        return registration.serial

    def release(self, key: Key) -> None:
        self.registry.remove(key)
        self.drop_released()

    def drop_released(self) -> None:
        """Let go of what any worker has released."""
        if self._releases_seen != (releases := self._counters.releases[0]):
            self._releases_seen, live = releases, self.registry.serials()
            for key, opened in list(self._opened.items()):
                if opened.registration.serial not in live:
                    self._opened.pop(key).region.release()

    def find(self, key: Key) -> OpenRegion:
        self.drop_released()
        if key not in self._opened:
            self.check_allowed()
            if (registration := self.registry.get(key)) is None:
                raise missing(key)
            self._opened[key] = OpenRegion(registration.address.open(), registration)
        return self._opened[key]


def missing(key: Key) -> RegionUnavailable:
    if isinstance(key, Name):
        shown, rule = key.text, "register it with each replica, and again after a restart"
    else:
        shown = key
        rule = "a region lasts as long as the call that registered it, and only that replica knows it"
    return RegionUnavailable(f"this server holds no region {reprlib.repr(shown)}; {rule}")
