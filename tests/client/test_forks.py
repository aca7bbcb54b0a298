import pytest

from tests.processes import printed_by


@pytest.mark.parametrize(
    ("scenario", "lines"),
    [
        ("pool", ["right right"]),
        ("during_a_call", ["a fork of one that was in the middle of a call; fork before that, or"]),
        ("closing", ["right", "idle"]),
        ("stream", ["in a fork of the process that began it", "had a stream open", "right", "right"]),
        ("asynchronous", ["right", *["a fork of one that had used an AsyncClient"] * 2, "right"]),
    ],
)
def test_a_fork_gets_its_own_answers_or_an_error_and_its_parent_is_unharmed(address, scenario, lines):
    output = printed_by("-m", "tests.client.forking", address, scenario)
    for printed, expected in zip(output.splitlines(), [*lines, "right"], strict=True):
        assert printed == expected if expected.startswith("right") else expected in printed
