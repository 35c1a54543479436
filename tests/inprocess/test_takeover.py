"""What other commands see while a deputy takes over."""

from types import SimpleNamespace

from orchestrator.core import facts
from orchestrator.lead import roster
from orchestrator.lead.leadership import Leadership
from orchestrator.system.processes import Process
from tests.inprocess.bench import GONE
from tests.support.swarm import task


def test_a_plan_counts_as_led_all_through_a_takeover(project):
    project.write([task("a")])
    records = project.record(facts.Lead(how="claim", address="old", epoch=1, **GONE._asdict()))
    me, seen = Process.current(), []
    roster.enrol(records.layout, me, None, deputy=True)
    deputies = SimpleNamespace(ensure=lambda: seen.append(roster.is_led(records)))
    lead = facts.Lead(how="takeover", address="new", **me._asdict())
    assert Leadership(records).take(records.lead_status(), lead, deputies)
    assert (seen, roster.is_led(records), roster.waiters(records.layout)) == ([True], True, [])
