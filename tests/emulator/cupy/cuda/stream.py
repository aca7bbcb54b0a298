import collections
import sys
import threading

from cuda_emulator import machine, queues


class _Current(threading.local):
    def __init__(self):
        self.by_device = collections.defaultdict(lambda: Stream.null)
        self.entered = collections.defaultdict(lambda: [Stream.null])


_current = _Current()


def get_current_stream(device_id=-1):
    return _current.by_device[machine.current_device() if device_id == -1 else device_id]


class Event:
    def __init__(self, block=False, disable_timing=False):
        self._task = None

    def record(self, stream=None):
        machine.raise_sticky_error()
        queue = queues.queue_for((stream or get_current_stream()).ptr)
        queue.refuse_under_capture()  # The emulator's graphs have one stream.
        self._task = queue.mark()

    def synchronize(self):
        machine.raise_sticky_error()
        machine.count("synchronizations")
        if self._task:
            self._task.finish()


class Graph:
    """As in CuPy, it keeps no memory alive."""

    def launch(self, stream=None):
        queue = queues.queue_for((stream or get_current_stream()).ptr)
        for action in self._actions:
            queue.submit(action)


class Stream:
    null = None

    def __init__(self, null=False, non_blocking=False):
        self._own_queue = None
        self.ptr, self.device_id = 0, -1
        if not null:
            machine.raise_sticky_error()
            self._own_queue = queues.Queue(machine.current_device(), blocking=not non_blocking)
            self.ptr, self.device_id = self._own_queue.handle, self._own_queue.device

    @classmethod
    def from_external(cls, obj):
        stream = cls(null=True)
        _, stream.ptr = obj.__cuda_stream__()
        return stream

    def __del__(self, exiting=sys.is_finalizing):
        if self._own_queue and not exiting():
            self._own_queue.close()

    def __eq__(self, other):
        return isinstance(other, Stream) and self.ptr == other.ptr

    def __hash__(self):
        return self.ptr

    def __enter__(self):
        self._entered_streams().append(self)
        return self.use()

    def __exit__(self, *args):
        """As in CuPy, this goes back to the enclosing `with` block's stream, forgetting any `use`."""
        entered = self._entered_streams()
        entered.pop()
        entered[-1].use()

    def use(self):
        _current.by_device[self._checked_device()] = self
        return self

    def synchronize(self):
        self._queue().synchronize()

    def record(self, event=None):
        event = event or Event()
        event.record(self)
        return event

    def wait_event(self, event):
        self._queue().refuse_under_capture()
        self._queue().wait_for(event._task)

    def begin_capture(self):
        if self.ptr == 0:
            raise RuntimeError("cannot capture on the default (legacy) stream")
        self._queue().begin_capture()

    def end_capture(self):
        graph = Graph()
        graph._actions = self._queue().end_capture()
        return graph

    def _queue(self):
        return self._own_queue or queues.queue_for(self.ptr)

    def _entered_streams(self):
        return _current.entered[self._checked_device()]

    def _checked_device(self):
        device = machine.current_device()
        if self.device_id not in (-1, device):
            raise RuntimeError(f"This stream was not created on device {device}")
        return device


Stream.null = Stream(null=True)
