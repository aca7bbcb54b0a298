"""Latency against throughput, as an SVG with one line for each percentile."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from xml.sax.saxutils import escape

from boxsieve_client.load.report import StageReport

_WIDTH, _HEIGHT = 800, 480
_LEFT, _RIGHT, _TOP, _BOTTOM = 70, 700, 70, 420
_COLOURS = {"p99.9": "#cc79a7", "p99": "#d55e00", "p90": "#009e73", "p50": "#0072b2"}


@dataclass(frozen=True)
class _Axes:
    """Throughput runs linearly from zero. Latency is logarithmic, since a tail spans decades."""

    throughputs: Sequence[float]
    latencies: Sequence[float]

    def x(self, throughput: float) -> float:
        return _LEFT + (_RIGHT - _LEFT) * throughput / self.throughputs[-1]

    def y(self, latency: float) -> float:
        low, high = self.latencies[0], self.latencies[-1]
        return _BOTTOM - (_BOTTOM - _TOP) * math.log(max(latency, low) / low) / math.log(high / low)


def render_chart(stages: Sequence[StageReport], subtitle: str) -> str:
    """`subtitle` must be printable. A stage without a good answer has no latency, and is left out."""
    answered = [stage for stage in stages if stage.latency_ms]
    latencies = [stage.latency_ms[name] for stage in stages if stage.latency_ms for name in _COLOURS]
    axes = _Axes(
        _linear_ticks(max([1, *(stage.throughput for stage in answered)])),
        _log_ticks(min(latencies, default=1), max(latencies, default=10)),
    )
    parts = [
        f'<svg xmlns="http://www.w3.org/2000/svg" width="{_WIDTH}" height="{_HEIGHT}" '
        f'viewBox="0 0 {_WIDTH} {_HEIGHT}" font-family="sans-serif" font-size="12" fill="#333">',
        '<rect width="100%" height="100%" fill="white"/>',
        _text(_LEFT, 28, "Latency against throughput", "start", 'font-size="17" font-weight="bold"'),
        _text(_LEFT, 48, subtitle, "start"),
        *_grid(axes),
        *_curves(axes, answered),
        *_stage_labels(axes, answered),
        "</svg>\n",
    ]
    return "\n".join(parts)


def _round_numbers() -> list[float]:
    return [digit * 10.0**power for power in range(-3, 10) for digit in (1, 2, 5)]


def _linear_ticks(highest: float) -> list[float]:
    step = next(step for step in _round_numbers() if highest / step <= 8)
    return [step * number for number in range(math.floor(highest * 1.04 / step) + 2)]


def _log_ticks(lowest: float, highest: float) -> list[float]:
    """Round numbers that enclose the values, with room beneath for the stages' labels."""
    numbers = _round_numbers()
    first = max((number for number in numbers if number <= lowest / 1.4), default=numbers[0])
    last = min(number for number in numbers if number > max(highest, first))
    return [number for number in numbers if first <= number <= last]


def _text(x: float, y: float, text: str, anchor: str = "middle", style: str = "") -> str:
    return f'<text x="{x:.1f}" y="{y:.1f}" text-anchor="{anchor}" {style}>{escape(text)}</text>'


def _grid(axes: _Axes) -> Iterator[str]:
    for tick in axes.throughputs:
        yield f'<path d="M{axes.x(tick):.1f} {_TOP}V{_BOTTOM}" stroke="#e4e4e4"/>'
        yield _text(axes.x(tick), _BOTTOM + 18, f"{tick:,g}")
    for tick in axes.latencies:
        yield f'<path d="M{_LEFT} {axes.y(tick):.1f}H{_RIGHT}" stroke="#e4e4e4"/>'
        yield _text(_LEFT - 8, axes.y(tick) + 4, f"{tick:,g}", "end")
    yield _text((_LEFT + _RIGHT) / 2, _BOTTOM + 42, "good answers a second")
    yield _text(-(_TOP + _BOTTOM) / 2, 20, "latency, ms", style='transform="rotate(-90)"')


def _curves(axes: _Axes, stages: Sequence[StageReport]) -> Iterator[str]:
    for row, (name, colour) in enumerate(_COLOURS.items()):
        points = [(axes.x(s.throughput), axes.y(s.latency_ms[name])) for s in stages if s.latency_ms]
        path = " ".join(f"{x:.1f},{y:.1f}" for x, y in points)
        yield f'<polyline id="{name}" points="{path}" fill="none" stroke="{colour}" stroke-width="2"/>'
        legend = (_RIGHT + 24, _TOP + 8 + 22 * row)
        for x, y in (*points, legend):
            yield f'<circle cx="{x:.1f}" cy="{y:.1f}" r="4" fill="{colour}"/>'
        yield _text(legend[0] + 12, legend[1] + 4, name, "start")


def _stage_labels(axes: _Axes, stages: Sequence[StageReport]) -> Iterator[str]:
    for stage in stages:
        failed = 1 - stage.answered / stage.requests
        label = stage.label + (f", {failed:.1%} failed" if failed else "")
        y = axes.y((stage.latency_ms or {})["p50"]) + 18
        yield _text(
            axes.x(stage.throughput),
            y,
            label,
            style='font-size="11" stroke="white" stroke-width="4" paint-order="stroke"',
        )
