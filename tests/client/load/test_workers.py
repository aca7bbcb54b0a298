import multiprocessing
import os

import pytest

from boxsieve_client.load import workers


@pytest.fixture
def cut_pipe():
    """What is left when the writer is interrupted: a message's length, and only part of the message."""
    ours, theirs = multiprocessing.Pipe()
    with ours, theirs:
        os.write(theirs.fileno(), (1000).to_bytes(4, "big") + b"part")
        theirs.close()
        yield ours


def test_a_worker_ends_quietly_when_its_workload_is_cut_short(cut_pipe):
    assert workers._work(cut_pipe) is None


def test_a_worker_that_dies_while_answering_is_reported(cut_pipe):
    with pytest.raises(workers.WorkerDied):
        workers._receive(cut_pipe)


def test_a_workers_own_error_reaches_the_user(monkeypatch):
    def out_of_files(_):
        raise OSError(24, "Too many open files")

    monkeypatch.setattr(workers, "Caller", out_of_files)
    ours, theirs = multiprocessing.Pipe()
    with ours:
        with theirs:
            ours.send("a workload")
            workers._work(theirs)
        with pytest.raises(OSError, match="Too many open files"):
            workers._receive(ours)
