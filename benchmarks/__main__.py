"""`python -m benchmarks [NAME...]` runs them all, or those named. It exits 1 on a missed target."""

import sys

from benchmarks import hosts, latency, page, real, scale, throughput

ALL = {
    each.__name__: each
    for each in (
        throughput.trivial_gates,
        throughput.slow_gates,
        throughput.uneven,
        latency.takeover,
        hosts.host_takeover,
        latency.handoff,
        latency.notify,
        scale.idle,
        scale.tasks,
        scale.large_repository,
        page.page,
        real.instant_agents,
        real.slow_agents,
    )
}

if unknown := set(sys.argv[1:]) - ALL.keys():
    sys.exit(f"no benchmark is called {', '.join(sorted(unknown))}; there are {', '.join(ALL)}")
missed = False
for name in sys.argv[1:] or ALL:
    for figure in ALL[name]():
        print(figure, flush=True)
        missed = missed or figure.missed
sys.exit(missed)
