"""Python in a process of its own, and the memory that this one allocates."""

import subprocess
import sys
import tracemalloc
from contextlib import contextmanager
from pathlib import Path

from tests.devices import subprocess_env

ROOT = Path(__file__).resolve().parents[1]


def run_python(*arguments, cwd=ROOT, timeout=200, **variables):
    """The ended process, with its output as text. It finds the same CUDA as this one."""
    command, env = [sys.executable, *map(str, arguments)], subprocess_env(**variables)
    return subprocess.run(command, cwd=cwd, env=env, capture_output=True, text=True, timeout=timeout)


def printed_by(*arguments, **settings):
    ended = run_python(*arguments, **settings)
    assert ended.returncode == 0, ended.stderr
    return ended.stdout


def packages_after(code):
    """The installed packages that it loads, beyond those that any program here does."""
    ended = run_python(
        "-c", f"import sys\nusual = set(sys.modules)\n{code}\nprint(*sys.modules.keys() - usual)"
    )
    assert (ended.returncode, ended.stderr) == (0, "")
    names = {name.partition(".")[0] for name in ended.stdout.split()}
    return {name for name in names - sys.stdlib_module_names if not name.startswith(("_", "cython"))}


@contextmanager
def allocating_under(byte_count):
    tracemalloc.start()
    try:
        yield
        assert tracemalloc.get_traced_memory()[1] < byte_count
    finally:
        tracemalloc.stop()
