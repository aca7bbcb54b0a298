"""The harness checks before it times, takes turns, and reports misses as misses."""

import sys
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks import command, harness, report
from benchmarks.checks import Mismatch, same_items, same_tables
from benchmarks.harness import OURS, Contender, Timing, in_turn, race
from benchmarks.suites import chosen
from benchmarks.targets import (
    FOR_THE_RECORD,
    Case,
    Row,
    Section,
    Table,
    compare,
    costs_at_most,
    duration,
    faster,
)


def scripted(name, seconds, turns, answer=(1,), **fields):
    """A contender whose rounds take the given times."""
    times = iter(seconds)

    def clock(_):
        turns.append(name)
        return next(times)

    return Contender(name, lambda: answer, lambda found: same_items([1], found), clock, **fields)


def test_contenders_take_turns_and_get_their_median():
    turns = []
    timings = race([scripted("a", [1, 9, 2], turns), scripted("b", [5, 4, 6], turns)], 3)
    assert "".join(turns) == "abbaab"
    assert timings == {"a": Timing(2), "b": Timing(5)}


def test_a_wrong_answer_stops_the_race_before_anything_is_timed():
    turns = []
    with pytest.raises(Mismatch, match="b: lacks 1 of our 1 and has 1 more"):
        race([scripted("a", [1], turns), scripted("b", [1], turns, answer=[2])], 1)
    assert turns == []


def test_a_contender_that_changes_its_input_is_caught():
    values = [1, 1]
    spoiler = Contender("peer", lambda: values and [values.pop()], lambda found: same_items([1], found))
    with pytest.raises(Mismatch, match="peer: lacks 1"):
        race([spoiler], 2)


def test_a_contender_takes_its_inputs_in_turn_and_is_checked_on_each():
    (peer,) = in_turn([scripted("peer", [], [], answer=[answer])] for answer in (1, 1, 2))
    assert [peer.call() for _ in range(4)] == [[1], [1], [2], [1]]
    with pytest.raises(Mismatch, match="peer: lacks 1"):
        race([peer], 1)


def test_only_a_slow_contender_that_compiles_nothing_runs_once(monkeypatch):
    monkeypatch.setattr(harness, "SLOW_SECONDS", -1)
    turns = []
    timings = race([scripted(OURS, [1, 1], turns), scripted("peer", [], turns, may_run_once=True)], 2)
    assert turns == [OURS, OURS]
    assert compare("work", timings, "peer", faster(1)).remark == "Run once: peer."


def test_a_small_difference_passes_only_with_an_excuse_and_is_reported():
    ours, swapped = range(300), [*range(299), 500]
    assert same_items(ours, reversed(ours)) == ""
    assert same_items(ours, swapped, "rounding") == "lacks 1 of our 300 and has 1 more (rounding)"
    for theirs, excuse in ((swapped, ""), (range(297), "rounding"), ([*ours, 0], ""), ([], "rounding")):
        with pytest.raises(Mismatch):
            same_items(ours, theirs, excuse)


def test_empty_answers_nans_and_exchanged_images_do_not_pass():
    first, second, bad = np.ones((2, 6)), np.zeros((2, 6)), np.full((2, 6), np.nan)
    assert same_tables([first, second], [first, second]) == ""
    for ours, theirs in (([], []), ([bad], [bad]), ([first, second], [second, first])):
        with pytest.raises(Mismatch):
            same_tables(ours, theirs, "rounding")


@pytest.mark.parametrize(
    ("target", "theirs", "ratio", "verdict"),
    [
        (faster(3), 3.0, "3.00x", "met"),
        (faster(3), 2.9, "2.90x", "MISSED"),
        (costs_at_most(2), 0.5, "2.00x its time", "met"),
        (costs_at_most(2), 0.4, "2.50x its time", "MISSED"),
        (FOR_THE_RECORD, 0.5, "0.50x", "slower"),
        (FOR_THE_RECORD, 150.0, "150x", ""),
    ],
)
def test_a_row_states_its_ratio_and_verdict(target, theirs, ratio, verdict):
    cells = report.cells(Row("work", "peer", target, (1.0, theirs)))
    assert (cells[4], cells[6]) == (ratio, verdict)


def test_the_fastest_peer_is_the_one_to_beat():
    timings = {OURS: Timing(1e-3), "slow": Timing(9e-3, "differs"), "quick": Timing(2e-3)}
    row = compare("work", timings, ["slow", "quick"], faster(3))
    assert (row.against, row.speedup, row.verdict) == ("quick", 2, "MISSED")
    assert row.remark == "The slower peers: slow 9.00 ms. slow differs."


def test_durations_carry_their_unit():
    assert [duration(seconds) for seconds in (2.5e-5, 0.1234, 12.34)] == ["25.0 µs", "123 ms", "12.3 s"]


def test_the_page_holds_losses_and_the_method_but_leaves_targets_to_the_terminal():
    rows = [
        Row("lost", "peer", faster(3), (2e-3, 1e-3)),
        Row("lost", "a read", costs_at_most(2), (2e-3, 5e-4)),
        Row("absent", "peer", faster(3), remark="No GPU."),
    ]
    counts = Table("Counts", "Counted.", ("work", "result"), [("7", "MISSED")])
    section = Section("CPU", "Like so.", rows, [counts, Table("Code, registers", "", ("kernel",), [("k",)])])
    page = report.as_page([section], "make bench", 15, "images/chart.svg")
    for part in (
        "`make bench`",
        "Hardware: ",
        f"numpy {np.__version__}",
        "](images/chart.svg)",
        "| lost | 2.00 ms | peer 1.00 ms (0.50x); a read 500 µs (0.25x) |",
        "- absent: No GPU.",
        "### Counts\n\nCounted.\n\n| work |\n| --- |\n| 7 |",
    ):
        assert part in page
    for part in ("0 met, 2 missed, 1 not run", "target", "MISSED", "registers"):
        assert part in report.as_text(section)
        assert part not in page


def test_cases_are_chosen_by_whole_name_or_pattern():
    cases = [Case(name, list) for name in ("nms-100", "nms-1000", "stream")]
    assert chosen(cases, []) == cases
    assert chosen(cases, ["nms-100"]) == cases[:1]
    assert chosen(cases, ["nms-*"]) == cases[:2]


def test_a_wrong_answer_fails_the_run_after_the_other_cases_and_writes_nothing(monkeypatch, tmp_path, capsys):
    cases = [
        Case("wrong", lambda rounds: race([scripted("peer", [1], [], answer=[2])], rounds)),
        Case("right", lambda rounds: [Row("right", "peer", faster(2), (1, rounds))]),
    ]
    suite = SimpleNamespace(TITLE="Two cases", method=lambda: "", cases=lambda: cases)
    monkeypatch.setitem(sys.modules, "benchmarks.two", suite)
    monkeypatch.setattr(command, "SUITES", ("two",))
    with pytest.raises(SystemExit, match="nothing was written: wrong"):
        command.main(["--docs", str(tmp_path)])
    printed = capsys.readouterr().out
    assert all(part in printed for part in ("Mismatch: peer: lacks 1", "FAILED", "1 met"))

    command.main(["right", "--docs", str(tmp_path)])
    assert "FAILED" not in capsys.readouterr().out
    assert list(tmp_path.iterdir()) == []
