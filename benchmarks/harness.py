"""Checks each contender's answer, then times the contenders in turn, round after round."""

import gc
import operator
import time
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import cycle
from statistics import median
from typing import Any

from benchmarks.checks import Mismatch

OURS = "boxsieve"
ROUNDS = 15
BURST_SECONDS = 0.03
SLOW_SECONDS = 1.0

Call = Callable[[], Any]
Clock = Callable[[Call], float]
"""Runs a call as often as it likes, and returns the seconds that one takes."""


def wall_clock(call: Call, seconds: float = BURST_SECONDS) -> float:
    """The median over a burst of calls."""
    samples: list[float] = []
    end = time.perf_counter() + seconds
    while (start := time.perf_counter()) < end or not samples:
        call()
        samples.append(time.perf_counter() - start)
    return median(samples)


@dataclass(frozen=True)
class Contender:
    """Only `call` is timed.

    Attributes:
        check: Takes what `call` returned, and raises `Mismatch` or returns a remark, which may be empty.
            None for a yardstick that computes no answer, or for the one that others are checked against.
        may_run_once: It compiles nothing on its first call, so if that is slow it stands as its time.
    """

    name: str
    call: Call
    check: Callable[[Any], str] | None
    clock: Clock = wall_clock
    may_run_once: bool = False


def in_turn(line_ups: Iterable[Sequence[Contender]]) -> list[Contender]:
    """From the same contenders on each of several inputs, contenders that take the next input at each call.

    A branch predictor learns an input that is repeated, which no real stream allows.
    """
    return [_rotating(turns) if len(turns) > 1 else turns[0] for turns in zip(*line_ups, strict=True)]


def _rotating(turns: Sequence[Contender]) -> Contender:
    def check_each(_: Any) -> str:
        return max((turn.check(turn.call()) for turn in turns if turn.check), default="")

    answers = map(operator.call, cycle(turn.call for turn in turns))
    return replace(turns[0], call=partial(next, answers), check=check_each)


@dataclass(frozen=True)
class Timing:
    seconds: float
    remark: str = ""
    ran_once: bool = False


def race(contenders: Sequence[Contender], rounds: int) -> dict[str, Timing]:
    """Each contender's median over the rounds."""
    first_calls = {contender.name: _checked_call(contender) for contender in contenders}
    quick = [c for c in contenders if not (c.may_run_once and first_calls[c.name].seconds > SLOW_SECONDS)]
    samples: dict[str, list[float]] = {contender.name: [] for contender in quick}
    gc.collect()
    gc.freeze()  # Or a full collection walks every peer's modules inside someone's call.
    for number in range(rounds):
        lead = number % len(quick)
        for contender in quick[lead:] + quick[:lead]:
            samples[contender.name].append(contender.clock(contender.call))
    gc.unfreeze()
    # The second check catches a contender that changes its input, and so was timed on other work.
    return first_calls | {c.name: Timing(median(samples[c.name]), _checked_call(c).remark) for c in quick}


def _checked_call(contender: Contender) -> Timing:
    start = time.perf_counter()
    answer = contender.call()
    seconds = time.perf_counter() - start
    try:
        return Timing(seconds, contender.check(answer) if contender.check else "", ran_once=True)
    except Mismatch as error:
        raise Mismatch(f"{contender.name}: {error}") from None
