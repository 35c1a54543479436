"""How long a takeover from another host takes. It needs what `make test-postgres` does."""

import tempfile
import time
from pathlib import Path

from benchmarks.rig import Figure
from tests.hosts.team import Team
from tests.support.swarm import task

ROUNDS = 10


def _until_adopted(after, *, with_disk):
    with tempfile.TemporaryDirectory() as folder, Team(Path(folder)) as team:
        a, b, c = team.plan("abc", [task(name) for name in "abc"], "exec sleep 600")
        team.begin(a, b, c)
        for name in "abc":
            a.marked(f"started-{name}-1")
        time.sleep(after)
        struck_at = time.time()
        team.network.cut("a")
        if with_disk:
            a.lose()
        return b.wait_for("adopted", epoch=2)["at"] - struck_at


def host_takeover():
    for name, with_disk in (("Lead's host lost", True), ("Lead's host cut off", False)):
        # The rounds strike at every point between two renewals of the lease.
        times = [_until_adopted(n / ROUNDS, with_disk=with_disk) for n in range(ROUNDS)]
        yield Figure(f"{name}, worst", max(times), 10, "s", f"Best {min(times):.2f} s")
