import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.parametrize(
    ("scenario", "lines"),
    [
        ("pool", ["right right"]),
        ("closing", ["right", "idle"]),
        ("stream", ["in a fork of the process that began it; begin another", "right", "right"]),
        ("asynchronous", ["right", "does not survive a fork; make the first call after", "right", "right"]),
    ],
)
def test_a_fork_gets_its_own_answers_or_an_error_and_its_parent_is_unharmed(address, scenario, lines):
    command = [sys.executable, "-m", "tests.client.forking", address, scenario]
    ended = subprocess.run(
        command, cwd=Path(__file__).parents[2], capture_output=True, text=True, timeout=100
    )
    assert ended.returncode == 0, ended.stderr
    for printed, expected in zip(ended.stdout.splitlines(), [*lines, "right"], strict=True):
        assert printed == expected if expected.startswith("right") else expected in printed
