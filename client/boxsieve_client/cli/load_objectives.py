"""The flags of `boxsieve load` that say what counts as passing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Annotated

from boxsieve.engine import checks
from boxsieve_client.cli.flags import flag_name, option
from boxsieve_client.load.report import StageReport
from boxsieve_client.load.tally import PERCENTILES, WRONG_ANSWER

_option = partial(option, panel="Objectives: exit with 3 if one is missed")


@dataclass
class Objectives:
    max_p50_ms: Annotated[float | None, _option("MS", "In every stage.")] = None
    max_p90_ms: Annotated[float | None, _option("MS", "In every stage.")] = None
    max_p99_ms: Annotated[float | None, _option("MS", "In every stage.")] = None
    max_p999_ms: Annotated[float | None, _option("MS", "For p99.9, in every stage.")] = None
    min_throughput: Annotated[float | None, _option("X", "Good answers a second, in the best stage.")] = None
    max_error_rate: Annotated[
        float | None, _option("0..1", "In every stage.", "0 if another objective is set")
    ] = None

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not None:
                checks.number(flag_name(name), value, 0, 1 if name == "max_error_rate" else 1e9)

    def missed(self, stages: Sequence[StageReport]) -> list[str]:
        missed = [f"{stage.label}: {miss}" for stage in stages for miss in self._missed_in(stage)]
        best = max((stage.throughput for stage in stages), default=0)
        if self.min_throughput is not None and best < self.min_throughput:
            missed.append(f"throughput reached {best:g}/s, short of {self.min_throughput:g}/s")
        return missed

    def _missed_in(self, stage: StageReport) -> Iterator[str]:
        if wrong := stage.errors.get(WRONG_ANSWER):
            yield f"{wrong:,} answers differ from the local run"
        if stage.latency_ms is None:
            yield "no request got a good answer"
            return
        for name in PERCENTILES:
            limit = getattr(self, f"max_{name.replace('.', '')}_ms")
            if limit is not None and stage.latency_ms[name] > limit:
                yield f"{name} latency is {stage.latency_ms[name]:g} ms, over {limit:g} ms"
        # Latency counts only good answers, so a server must not meet an objective by refusing requests.
        stated = any(value is not None for value in vars(self).values())
        error_rate, allowed = (stage.requests - stage.answered) / stage.requests, self.max_error_rate or 0
        if stated and error_rate > allowed:
            yield f"the error rate is {error_rate:.3g}, over {allowed:g} (--max-error-rate)"
