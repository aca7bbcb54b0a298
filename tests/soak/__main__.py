"""`make soak`: a line for each check, and the exit status 1 if any failed."""

import sys

from boxsieve_server.config.settings import Settings
from tests.servers import running_server
from tests.soak.failover import fail_over
from tests.soak.flood import flood
from tests.soak.malformed import send_malformed
from tests.soak.overload import HEAVY_WORK, LARGE_BODY, SLOW_LOOP, overload
from tests.soak.processes import MIB, NGINX, on_separate_cores

REQUESTS_PER_ROUTE, MALFORMED_COUNT = 50_000, 10_000
CLIENT_COUNT, REQUEST_BYTES = 50, 64 * 10**6
FLAT_BYTES = 8 * MIB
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
    budget = Settings().max_in_flight_bytes
    served = statuses["OK"] > 0 and set(statuses) <= {"OK", "RESOURCE_EXHAUSTED"}
    sent = f"{CLIENT_COUNT} clients x {REQUEST_BYTES // 10**6} MB: {listed(statuses)}"
    held = f"peak memory {rise / MIB:+.0f} MiB (at most {budget // MIB})"
    return f"flood, {label}", served and rise <= budget, f"{sent}; {held}"


def checks(server):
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


def main():
    verdicts = []
    with running_server() as server:
        for name, passed, figures in checks(server):
            print(f"{name:<24}{'PASSED' if passed else 'FAILED':<8}{figures}", flush=True)
            verdicts.append(passed)
    return int(not all(verdicts))


if __name__ == "__main__":
    sys.exit(main())
