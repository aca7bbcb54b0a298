import math
from dataclasses import asdict, replace

from benchmarks.gpu import workloads
from boxsieve.running.cuda import tuning
from scripts import gpu_tune

START = tuning.Tuning()


def distance_from(ideal):
    """Costs that fall with every step towards `ideal`."""

    def steps(candidate):
        pairs = zip(asdict(candidate).values(), asdict(ideal).values(), strict=True)
        return sum(abs(math.log2(ours / theirs)) for ours, theirs in pairs)

    return lambda candidates: ((each, 1.2 ** (steps(each) - steps(START))) for each in candidates)


def test_every_constant_is_swept():
    swept = {name for each in gpu_tune.neighbours(START) for name in gpu_tune.differences(START, each)}
    assert swept == set(asdict(START))


def test_the_search_walks_to_the_best_set():
    ideal = replace(START, threads=START.threads // 2, busy_threads=START.busy_threads * 8)
    best, cost = gpu_tune.search(START, distance_from(ideal), math.inf)
    assert (best, cost) == (ideal, 1.2**-4)


def test_nothing_is_measured_after_the_deadline():
    assert gpu_tune.search(START, costs_of=None, deadline=0) == (START, 1)


def test_a_set_that_gives_a_wrong_answer_on_cuda_is_reported_and_never_chosen(capsys):
    right, wrong = (replace(START, busy_threads=START.busy_threads * factor) for factor in (2, 4))
    sound = workloads.nms(100)
    faulty = sound._replace(function=lambda *arrays: sound.function(*arrays)[int(wrong == tuning.ACTIVE) :])
    bench = gpu_tune.Bench([faulty], clock=lambda _: 1 / tuning.ACTIVE.busy_threads)
    assert list(bench.costs([wrong, right])) == [(right, 0.5)]
    assert (bench.wrong, tuning.ACTIVE) == ([wrong], START)
    assert "WRONG" in capsys.readouterr().out
