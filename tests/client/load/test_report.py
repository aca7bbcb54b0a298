import pytest

from boxsieve_client.cli.load_objectives import Objectives
from boxsieve_client.load.chart import draw_chart, save_chart
from boxsieve_client.load.report import summarise
from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import Outcome, Tally


def report(milliseconds=2, throughput=100, errors=(), lag_ms=None, good=100, **fields):
    tally = Tally(throughput=throughput, elapsed_s=1, **fields)
    for _ in range(good):
        tally.record(0, Outcome(milliseconds / 1e3))
    for status in errors:
        tally.record(0, Outcome(0, status))
    if lag_ms is not None:
        tally.send_lag.record(lag_ms / 1e3)
    return summarise(Stage(in_flight=4, warm_up_s=0, duration_s=1), tally)


@pytest.mark.parametrize(
    ("fields", "warning"),
    [
        ({"busy_share": 0.5, "lag_ms": 0.2}, None),
        ({"milliseconds": 50, "lag_ms": 3}, None),
        ({"busy_share": 0.97}, "the tester is the bottleneck: a worker used 97% of a core"),
        ({"milliseconds": 10, "lag_ms": 8}, "the tester is the bottleneck: it sent 8.0 ms late"),
        ({"starved_share": 0.4}, "the tester is a bottleneck: it waited for a core 40%"),
        ({"held_count": 12}, "12 requests waited"),
    ],
)
def test_warnings(fields, warning):
    assert [text[: len(warning or "")] for text in report(**fields).warnings] == (
        [warning] if warning else []
    )


@pytest.mark.parametrize(
    ("objectives", "stages", "miss"),
    [
        ({}, [{"errors": ["UNAVAILABLE"]}], None),
        ({}, [{"errors": ["WRONG_ANSWER"]}], "differ from the local run"),
        ({"max_error_rate": 0.5}, [{"errors": ["WRONG_ANSWER"]}], "differ from the local run"),
        ({}, [{"good": 0, "errors": ["UNAVAILABLE"]}], "no request got a good answer"),
        ({"max_p99_ms": 2}, [{}], None),
        ({"max_p99_ms": 1.5}, [{"milliseconds": 1}, {}], "p99 latency is 2 ms, over 1.5 ms"),
        ({"max_p99_ms": 5}, [{"errors": ["RESOURCE_EXHAUSTED"]}], "the error rate is 0.0099"),
        ({"max_error_rate": 0.01}, [{"errors": ["UNAVAILABLE"]}], None),
        ({"max_error_rate": 0}, [{"errors": ["UNAVAILABLE"]}], "the error rate"),
        ({"min_throughput": 150}, [{}, {"throughput": 200}], None),
        ({"min_throughput": 150}, [{}], "reached 100/s, short of 150/s"),
    ],
)
def test_objectives(objectives, stages, miss):
    missed = Objectives(**objectives).missed([report(**fields) for fields in stages])
    assert len(missed) == bool(miss)
    assert not miss or miss in missed[0]


def test_the_chart_has_a_line_for_each_percentile_and_its_title_stays_text(tmp_path):
    stages = [report(1, 100), report(2, 200), report(good=0, errors=["UNAVAILABLE"])]
    chart = draw_chart(stages, "<b>$a$ model")
    lines = {line.get_label(): line.get_xydata().tolist() for line in chart.axes[0].lines}
    assert lines == {name: [[100, 1], [200, 2]] for name in ("p50", "p90", "p99", "p99.9")}
    save_chart(chart, tmp_path / "out.svg")
    assert "&lt;b&gt;$a$ model" in (tmp_path / "out.svg").read_text()


def test_a_chart_of_nothing_is_still_a_chart(tmp_path):
    save_chart(draw_chart([report(good=0, errors=["INTERNAL"])], ""), tmp_path / "out.png")
    assert (tmp_path / "out.png").read_bytes().startswith(b"\x89PNG")
