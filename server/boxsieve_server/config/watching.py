"""Whether a file has changed, and whether its writer has finished."""

from contextlib import suppress
from functools import cached_property
from os.path import realpath
from pathlib import Path
from stat import S_ISREG
from typing import NamedTuple

from inotify_simple import INotify, flags

from boxsieve_server.errors import CannotStart

_END_OF_WRITING = flags.CLOSE_WRITE | flags.MOVED_TO | flags.MOVED_FROM | flags.DELETE
_EVENTS = flags.MODIFY | _END_OF_WRITING | flags.EXCL_UNLINK


class Version(NamedTuple):
    """All zero for what is not a plain file."""

    inode: int = 0
    size: int = 0
    changed_ns: int = 0
    is_being_written: bool = False


class Watcher:
    """Changes are found by `stat`, which follows the links that Kubernetes swaps and works on NFS.

    Only inotify can tell a writer that has paused from one that has closed the file.
    """

    def __init__(self) -> None:
        self._unclosed: set[tuple[int, str]] = set()

    @cached_property
    def _inotify(self) -> INotify:
        try:
            return INotify()
        except OSError as error:
            cure = "raise the kernel's fs.inotify.max_user_instances"
            raise CannotStart(f"cannot watch files for changes: {error.strerror}; {cure}") from None

    def version(self, path: Path) -> Version:
        target, watches = Path(realpath(path)), set()
        # The folder tells of a file made anew, and the file itself of one that is mounted from elsewhere.
        for watched, name in ((target.parent, target.name), (target, "")):
            with suppress(OSError):
                watches.add((self._inotify.add_watch(watched, _EVENTS), name))
        for event in self._inotify.read(timeout=0):
            if event.mask & flags.Q_OVERFLOW:
                self._unclosed.clear()
            elif event.mask & flags.MODIFY:
                self._unclosed.add((event.wd, event.name))
            else:
                self._unclosed.discard((event.wd, event.name))
        with suppress(OSError):
            if S_ISREG((found := path.stat()).st_mode):
                return Version(found.st_ino, found.st_size, found.st_ctime_ns, bool(watches & self._unclosed))
        return Version()
