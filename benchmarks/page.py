"""The live page of a plan of 1,000 tasks, one of which adds 20,000 lines."""

import http.client
import json
import re
import statistics
import threading
import time
from functools import partial

from benchmarks.rig import Figure, p95, scratch_project, seconds
from benchmarks.scale import QUICK_AGENT, quick_tasks
from tests.support.swarm import task
from tests.support.web import Web

TASKS, LINES = 1000, 20_000
VIEWS = ("/", "/review", "/report", "/tasks/T-long")


def _follow(web, shown_at):
    """Note when the page was first told of each number of tasks that are done."""
    link = http.client.HTTPConnection("127.0.0.1", web.port)
    link.request("GET", f"/?token={web.token}", headers={"Accept": "text/event-stream"})
    for line in link.getresponse():
        regions = json.loads(line[5:]) if line.startswith(b"data:") else {}
        if done := re.search(r'id="done">(\d+)', regions.get("status", "")):
            for count in range(len(shown_at), int(done[1]) + 1):
                shown_at[count] = time.time()
            if len(shown_at) > TASKS + 1:
                return


def page():
    with scratch_project() as project:
        code = "".join(f'value_{n} = compute("text", {n})  # a remark\n' for n in range(LINES))
        (project.shared / "long.py").write_text(code)
        long = task("long", touches=["long.py"], gates=["test -f long.py"])
        agent = f'cue go; if [ $T = long ]; then cp "$S/long.py" .; else {QUICK_AGENT}; fi'
        project.write([long, *quick_tasks(TASKS - 1)], agent)
        lead, shown_at = project.start(), {}
        project.wait_for("launch")
        with Web(project) as web:
            follower = threading.Thread(target=_follow, args=[web, shown_at], daemon=True)
            follower.start()
            project.wait(lambda: shown_at)
            project.cue("go")
            assert lead.wait() == 0, project.output
            follower.join()
        landings = enumerate(project.facts("landed"), 1)
        delays = [shown_at[count] - landed["at"] for count, landed in landings]
        detail = f"The median is {statistics.median(delays):.2f} s"
        yield Figure("1,000 tasks, a landing until it is on the page", p95(delays), 1, "s", detail)

        status = statistics.median(seconds(partial(project.cli, "status")) for _ in range(3))
        with Web(project) as web:
            for path in VIEWS:
                first = seconds(partial(web.request, path))
                detail = f"{first:.2f} s at its first request, against {status:.2f} s"
                yield Figure(f"{path}, against `status`", first / status, 1, "times", detail)
