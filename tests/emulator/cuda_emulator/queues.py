"""Streams' work, run as late as CUDA allows: only when the host waits for it."""

import collections
import itertools
import threading

from cuda_emulator import machine
from cuda_emulator.errors import CAPTURE_INVALIDATED, CAPTURE_UNSUPPORTED, INVALID_HANDLE, CUDARuntimeError

# A driver's queue is finite too; without a bound, a stream nobody waits for would hoard memory.
MAX_PENDING = 1024

# Held while work runs: the runtime has one set of stacks and of __shared__ variables.
running = threading.RLock()
_handles = itertools.count(0x1000, 0x10)
_queues = {}
_default_queues = {}


class Task:
    def __init__(self, queue, action):
        self.queue, self.action = queue, action

    @property
    def done(self):
        return self.action is None

    def finish(self):
        """Run this task, and before it whatever precedes it in its queue."""
        with running:
            while not self.done:
                self.queue.run_first()


class Queue:
    """One stream's tasks. A `blocking` queue and its device's default queue wait for each other."""

    def __init__(self, device, *, blocking, handle=None):
        self.device, self.blocking = device, blocking
        self.handle = next(_handles) if handle is None else handle
        self.closed = False
        self.captured = None  # While a graph is being captured, its actions.
        self._capture_is_broken = False
        self._tasks = collections.deque()
        _queues[device, self.handle] = self

    def submit(self, action):
        if self.captured is not None:
            return self.captured.append(action)
        for other in self._implicitly_awaited():
            self.wait_for(other.last_task())
        if len(self._tasks) > MAX_PENDING:
            self.finish()
        return self._append(action)

    def wait_for(self, task):
        if task is not None:
            self._append(task.finish)

    def begin_capture(self):
        self.captured, self._capture_is_broken = [], False

    def end_capture(self):
        actions, self.captured = self.captured, None
        if self._capture_is_broken:
            raise CUDARuntimeError(CAPTURE_INVALIDATED)
        return actions

    def refuse_under_capture(self):
        if self.captured is not None:
            self._capture_is_broken = True
            raise CUDARuntimeError(CAPTURE_UNSUPPORTED)

    def keep_until_idle(self, value):
        """Hold a reference to `value` for the work queued so far. Takes no lock, so __del__ may call it."""
        if self._tasks:
            self._append(lambda: value)

    def last_task(self):
        try:
            return self._tasks[-1]
        except IndexError:
            return None

    def finish(self):
        for queue in (*self._implicitly_awaited(), self):
            if task := queue.last_task():
                task.finish()

    def synchronize(self):
        machine.raise_sticky_error()
        self.refuse_under_capture()
        machine.count("synchronizations")
        self.finish()

    def run_first(self):
        try:
            self._tasks[0].action()
        except BaseException:
            # What follows a fault would only fault again, in some later test.
            while self._tasks:
                self._tasks.popleft().action = None
            raise
        self._tasks.popleft().action = None

    def close(self):
        self.closed = True
        if not self._tasks:
            _queues.pop((self.device, self.handle), None)

    def _append(self, action):
        task = Task(self, action)
        self._tasks.append(task)
        return task

    def _implicitly_awaited(self):
        if self.handle == 0:
            return [queue for queue in all_queues() if queue.blocking and queue.device == self.device]
        return [default_queue(self.device)] if self.blocking else []


def all_queues():
    return _queues.copy().values()


def default_queue(device):
    if device not in _default_queues:
        with running:
            _default_queues[device] = _queues.get((device, 0)) or Queue(device, blocking=False, handle=0)
    return _default_queues[device]


def queue_for(handle):
    """The queue behind a stream handle, which must belong to the current device."""
    device = machine.current_device()
    if handle in (0, 1):  # 1 is cudaStreamLegacy.
        return default_queue(device)
    queue = _queues.get((device, handle))
    if queue is None or queue.closed:
        raise CUDARuntimeError(INVALID_HANDLE)
    return queue


def synchronize_device(device):
    default_queue(device).synchronize()
    for queue in all_queues():
        if queue.device == device:
            queue.finish()
