"""What can change while the server runs: its models, certificates and token."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import Any, NamedTuple

from boxsieve_server.config.models import Model
from boxsieve_server.config.security import Certificates, Token, load_certificates, load_token
from boxsieve_server.config.settings import load_settings
from boxsieve_server.config.watching import Version, Watcher
from boxsieve_server.errors import CannotStart

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5

Versions = dict[Path, Version]


class Reloadable(NamedTuple):
    """Each part is reloaded alone, so that a fault in one does not hold back another."""

    models: Mapping[str, Model]
    certificates: Certificates | None
    token: Token | None


class Reloader:
    """Reads everything, or raises `CannotStart`. `settings` stay as they first were."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments, self._watcher = arguments, Watcher()
        self._requests: SimpleQueue[bool] = SimpleQueue()
        began = time.time_ns()
        self.settings, models = load_settings(arguments)
        self.current = Reloadable(models, load_certificates(self.settings), load_token(self.settings))
        # A file that changed while it was being read is left out, and so is read again.
        self._last_read = {
            part: {path: at for path, at in self._versions(part).items() if at.changed_ns < began}
            for part in Reloadable._fields
        }

    def request(self, *_: object) -> None:
        """Safe in a signal handler."""
        self._requests.put(True)

    def watch(self, apply: Callable[[Reloadable], None]) -> None:
        """From now on, a thread calls `apply` after each reload."""
        _log_faults(self.current.models)
        threading.Thread(target=self._watch, args=[apply], name="reload", daemon=True).start()

    def _watch(self, apply: Callable[[Reloadable], None]) -> None:
        while True:
            earlier, was_asked = {part: self._versions(part) for part in Reloadable._fields}, False
            with suppress(Empty):
                was_asked = self._requests.get(timeout=_POLL_SECONDS)
            for part in Reloadable._fields:
                versions = self._versions(part)
                # Files must rest first, since a key's certificate may be still to come.
                if versions and (was_asked or earlier[part] == versions != self._last_read[part]):
                    self._reload(part, versions, apply)

    def _reload(self, part: str, versions: Versions, apply: Callable[[Reloadable], None]) -> None:
        self._last_read[part] = versions
        try:
            for path, version in versions.items():
                if version.is_being_written:
                    raise CannotStart(f"{path} is still being written, and will be read when it is closed")
                if not path.is_file() and path.exists():
                    raise CannotStart(f"{path} is not a plain file, so it cannot be read again")
            loaded = self._load(part)
            if self._versions(part) != versions:
                raise CannotStart("a file changed while it was being read, and will be read again")
        except Exception as error:
            log.error("the %s could not be reloaded, so nothing has changed: %s", part, error)
            return
        self.current = self.current._replace(**{part: loaded})
        self._last_read[part] = {path: versions.get(path, at) for path, at in self._versions(part).items()}
        apply(self.current)
        log.info("reloaded the %s%s", part, f": {', '.join(loaded) or 'none'}" if part == "models" else "")

    def _load(self, part: str) -> Any:
        if part != "models":
            return (load_token if part == "token" else load_certificates)(self.settings)
        settings, models = load_settings(self._arguments)
        if self.current.models and not models:
            raise CannotStart(f"{settings.config} has no models; to serve none, restart the server")
        if changed := [key for key, value in settings if value != getattr(self.settings, key)]:
            log.warning("a change of %s needs a restart", " and ".join(changed))
        _log_faults(models)
        return models

    def _versions(self, part: str) -> Versions:
        settings = self.settings
        paths = {
            "models": [settings.config, *(model.head_file for model in self.current.models.values())],
            "certificates": [settings.tls_cert, settings.tls_key, settings.tls_client_ca],
            "token": [settings.token_file],
        }
        return {path: self._watcher.version(path) for path in paths[part] if path}


def _log_faults(models: Mapping[str, Model]) -> None:
    for name, model in models.items():
        if model.fault:
            log.error("calls to the model %s will be refused, since its %s", name, model.fault)
