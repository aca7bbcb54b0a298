"""Several threads that use a GPU for the first time, all at once."""

import pytest

from tests.processes import run_python

LIBRARY_THREADS = """
import threading, concurrent.futures, boxsieve, boxsieve.running.cuda.backend
together = threading.Barrier(4)

def call(_):
    together.wait()
    return boxsieve.ops.argwhere([0, 1], device="cuda").tolist()

with concurrent.futures.ThreadPoolExecutor(4) as pool:
    assert list(pool.map(call, range(4))) == [[[1]]] * 4
"""
WARM_UP = "from boxsieve.running.backends import backend_for; backend_for('cuda').warm_up()"


@pytest.mark.parametrize("script", [LIBRARY_THREADS, WARM_UP], ids=["library", "warm_up"])
def test_threads_may_compile_their_first_kernels_at_once(script):
    ran = run_python("-c", script)
    assert (ran.returncode, ran.stderr) == (0, "")
