from xml.etree import ElementTree

import pytest

from boxsieve_client.load.chart import render_chart
from boxsieve_client.load.report import Objectives, summarise
from boxsieve_client.load.stages import Stage
from boxsieve_client.load.tally import Outcome, Tally

SVG = "{http://www.w3.org/2000/svg}"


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
        ({"max_latency_ms": {"p99": 2}}, [{}], None),
        ({"max_latency_ms": {"p99": 1.5}}, [{"milliseconds": 1}, {}], "p99 latency is 2 ms, over 1.5 ms"),
        ({"max_latency_ms": {"p99": 5}}, [{"errors": ["RESOURCE_EXHAUSTED"]}], "the error rate is 0.0099"),
        ({"max_error_rate": 0.01}, [{"errors": ["UNAVAILABLE"]}], None),
        ({"max_error_rate": 0}, [{"errors": ["UNAVAILABLE"]}], "the error rate"),
        ({"min_throughput": 150}, [{}, {"throughput": 200}], None),
        ({"min_throughput": 150}, [{}], "reached 100/s, short of 150/s"),
    ],
)
def test_objectives(objectives, stages, miss):
    missed = Objectives(**{"max_latency_ms": {}} | objectives).missed([report(**fields) for fields in stages])
    assert len(missed) == bool(miss)
    assert not miss or miss in missed[0]


def test_the_chart_puts_more_throughput_right_and_more_latency_up():
    stages = [report(1, 100), report(10, 200), report(100, 300), report(good=0, errors=["UNAVAILABLE"])]
    chart = ElementTree.fromstring(render_chart(stages, "<b>&model"))
    assert "<b>&model" in [text.text for text in chart.iter(f"{SVG}text")]
    lines = {line.get("id"): line.get("points") for line in chart.iter(f"{SVG}polyline")}
    assert set(lines) == {"p50", "p90", "p99", "p99.9"}
    (x0, y0), (x1, y1), (x2, y2) = (map(float, point.split(",")) for point in lines["p50"].split())
    assert 0 < x0 < x1 < x2 < int(chart.get("width"))
    assert 0 < y2 < y1 < y0 < int(chart.get("height"))
    assert (x1 - x0, y1 - y0) == pytest.approx((x2 - x1, y2 - y1), abs=0.3)


@pytest.mark.parametrize(
    "fields", [{"milliseconds": 0, "throughput": 0}, {"good": 0, "errors": ["INTERNAL"]}]
)
def test_a_chart_of_next_to_nothing_is_still_a_chart(fields):
    assert ElementTree.fromstring(render_chart([report(**fields)], "")).tag == f"{SVG}svg"
