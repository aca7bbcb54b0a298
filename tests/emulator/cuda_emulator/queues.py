"""Streams' work, run in the least helpful order that CUDA allows.

Work runs only when the host waits for it, and of two pieces that nothing orders, the later one runs first.
"""

import collections
import itertools
import threading

from cuda_emulator import machine
from cuda_emulator.errors import (
    CAPTURE_INVALIDATED,
    CAPTURE_UNSUPPORTED,
    INVALID_HANDLE,
    CUDARuntimeError,
    DeviceFault,
)

# A driver's queue is finite too; without a bound, a stream nobody waits for would hoard memory.
MAX_PENDING = 1024

# Held while work runs: the runtime has one set of stacks and of __shared__ variables.
running = threading.RLock()
_handles = itertools.count(0x1000, 0x10)
_queues = {}
_default_queues = {}
tick = itertools.count().__next__


class Task:
    """Work, or else only a place in its queue: an event, a wait for `awaited`, or a hold on memory."""

    def __init__(self, queue, action, *, is_work=False, awaited=None):
        self.queue, self.action, self.is_work, self.awaited = queue, action, is_work, awaited
        self.queued_at, self.thread = tick(), threading.get_ident()

    @property
    def done(self):
        return self.action is None

    def finish(self):
        """Run this task, and before it whatever precedes it in its queue."""
        with running:
            while not self.done:
                self.queue.run_first()

    def may_overtake(self, other):
        """Another thread's work is left alone, so that its faults and its time stay its own."""
        if self.is_work:
            return self.queued_at > other.queued_at and self.thread == other.thread
        return self.awaited is None or self.awaited.done


class Queue:
    """One stream's tasks. A `blocking` queue and its device's default queue wait for each other."""

    def __init__(self, device, *, blocking, handle=None):
        self.device, self.blocking = device, blocking
        self.handle = next(_handles) if handle is None else handle
        self.closed = False
        self.captured = None  # While a graph is being captured, its actions.
        self._capture_is_broken = False
        self._tasks = collections.deque()
        self._dropped = []
        self._worked_at = -1
        _queues[device, self.handle] = self

    def submit(self, action):
        if self.captured is not None:
            return self.captured.append(action)
        self._await_implicitly()
        dropped, self._dropped, self._worked_at = self._dropped, [], tick()
        return self._append(lambda: (dropped.clear(), action()), is_work=True)

    def mark(self):
        """A task that is done once everything before it is."""
        self._await_implicitly()
        return self._append(lambda: None)

    def wait_for(self, task):
        if task is not None:
            self._append(task.finish, awaited=task)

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

    def keep_until_reused(self, buffer, allocated_at):
        """A pool gives a dropped block to this stream's next work, whatever others still have queued."""
        others = (queue for queue in all_queues() if queue is not self)
        if any(queue._tasks and queue._worked_at > allocated_at for queue in others):
            self._dropped.append(buffer)
        else:
            self.keep_until_idle(buffer)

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
        first = self._tasks[0]
        if first.is_work:
            for other in all_queues():
                while other is not self and other._tasks and other._tasks[0].may_overtake(first):
                    other._run_first_alone()
        self._run_first_alone()

    def _run_first_alone(self):
        try:
            self._tasks[0].action()
        except BaseException as error:
            if isinstance(error, DeviceFault):
                machine.inject_sticky_error(error.status)
            # What follows a fault would only fault again, in some later test.
            while self._tasks:
                self._tasks.popleft().action = None
            raise
        self._tasks.popleft().action = None

    def close(self):
        self.closed = True
        if not self._tasks:
            _queues.pop((self.device, self.handle), None)

    def _append(self, action, **kind):
        task = Task(self, action, **kind)
        self._tasks.append(task)
        return task

    def _await_implicitly(self):
        for other in self._implicitly_awaited():
            self.wait_for(other.last_task())
        if len(self._tasks) > MAX_PENDING:
            self.finish()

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
