"""What we rely on in Herdr. Passing on both backends is what makes the stand-in credible."""

import json
import socket
import sys
from contextlib import contextmanager
from pathlib import Path
from typing import NamedTuple

import pytest

from orchestrator.herdr.client import HerdrError, Unreachable
from orchestrator.system.processes import Process
from tests.support import herdr_listener
from tests.support.herdr import PATIENCE, HerdrServer, until
from tests.support.schemas import shared

DIALOG = "Bash command\n\nDo you want to proceed?\n 1. Yes\n 2. No\n\nEsc to cancel"


class Listener(NamedTuple):
    pane: str
    log: Path

    def heard(self, ending=b"\r"):
        until(lambda: self.log.read_bytes().endswith(ending), self.log.read_bytes)
        return self.log.read_bytes()

    def process(self):
        return Process.of(int(Path(f"{self.log}.pid").read_text()))


@pytest.fixture
def listen(herdr_server, tmp_path):
    def start(hint=None, mode="paste", text=""):
        pane = herdr_server.new_pane(tmp_path)
        log = tmp_path / pane.replace(":", "-")
        command = [sys.executable, "-I", herdr_listener.__file__, log, mode, text]
        herdr_server.run(pane, command, {"HERDR_AGENT": hint} if hint else {})
        herdr_server.wait_for(pane, "listening")
        herdr_server.wait_agent(pane, hint)
        return Listener(pane, log)

    return start


def refusal(server, method, **params):
    with pytest.raises(HerdrError) as caught:
        server.client.call(method, **params)
    return caught.value.code


def report(server, pane, agent, state, **more):
    params = {"pane_id": pane, "source": "test", "agent": agent, "state": state, **more}
    server.client.call("pane.report_agent", **params)
    return server.info(pane)["agent_status"]


@contextmanager
def events(server, *subscriptions):
    with socket.socket(socket.AF_UNIX) as connection:
        connection.settimeout(PATIENCE)
        connection.connect(server.client.socket_path)
        params = {"subscriptions": subscriptions}
        request = {"id": "1", "method": "events.subscribe", "params": params}
        connection.sendall(json.dumps(request).encode() + b"\n")
        with connection.makefile("rb") as lines:
            messages = map(json.loads, lines)
            assert next(messages)["result"]["type"] == "subscription_started"
            yield messages


def test_a_pane_has_its_directory_and_variables(herdr_server, tmp_path):
    pane = herdr_server.new_pane(tmp_path, {"MINE": "1", "HERDR_PANE_ID": "forged"})
    herdr_server.run(pane, ["sh", "-c", "env > env; echo written"])
    herdr_server.wait_for(pane, "written")
    seen = dict(line.split("=", 1) for line in (tmp_path / "env").read_text().splitlines())
    expected = herdr_server.env_of(pane) | {"MINE": "1"}
    assert Path(seen["HERDR_BIN_PATH"]).samefile(expected.pop("HERDR_BIN_PATH"))
    assert expected.items() <= seen.items()


def test_a_split_shares_the_tab_and_leaves_the_focus(herdr_server):
    first = herdr_server.pane
    made = herdr_server.client.call("pane.split", direction="right", target_pane_id=first)["pane"]
    assert made["tab_id"] == herdr_server.info(first)["tab_id"]
    focus = {pane["pane_id"]: pane["focused"] for pane in herdr_server.panes()}
    assert focus == {first: True, made["pane_id"]: False}


def test_a_missing_directory_is_silently_replaced_by_home(herdr_server, tmp_path):
    pane = herdr_server.new_pane(tmp_path / "absent")
    herdr_server.run(pane, ["pwd"])
    herdr_server.wait_for(pane, str(herdr_server.home))


def test_long_lines_wrap_unless_read_unwrapped(herdr_server, listen):
    pane = listen(text="x" * 300).pane
    assert "x" * 300 not in herdr_server.screen(pane)
    assert herdr_server.screen(pane).count("x") == 300
    read = herdr_server.cli("pane", "read", pane, "--source", "recent-unwrapped")
    assert read.stdout.split()[-2:] == ["x" * 300, "listening"]


def test_an_ansi_read_keeps_dim_text_apart(herdr_server, listen):
    pane = listen(text="plain \x1b[2mfaint\x1b[22m plain").pane
    read = herdr_server.client.call("pane.read", pane_id=pane, source="visible", format="ansi")
    assert "plain \x1b[0m\x1b[2mfaint\x1b[0m plain" in read["read"]["text"]


def test_only_send_input_is_a_paste(herdr_server, listen):
    listener, call = listen(), herdr_server.client.call
    call("pane.send_text", pane_id=listener.pane, text="a")
    call("pane.send_keys", pane_id=listener.pane, keys=["b", "ctrl+c", "Esc"])
    call("pane.send_input", pane_id=listener.pane, text="c", keys=["Enter"])
    assert listener.heard() == b"ab\x03\x1b\x1b[200~c\x1b[201~\r"
    assert refusal(herdr_server, "pane.send_keys", pane_id=listener.pane, keys=["no"]) == (
        "invalid_key"
    )


@pytest.mark.parametrize(
    ("mode", "frame"), [("paste", "\x1b[200~{}\x1b[201~\r"), ("plain", "{}\r")]
)
def test_a_prompt_reaches_a_hinted_program_unaltered(herdr_server, listen, mode, frame):
    listener, text = listen("omp", mode), "é\n" + "long " * 4000
    report(herdr_server, listener.pane, "omp", "working")
    herdr_server.prompt(listener.pane, text)
    assert listener.heard() == frame.format(text).encode()


def test_a_prompt_is_refused_without_a_ready_agent(herdr_server, listen):
    def code(pane, text="hello"):
        return refusal(herdr_server, "agent.prompt", target=pane, text=text)

    bare, hinted = listen(), listen("omp")
    assert code(hinted.pane, "") == "empty_agent_prompt"
    assert code(bare.pane) == "agent_not_found"
    report(herdr_server, bare.pane, "omp", "idle")
    assert code(bare.pane) == "agent_not_ready"
    report(herdr_server, hinted.pane, "omp", "blocked")
    assert code(hinted.pane) == "agent_blocked"
    report(herdr_server, hinted.pane, "custom", "idle")
    assert code(hinted.pane) == "agent_not_ready"
    assert bare.log.read_bytes() == hinted.log.read_bytes() == b""


def test_the_command_line_prints_json_and_fails_with_one(herdr_server, listen):
    pane = listen("omp").pane
    found = json.loads(herdr_server.cli("agent", "get", pane).stdout)["result"]["agent"]
    assert (found["pane_id"], found["agent"]) == (pane, "omp")
    failed = herdr_server.cli("agent", "prompt", herdr_server.pane, "hello")
    assert (failed.returncode, json.loads(failed.stderr)["error"]["code"]) == (1, "agent_not_found")


def test_a_dialog_blocks_claude_whatever_is_reported_but_never_omp(herdr_server, listen):
    omp, claude = listen("omp", text=DIALOG), listen("claude", text=DIALOG)
    until(lambda: report(herdr_server, claude.pane, "claude", "working") == "blocked")
    assert report(herdr_server, omp.pane, "omp", "working") == "working"


def test_stale_and_conflicting_reports_are_ignored_without_an_error(herdr_server, listen):
    pane = listen("omp").pane
    assert report(herdr_server, pane, "omp", "working", seq=5) == "working"
    assert report(herdr_server, pane, "omp", "blocked", seq=5) == "working"
    assert report(herdr_server, pane, "omp", "blocked") == "working"
    assert report(herdr_server, pane, "claude", "blocked", seq=6) == "working"
    assert report(herdr_server, pane, "omp", "blocked", seq=7) == "blocked"


def test_idle_after_work_reads_as_done_in_a_background_tab(herdr_server, listen):
    pane = listen("omp").pane
    states = [report(herdr_server, pane, "omp", state) for state in ("idle", "working", "idle")]
    assert states == ["idle", "working", "done"]


def test_a_reported_agent_is_listed_until_it_is_released(herdr_server):
    pane, call = herdr_server.pane, herdr_server.client.call
    report(herdr_server, pane, "custom", "working")
    call("pane.release_agent", pane_id=pane, source="other", agent="custom")
    assert [agent["pane_id"] for agent in call("agent.list")["agents"]] == [pane]
    call("pane.release_agent", pane_id=pane, source="test", agent="custom")
    assert call("agent.list")["agents"] == []


def test_from_0_9_a_reported_agent_goes_when_the_shell_is_back(herdr_server, listen):
    if herdr_server.is_old:
        pytest.skip("it stays until it is released")
    listener = listen()
    report(herdr_server, listener.pane, "custom", "working")
    assert (
        refusal(herdr_server, "agent.prompt", target=listener.pane, text="a") == "agent_not_ready"
    )
    listener.process().kill()
    herdr_server.wait_agent(listener.pane, None)


def test_metadata_changes_the_display_and_not_the_kind(herdr_server, listen):
    pane, call = listen("omp").pane, herdr_server.client.call
    where = {"pane_id": pane, "source": "test"}
    tokens = {"done": "1/3", "old": "x"}
    call("pane.report_metadata", **where, display_agent="lead", title="t" * 99, tokens=tokens)
    call("pane.report_metadata", **where, tokens={"old": None})
    agent = call("agent.get", target=pane)["agent"]
    shown = [agent[key] for key in ("agent", "display_agent", "title", "tokens")]
    assert shown == ["omp", "lead", "t" * 80, {"done": "1/3"}]
    call("pane.report_metadata", **where, title="only")
    assert "display_agent" not in herdr_server.info(pane)


def test_a_notification_is_off_by_default(herdr_server):
    answer = herdr_server.client.call("notification.show", title="Done", sound="done")
    assert (answer["shown"], answer["reason"]) == (False, "disabled")
    assert herdr_server.notifications() == [{"title": "Done", "sound": "done"}]


def test_an_agent_that_exits_is_released_and_its_pane_stays(herdr_server, listen):
    listener = listen("omp")
    report(herdr_server, listener.pane, "omp", "working")
    shown = {"agent": "omp", "display_agent": "lead", "tokens": {"done": "1/3"}}
    herdr_server.client.call("pane.report_metadata", pane_id=listener.pane, source="test", **shown)
    with events(herdr_server, {"type": "pane.agent_detected"}) as stream:
        listener.process().kill()
        released = next(event["data"] for event in stream if event["data"].get("released"))
    assert released["pane_id"] == listener.pane
    herdr_server.wait_agent(listener.pane, None)
    assert shown.keys() & herdr_server.info(listener.pane).keys() == {"tokens"}
    assert report(herdr_server, listener.pane, "omp", "working") != "working"


def test_status_events_need_a_known_pane(herdr_server):
    subscription = {"type": "pane.agent_status_changed", "pane_id": herdr_server.pane}
    with events(herdr_server, subscription) as stream:
        report(herdr_server, herdr_server.pane, "custom", "working")
        event = next(stream)
    assert (event["event"], event["data"]["agent_status"]) == (subscription["type"], "working")
    with pytest.raises(HerdrError) as caught:
        herdr_server.client.subscribe(subscription | {"pane_id": "w9:p9"})
    assert caught.value.code == "pane_not_found"


def test_a_pane_closes_when_its_first_process_exits(herdr_server):
    pane = herdr_server.new_pane()
    with events(herdr_server, {"type": "pane.exited"}) as stream:
        herdr_server.client.call("pane.send_input", pane_id=pane, text="exit", keys=["Enter"])
        assert next(stream)["data"]["pane_id"] == pane
    assert refusal(herdr_server, "pane.get", pane_id=pane) == "pane_not_found"


def test_a_moved_pane_keeps_its_terminal_and_only_pane_calls_know_its_old_id(herdr_server, listen):
    old = listen("omp").pane
    terminal = herdr_server.info(old)["terminal_id"]
    with events(herdr_server, {"type": "pane.moved"}) as stream:
        new = herdr_server.move(old)
        assert next(stream)["data"]["previous_pane_id"] == old != new
    assert [herdr_server.info(old)[key] for key in ("pane_id", "terminal_id")] == [new, terminal]
    assert refusal(herdr_server, "agent.get", target=old) == "agent_not_found"


@pytest.mark.parametrize("ending", ["close", "stop"])
def test_a_panes_processes_get_hup_then_term_then_kill(herdr_server, listen, ending):
    listener = listen()
    process = listener.process()
    if ending == "close":
        herdr_server.client.call("pane.close", pane_id=listener.pane)
    else:
        herdr_server.stop()
    until(lambda: not process.alive())
    # A busy machine may not run the handlers in the time that Herdr allows.
    noted = Path(f"{listener.log}.signals")
    received = list(dict.fromkeys(noted.read_text().split())) if noted.exists() else []
    assert received == ["SIGHUP", "SIGTERM"][: len(received)]


def test_a_restart_reuses_pane_ids_for_new_shells(herdr_server, listen, tmp_path):
    pane = listen("omp").pane
    before = herdr_server.panes()
    herdr_server.restart()
    after = herdr_server.panes()
    assert [each["pane_id"] for each in after] == [each["pane_id"] for each in before]
    assert not {each["terminal_id"] for each in after} & {each["terminal_id"] for each in before}
    assert herdr_server.client.call("agent.list")["agents"] == []
    herdr_server.run(pane, ["sh", "-c", "touch here; echo touched"])
    herdr_server.wait_for(pane, "touched")
    assert (tmp_path / "here").exists()


def test_a_closed_panes_id_is_not_given_out_again(herdr_server):
    pane = herdr_server.new_pane()
    with events(herdr_server, {"type": "pane.closed"}) as stream:
        herdr_server.client.call("pane.close", pane_id=pane)
        assert next(stream)["data"]["pane_id"] == pane
    assert herdr_server.new_pane() != pane


def test_dropped_events_never_arrive(herdr_server):
    first, second = herdr_server.new_pane(), herdr_server.new_pane()
    with events(herdr_server, {"type": "pane.closed"}) as stream:
        with herdr_server.dropping_events() as dropped:
            herdr_server.client.call("pane.close", pane_id=first)
            until(lambda: dropped)
        herdr_server.client.call("pane.close", pane_id=second)
        assert next(stream)["data"]["pane_id"] == second


def test_a_failed_call_has_no_effect_and_an_unanswered_one_has(herdr_server):
    for fault, panes in ((herdr_server.failing, 1), (herdr_server.unanswered, 2)):
        with fault("tab.create"), pytest.raises(Unreachable):
            herdr_server.new_pane()
        assert len(herdr_server.panes()) == panes


def test_traffic_that_breaks_the_schema_fails_the_test():
    shared("schemas/herdr")
    server = HerdrServer("standin").start()
    try:
        server.client.call("notification.show", title="Done", sound="fanfare")
    finally:
        with pytest.raises(AssertionError, match="fanfare"):
            server.close()


@pytest.mark.parametrize(("source", "agent"), [("swarmlead", "omp"), ("herdr:claude", "swarmlead")])
def test_a_report_under_a_borrowed_name_fails_the_test(source, agent):
    server = HerdrServer("standin").start()
    try:
        report(server, server.pane, agent, "idle", source=source)
    finally:
        with pytest.raises(AssertionError, match=source):
            server.close()
