"""`make soak`: a line for each check, and the exit status 1 if any failed.

Given the names of kinds in limits.py, it checks only those.
"""

import subprocess
import sys

from boxsieve_server.config.settings import Settings
from tests.servers import running_server
from tests.soak import limits
from tests.soak.bystander import bystander
from tests.soak.failover import fail_over
from tests.soak.flood import flood
from tests.soak.interference import abandon_work, keep_quiet, live_camera
from tests.soak.malformed import send_malformed
from tests.soak.overload import HEAVY_WORK, LARGE_BODY, SLOW_LOOP, overload
from tests.soak.processes import MIB, NGINX, on_separate_cores
from tests.soak.upheaval import kill_and_reload

REQUESTS_PER_ROUTE, MALFORMED_COUNT = 50_000, 10_000
CLIENT_COUNT, REQUEST_BYTES = 50, 64 * 10**6
FLAT_BYTES = 8 * MIB
ABANDONED_COUNT, QUIET_COUNT, POOL_COUNT = 12, 127, 100
LONGEST_STOP_S, LONGEST_WAIT_S = 0.1, 0.2
OVERLOAD_SECONDS, KEPT_SHARE = 15, 0.8


def listed(counts):
    return ", ".join(f"{count:,} {name}" for name, count in counts.most_common())


def failover_checks(server, route):
    run = fail_over(server, REQUESTS_PER_ROUTE, behind_nginx=route == "nginx")
    answers = f"of {run.request_count:,} requests, {listed(run.outcomes)}"
    yield f"kill and drain, {route}", run.passed, answers if run.passed else f"{answers}: {run}"
    ours, theirs = run.client_growth_bytes, run.server_growth_bytes
    growth = f"server {theirs / MIB:+.1f} MiB, clients {ours / MIB:+.1f} MiB (at most {FLAT_BYTES // MIB})"
    yield f"memory, {route}", max(ours, theirs) <= FLAT_BYTES, growth


def overload_check(bottleneck, server, job):
    with on_separate_cores(server):
        peak, tally = overload(server, job, OVERLOAD_SECONDS)
    share, sheds = tally.throughput / peak, set(tally.errors) == {"RESOURCE_EXHAUSTED"}
    kept = f"kept {share:.0%} of {peak:,.0f}/s (at least {KEPT_SHARE:.0%}); {listed(tally.errors)}"
    return f"overload, {bottleneck}", sheds and share >= KEPT_SHARE, kept


def flood_check(label, states_size):
    with running_server() as server:  # A new one, whose heap holds nothing from the last flood.
        statuses, rise = flood(server, CLIENT_COUNT, REQUEST_BYTES, states_size)
    budget = Settings().worker_bytes
    served = statuses["OK"] > 0 and set(statuses) <= {"OK", "RESOURCE_EXHAUSTED"}
    sent = f"{CLIENT_COUNT} clients x {REQUEST_BYTES // 10**6} MB: {listed(statuses)}"
    held = f"peak memory {rise / MIB:+.0f} MiB (at most {budget // MIB})"
    return f"flood, {label}", served and rise <= budget, f"{sent}; {held}"


def interference_checks(server):
    def verdict(name, camera, also_passed, what):
        longest = max(camera.waits)
        waited = (
            f"a live stream's {len(camera.waits)} frames waited {longest:.3f} s at most ({LONGEST_WAIT_S})"
        )
        return name, also_passed and longest <= LONGEST_WAIT_S, f"{what}; {waited}"

    after_end = abandon_work(server, ABANDONED_COUNT)
    stopped = f"each of {ABANDONED_COUNT} took at most {after_end:.2f} CPU s after its end ({LONGEST_STOP_S})"
    yield "cancelled calls", after_end <= LONGEST_STOP_S, stopped
    with live_camera(server) as camera:
        abandon_work(server, ABANDONED_COUNT)
    yield verdict("beside long calls", camera, True, f"{ABANDONED_COUNT} calls")
    with live_camera(server) as camera:
        answered = keep_quiet(server, QUIET_COUNT, period_s=6, burst_count=3)
    yield verdict(
        "beside quiet streams", camera, answered == QUIET_COUNT * 6, f"{answered} of their frames answered"
    )


def limit_check(kind, budget, worker_count):
    callers, flags = kind(scale=1), ("--workers", worker_count, "--max-in-flight-bytes", budget)
    with limits.limited_server(*flags) as server, bystander(server.address, limits.TOKEN) as longest_wait:
        outcomes, seconds, rise = limits.run(server, callers)
        wait = longest_wait()
    as_expected = set(outcomes) <= set(callers.outcomes) and (
        "OK" in outcomes or "OK" not in callers.outcomes
    )
    held = f"peak memory {rise / MIB:+.0f} MiB (at most {budget // MIB})"
    return (
        f"{kind.__name__.replace('_', ' ')}, {worker_count} worker{'s' * (worker_count > 1)}",
        as_expected and rise <= budget and wait <= LONGEST_WAIT_S,
        f"{listed(outcomes)} in {seconds:.1f} s; {held}; a frame waited {wait:.3f} s ({LONGEST_WAIT_S})",
    )


def limit_checks(names=()):
    for kind, budget in limits.KINDS.items():
        if not names or kind.__name__ in names:
            yield from (limit_check(kind, budget, worker_count) for worker_count in (1, 2))


def fork_check():
    with running_server("--shared-memory") as server:
        command = [sys.executable, "-m", "tests.client.forking", server.address, "pool", str(POOL_COUNT)]
        outcomes = subprocess.run(command, stdout=subprocess.PIPE, text=True).stdout.split()
    return (
        "forks",
        outcomes == ["right"] * 3,
        f"{POOL_COUNT} pools of two, and their busy parent: {set(outcomes)}",
    )


def workers_check():
    outcomes, by_model, status = kill_and_reload(REQUESTS_PER_ROUTE)
    passed = outcomes == {"right": REQUESTS_PER_ROUTE} and set(by_model) == {"right"} and status == 0
    return (
        "worker killed, reload",
        passed,
        f"{listed(outcomes)}; by model name {listed(by_model)}; exit {status}",
    )


def checks(server):
    yield from interference_checks(server)
    yield from limit_checks()
    yield fork_check()
    yield workers_check()
    yield from failover_checks(server, "direct")
    if NGINX:
        yield from failover_checks(server, "nginx")
    else:
        yield "kill and drain, nginx", False, "not run: install nginx"

    outcomes = send_malformed(server, MALFORMED_COUNT)
    yield "malformed requests", outcomes == {"refused": MALFORMED_COUNT}, listed(outcomes)

    yield overload_check("workers", server, HEAVY_WORK)
    with running_server(program=["-c", SLOW_LOOP]) as slowed:
        yield overload_check("event loop", slowed, LARGE_BODY)

    yield flood_check("stated size", states_size=True)
    yield flood_check("unstated size", states_size=False)


def main(names):
    verdicts = []
    with running_server() as server:
        for name, passed, figures in limit_checks(names) if names else checks(server):
            print(f"{name:<36}{'PASSED' if passed else 'FAILED':<8}{figures}", flush=True)
            verdicts.append(passed)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
