"""The lead's own pane: its keys, its notifications, and its place."""

from orchestrator.model import wire
from tests.herdr.swarm import PLAN
from tests.support.swarm import task

# The claim that drops the last lane is on its way when the lead leaves. It lets a release pass.
SLOW_CLAIM = """\
import pathlib, sys, threading
if "run" in sys.orig_argv:
    from orchestrator.herdr.presence import HerdrPresence as Presence
    from orchestrator.herdr.peers.record import PeersRecord
    claim, release, leave = PeersRecord.claim, PeersRecord.release, Presence.release
    leaving, released, shared = threading.Event(), threading.Event(), pathlib.Path({shared!r})
    def slowly(self, me, lanes, succession):
        if lanes or not (shared / "go").exists():
            return claim(self, me, lanes, succession)
        (shared / "claiming").touch()
        leaving.wait(), released.wait(2)
        claim(self, me, lanes, succession)
        (shared / "claimed").touch()
    PeersRecord.claim = slowly
    PeersRecord.release = lambda *given: (release(*given), released.set())
    Presence.release = lambda *given: (leaving.set(), leave(*given))
"""


def test_pasted_control_keys_are_dropped_and_a_pressed_ctrl_c_pauses(swarm):
    swarm.write([task("a")], "cue never")
    swarm.run_in_pane()
    swarm.marked("started-a-1")
    sender = "local:w9:p9"
    for key in "\x03\x1a\x1c":
        swarm.paste(f"Before {key} after. " + wire.notice("Bad.", sender, wire.new_id()))
    swarm.paste(wire.notice("Good.", sender, wire.new_id()))
    swarm.wait_for("message", text="Good.")

    assert swarm.cli("logs").stdout.count("dropped a paste") == 3
    assert (swarm.facts("paused"), len(swarm.facts("lead"))) == ([], 1)
    swarm.server.client.call("pane.send_keys", pane_id=swarm.lead_pane, keys=["ctrl+c"])
    swarm.wait_for("released", why="paused")


def test_notifications_that_come_together_are_all_shown(swarm):
    shown = swarm.server.show_notifications()
    swarm.write([task("a"), task("b")], 'swarmlead notify lead "blocked C3 which colour"')
    swarm.run_in_pane("run", "--no-wait", pane=swarm.server.pane)
    assert swarm.marked("exit") == "3"
    assert sorted(each["body"][:3] for each in shown[:2]) == ["T-a", "T-b"]
    assert [each["title"] for each in shown[2:]] == ["demo cannot go on without you or a reset"]


def test_the_peers_record_follows_a_moved_lead_and_a_moved_deputy(swarm):
    swarm.plan([task("a")], "cue go; finish; answer")
    swarm.run_in_pane()
    swarm.pane_of("a")
    deputy = swarm.deputy()["address"]

    def record_has(**wanted):
        swarm.wait(lambda: wanted.items() <= (swarm.peers.record(PLAN) or {}).items())

    record_has(lead=wire.address_of(swarm.lead_pane), succession=[deputy])
    record_has(lead=wire.address_of(swarm.server.move(swarm.lead_pane)), succession=[deputy])
    moved = wire.address_of(swarm.server.move(wire.pane_of(deputy)))
    record_has(succession=[moved])
    swarm.cli("lead", "handover")
    record_has(lead=moved)
    swarm.finishes()
    record_has(lead=None)
    assert swarm.facts("warned") == []


def test_only_a_pane_can_take_over_interactive_lanes_and_the_old_lead_then_follows(swarm):
    swarm.plan([task("a")], "cue never")
    swarm.run_in_pane()
    swarm.pane_of("a")
    assert "this is no Herdr pane" in swarm.cli("lead", "takeover", code=2).stderr
    swarm.cli("lead", "takeover", env=swarm.server.env)

    def label():
        return swarm.server.client.call("pane.get", pane_id=swarm.lead_pane)["pane"][
            "display_agent"
        ]

    swarm.wait(lambda: label() == "swarmlead following")


def test_an_update_of_the_peers_record_does_not_outlast_the_release(swarm):
    (swarm.shared / "sitecustomize.py").write_text(SLOW_CLAIM.format(shared=str(swarm.shared)))
    swarm.plan([task("a", gates=[swarm.held_gate("claiming")])], "cue go; finish; answer")
    swarm.run_in_pane(env={"PYTHONPATH": str(swarm.shared)})
    swarm.wait(lambda: (swarm.peers.record(PLAN) or {}).get("lanes"))
    swarm.finishes()
    swarm.marked("claimed"), swarm.marked("exit")
    assert swarm.peers.record(PLAN)["lead"] is None
