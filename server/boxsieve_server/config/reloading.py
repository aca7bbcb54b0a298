"""What can change while the server runs: its models, certificates and token."""

import logging
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import NamedTuple

from boxsieve_server.config.models import Model
from boxsieve_server.config.security import Certificates, Token, load_certificates, load_token
from boxsieve_server.config.settings import Settings, load_settings
from boxsieve_server.errors import CannotStart

log = logging.getLogger(__name__)

_POLL_SECONDS = 0.5


class Reloadable(NamedTuple):
    models: Mapping[str, Model]
    certificates: Certificates | None
    token: Token | None


class Reloader:
    """Reads everything, or raises `CannotStart`. `settings` stay as they first were."""

    def __init__(self, arguments: Sequence[str]) -> None:
        self._arguments = arguments
        self._requests: SimpleQueue[None] = SimpleQueue()
        began = time.time_ns()
        settings, models = load_settings(arguments)
        self.settings = settings
        self.current = Reloadable(models, load_certificates(settings), load_token(settings))
        # A file that changed while it was being read is read again.
        self._versions = {path: at if at[-1:] < (began,) else () for path, at in self._versions_now().items()}

    def request(self, *_: object) -> None:
        """Safe in a signal handler."""
        self._requests.put(None)

    def watch(self, apply: Callable[[Reloadable], None]) -> None:
        """From now on, a thread calls `apply` after each reload."""
        threading.Thread(target=self._watch, args=[apply], name="reload", daemon=True).start()

    def _watch(self, apply: Callable[[Reloadable], None]) -> None:
        last_seen = self._versions
        while True:
            was_asked = self._wait_for_request()
            versions = self._versions_now()
            # A file that is still changing may be half written, or a key's certificate may be to come.
            if was_asked or self._versions != versions == last_seen:
                self._versions = versions
                try:
                    self._check_rereadable()
                    self.current = self._load()
                except Exception as error:
                    log.error("not reloaded, so nothing has changed: %s", error)
                else:
                    self._versions = {
                        path: versions.get(path, at) for path, at in self._versions_now().items()
                    }
                    apply(self.current)
                    log.info("reloaded, with the models: %s", ", ".join(self.current.models) or "none")
            last_seen = versions

    def _wait_for_request(self) -> bool:
        try:
            self._requests.get(timeout=_POLL_SECONDS)
        except Empty:
            return False
        return True

    def _check_rereadable(self) -> None:
        for path in self._versions:
            if path.exists() and not path.is_file():
                raise CannotStart(f"{path} is not a plain file, so it cannot be read again")

    def _load(self) -> Reloadable:
        settings, models = load_settings(self._arguments)
        if changed := [
            key for key in Settings.model_fields if getattr(settings, key) != getattr(self.settings, key)
        ]:
            log.warning("a change of %s needs a restart", " and ".join(changed))
        return Reloadable(models, load_certificates(self.settings), load_token(self.settings))

    def _versions_now(self) -> dict[Path, tuple[int, ...]]:
        settings, head_files = self.settings, [model.head_file for model in self.current.models.values()]
        secrets = settings.tls_cert, settings.tls_key, settings.tls_client_ca, settings.token_file
        return {path: _version_of(path) for path in (settings.config, *secrets, *head_files) if path}


def _version_of(path: Path) -> tuple[int, ...]:
    """Links are followed, since Kubernetes updates a volume by pointing one elsewhere."""
    try:
        found = path.stat()
    except OSError:
        return ()
    return (found.st_ino, found.st_size, found.st_mtime_ns, found.st_ctime_ns) if path.is_file() else ()
