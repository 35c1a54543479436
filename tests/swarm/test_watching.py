"""The board in a real terminal, JSON lines, and following the logs."""

import fcntl
import json
import os
import re
import struct
import subprocess
import termios
import time
from contextlib import suppress

import pyte
import pytest
from rich.console import Console

from orchestrator.agents.registry import kind_named
from orchestrator.core.facts import Blocked, Capacity, Waiting
from orchestrator.errors import BadInput
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.system.wakeup import journal_wakeups
from orchestrator.views.watch.board import Board, LiveBoard
from orchestrator.views.watch.checks_at_work import checks_at_work
from orchestrator.views.watch.output import OutputReader
from tests.support.schemas import shared
from tests.support.swarm import BIN, account, task

AGENT = """
case $T in
    asks) swarmlead notify lead "$(printf 'blocked C3 [red]teal\\033[2J or 期限?')" ;;
    *) printf '%s at \\033[31mwork\\033[0m\\033]0;title\\007\\n' "$A_TOKEN"; cue go; finish ;;
esac
"""


class Terminal:
    def __init__(self, project, words, columns, **env):
        self._master, slave = os.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("4H", 24, columns, 0, 0))
        os.set_blocking(self._master, False)
        self.screen, self.raw = pyte.Screen(columns, 24), b""
        self._stream = pyte.ByteStream(self.screen)
        self.process = subprocess.Popen(
            [BIN / "swarmlead", *words],
            cwd=project.repo,
            env={**project.env, "TERM": "xterm-256color", **env},
            **dict.fromkeys(["stdin", "stdout", "stderr"], slave),
        )
        self.name = os.ttyname(slave)
        os.close(slave)

    def shows(self, *patterns):
        with suppress(OSError):
            while chunk := os.read(self._master, 1 << 16):
                self.raw += chunk
                self._stream.feed(chunk)
        return all(re.search(pattern, "\n".join(self.screen.display)) for pattern in patterns)

    def exit_code(self, project):
        project.wait(lambda: self.shows() and self.process.poll() is not None)
        self.shows()
        os.close(self._master)
        return self.process.returncode


def test_the_board_of_a_hundred_tasks_on_a_small_screen(project, capsys, monkeypatch):
    rest = [task(f"t{n}", ["asks", "works"]) for n in range(98)]
    env = {"A_TOKEN": "dummy-of-the-account"}
    accounts = [account("w1", lanes=2, env=env), account("w2", env=env)]
    project.write([task("asks"), task("works"), *rest], AGENT, accounts=accounts)
    run = Terminal(project, ["run"], 80)
    project.wait(lambda: run.shows("Needs you"))
    project.cli("cap", "@w2=20")
    watch = Terminal(project, ["status", "--watch"], 160, NO_COLOR="1")
    board = (
        r"PLAN_001_demo  running  ░+  0 of 101 done",
        r"lead local:\w+:lead\d+, epoch 1",
        re.escape(r"T-asks needs you (C3): [red]teal\x1b[2J or 期"),
        'swarmlead answer asks "..."',
        r"works  local@w\d  \d+s  \d+s ago  <redacted> at work\\x1b]0;title",
        r"local@w2 .* low +capped",
        r"t0, t1, .*\+\d+ +needs T-asks, T-works",
    )
    project.wait(lambda: run.shows(*board) & watch.shows(*board))
    colour = rb"\x1b\[[0-9;]*3[0-8][0-9;]*m"
    assert re.search(colour, run.raw) and not re.search(colour, watch.raw)
    assert not run.screen.title and not run.screen.cursor.hidden

    run.process.terminate()
    assert (run.exit_code(project), watch.exit_code(project)) == (130, 0)
    assert watch.shows("PLAN_001_demo  stopped", "works +waits for `swarmlead run`")
    assert run.shows("PLAN_001_demo: stopped", "swarmlead answer asks", "Go on with: swarmlead run")
    assert not run.shows("Accounts")
    records, reset = PlanRecords(Layout(project.folder)), time.time() + 7230
    board = Board(records)
    records.write(Capacity(account="local@w1", verdict="ok", headroom=64, resets_at=reset, epoch=1))
    shown = "\n".join(line.plain for line in board.lines(Console(width=80), 24))
    assert re.search(
        r"local@w1  ██████░░░░   64%  ok +resets \w+ \d\d:\d\d, in (2h 00|1h 59)m", shown
    )
    command = f"echo {'/folder' * 8} 'a  note in quotes' {'--option ' * 9}"
    reason = f"it lacks a grant; run: {command}"
    records.write(Waiting(task="T-t0", reason=reason, for_developer=True, epoch=1))
    shown = "\n".join(line.plain for line in board.lines(Console(width=80), 24))
    pasted = shown.partition("run:\n")[2].partition("\nAccounts")[0]
    said = [subprocess.check_output(each, shell=True) for each in (pasted, command)]
    assert "\n" in pasted and said[0] == said[1]
    records.write(Blocked(task="T-works", escalation="C3", needs="Which 期限?", epoch=1))
    for width, height in ((1, 2), (3, 24), (20, 3), (40, 10), (300, 100)):
        lines = board.lines(Console(width=width), height)
        assert len(lines) <= height and max(line.cell_len for line in lines) <= width

    # No clock can show this reset. In `run`, an error here would end the lead.
    records.write(Capacity(account="local@w1", verdict="ok", headroom=9, resets_at=1e30, epoch=1))
    monkeypatch.setenv("FORCE_COLOR", "1")
    monkeypatch.setenv("TERM", "xterm")
    with LiveBoard(records) as live:
        live.show([Blocked(escalation="C5", needs="the news goes on")])
        assert re.search("the news goes on.*board cannot be drawn", capsys.readouterr().out, re.S)


def test_a_terminal_that_nobody_reads_does_not_hold_the_lead_up(project):
    project.write([task("a")], "cue go; finish")
    run = Terminal(project, ["run"], 80)
    project.wait(lambda: run.shows("Lanes"))
    with open(os.open(run.name, os.O_RDONLY | os.O_NOCTTY)) as terminal:
        termios.tcflow(terminal, termios.TCOOFF)
        project.cue("go")
        project.wait_for("released", why="done", epoch=1)
        termios.tcflow(terminal, termios.TCOON)
    assert run.exit_code(project) == 0
    assert run.shows("done, 2 of 2 done", "git merge swarm/demo")


def test_a_trial_shows_what_runs_for_how_long_and_its_last_line(project):
    def held(name):
        wait = f"until [ -e {project.shared}/{name} ]; do sleep .1; done"
        return f"echo first; echo {name} ghp_$(printf %036d 0); {wait}"

    project.write([task("a")], setup=held("one"), test=held("two"))
    check = Terminal(project, ["check", "--try"], 80)
    for name in ("one", "two"):
        project.wait(lambda name=name: check.shows(rf"(?m)^    0:\d\d  echo first.*…  {name} <red"))
        assert not check.screen.cursor.hidden
        project.cue(name)
    assert check.exit_code(project) == 0
    assert check.shows("it works.*\n  test: echo", "No problem") and not check.shows(r"0:\d\d ")


def test_the_board_names_the_check_that_runs_also_after_a_takeover(project):
    env = {"A_TOKEN": "dummy-of-the-account"}
    gate = f": dummy-of-the-account; {project.held_gate()}"
    project.write([task("a", gates=[gate])], accounts=[account("w1", env=env)])
    lead = project.start()
    project.marked("gating")
    records = PlanRecords(Layout(project.folder))
    first = checks_at_work(records)["T-a"]
    assert first.words.startswith("a gate: : <redacted>; test -f a.txt")
    shown = "\n".join(line.plain for line in Board(records).lines(Console(width=80), 24))
    assert re.search(r"a  the lead  \d+s  runs a gate: : <redacted>; test", shown)

    (project.shared / "gating").unlink()
    lead.kill()
    project.exit_code(lead)
    assert checks_at_work(records).get("T-a") != first
    project.marked("gating")
    assert checks_at_work(records)["T-a"].started > first.started
    project.cue("go")
    project.wait_for("released", why="done")
    assert not list((project.home / "commands").iterdir())


def test_without_a_terminal_there_are_lines_and_json_on_request(project):
    script = "[ $A = 1 ] && echo first half && mark half && cue never; echo second $A_TOKEN; finish"
    accounts = [account("w1"), account("w2", env={"A_TOKEN": "dummy-of-the-account"})]
    project.write([task("a")], script, accounts=accounts)

    def start(*words):
        command = [BIN / "swarmlead", *words]
        process = subprocess.Popen(
            command, cwd=project.repo, env=project.env, stdout=subprocess.PIPE
        )
        return process, process.stdout.readline()

    started = [start("run", "--json")]
    project.marked("half")
    started += [start("logs", "a", "-f"), start("status", "-w"), start("status", "-w", "--json")]
    project.cli("cap", "@w1=5")
    run, work, lines, reports = [(first + each.stdout.read()).decode() for each, first in started]
    assert [each.wait() for each, _ in started] == [0] * 4

    events = [json.loads(line) for line in run.splitlines()]
    assert (events[0]["event"], events[-2]["why"]) == ("note", "done")
    assert [each["attempt"] for each in events if each["event"] == "launch"] == [1, 2]
    assert re.search("first half.*hands off.*accepted.*second <redacted>.*landed", work, re.S)
    assert re.search("running, 0 of 2.*hands off.*the plan is done", lines, re.S)
    states = [json.loads(line)["state"] for line in reports.splitlines()]
    assert (states[0], states[-1]) == ("running", "done")
    assert "\x1b" not in run + work + lines


def test_following_a_task_ends_when_it_leaves_the_plan(project):
    script = "cue never"
    project.write([task("a"), task("b", ["a"])], script)
    project.start()
    project.marked("started-a-1")
    following = project.start("logs", "b", "-f")
    # The lead, its deputy and the follower each listen on one.
    project.wait(lambda: len(list(journal_wakeups(project.home / "mail").glob("[!.]*"))) >= 3)
    project.write([task("a")], script)
    project.cli("apply")
    assert project.exit_code(following) == 0 and project.status()["state"] == "running"


def test_a_file_is_no_plan(project):
    with pytest.raises(BadInput, match="is a file; name the plan's folder"):
        Layout(project.repo / "README.md")


def test_a_progress_meter_shows_before_it_ends(tmp_path):
    (tmp_path / "log").write_bytes(b"fetching\r\n10%\r20%\r3")
    shown = OutputReader(tmp_path / "log", kind_named("local"), 1000).news()
    assert shown == ["fetching", "10%", "20%"]


@pytest.fixture
def readable(tmp_path):
    def read(kind, output):
        (tmp_path / "log").write_bytes(output)
        return OutputReader(tmp_path / "log", kind_named(kind), 10**6).news(ended=True)

    return read


def test_streamed_words_are_shown_as_whole_lines(readable):
    pieces = ("I wi", "ll test.\nNow", " it runs.")
    updates = [{"sessionUpdate": "agent_message_chunk", "content": {"text": p}} for p in pieces]
    updates.append({"sessionUpdate": "tool_call", "kind": "execute", "title": "make"})
    output = "\n".join(json.dumps({"params": {"update": each}}) for each in updates)
    assert readable("gemini", output.encode()) == ["I will test.", "Now it runs.", "> execute make"]


def test_a_captured_conversation_reads_as_one(readable):
    capture = shared("samples/agent-cli/claude-permission-denied.jsonl").read_bytes()
    assert readable("claude", capture) == [
        "> Bash git commit --allow-empty -m x",
        "  This command requires approval",
        "Done.",
    ]


@pytest.mark.parametrize("kind", ["claude", "codex", "gemini"])
def test_no_event_breaks_the_transcript(readable, kind):
    odd = [b"[]", b'{"type": {}, "method": []}', b'{"type": "user", "message": {"content": 3}}']
    assert [readable(kind, line) for line in odd] == [[], [], []]
    assert readable(kind, b"\xff warning \x07") == ["\ufffd warning \\x07"]
