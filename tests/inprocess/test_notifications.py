"""What reaches the developer's desktop, and how."""

import os

import pytest

from orchestrator.core import facts
from orchestrator.lead.delivery import notifications
from orchestrator.lead.delivery.desktop import OFF, find_notifier
from orchestrator.lead.terminal import Presence
from tests.support.desktop import Desktop
from tests.support.swarm import account, task

BUS = {"DBUS_SESSION_BUS_ADDRESS": "unix:path=/nowhere"}
ODD = r"""-x <a href="y">&</a> \n 'é😀' $(z)"""


def desktop_of(project, then=""):
    desktop = Desktop(project, then)
    os.environ.update(project.env)
    return desktop


def blocked(name, needs="which?"):
    return facts.Blocked(task=f"T-{name}", escalation="C3", needs=needs)


def test_needs_are_told_once_and_together_and_then_the_end(project):
    desktop, env = desktop_of(project), {"A_TOKEN": "dummy-of-the-account"}
    project.write([task("a"), task("b")], accounts=[account("w1", env=env)])
    project.record(blocked("a", "is it dummy-of-the-account?\n\x1b[2J"), blocked("b"))
    for _ in range(2):
        project.cli("run", code=3)
    [(title, body)] = desktop.shown()
    assert title == "swarmlead: demo needs you"
    assert body.startswith("T-a: is it ") and body.endswith("x1b[2J (and 1 more)")
    assert "dummy" not in body and "\x1b" not in body

    project.record(facts.Retry(task="T-a"), facts.Retry(task="T-b"))
    project.cli("run")
    done = "3 of 3 tasks are on swarm/demo. Review them with: swarmlead web"
    assert desktop.shown()[1:] == [("swarmlead: demo is done", done)]


@pytest.mark.parametrize("how", ["the key", "the variable", "the terminal"])
def test_what_keeps_the_desktop_quiet(project, monkeypatch, how):
    desktop = desktop_of(project)
    monkeypatch.setattr(Presence, "notifies", lambda _: how == "the terminal")
    project.write([task("a")], notify=how != "the key")
    project.record(blocked("a"))
    project.cli("run", code=3, env={OFF: "1" * (how == "the variable")})
    assert desktop.shown() == []


@pytest.mark.parametrize("trouble", ["echo no server >&2; exit 1", "exec sleep 600"])
def test_a_desktop_in_trouble_is_no_trouble_for_the_plan(project, monkeypatch, trouble):
    monkeypatch.setattr(notifications, "_LAST_PATIENCE", 0.05)
    desktop_of(project, trouble)
    project.write([task("a")])
    done = project.cli("run")
    assert not project.facts("warned") and "no server" not in done.stdout + done.stderr
    assert len(list((project.home / "notified").iterdir())) == 1
    assert not [each for each in project.processes() if each.pid != os.getpid()]


def test_a_child_plan_tells_of_its_needs_and_only_its_parent_of_the_end(family):
    parent, lib = family("lib")
    desktop = desktop_of(parent)
    lib.write([task("a")], "[ $A = 2 ] && finish", name="lib", max_attempts=1)
    parent.cli("run", code=3)
    lib.record(facts.Retry(task="T-a"))
    parent.cli("run")
    assert desktop.titles() == ["lib needs you", "demo is done"]


@pytest.mark.parametrize(
    ("until", "released", "is_told"),
    [(None, None, True), (2e9, None, False), (2e9, "parked", True)],
)
def test_a_parked_plan_needs_you_unless_a_lead_waits_for_the_reset(
    project, until, released, is_told
):
    project.write([task("a")])
    state = project.record(facts.Parked(reason="no room", until=until)).state()
    assert [each.text for each in notifications.notices(state, released)] == ["no room"] * is_told


@pytest.fixture
def installed(tmp_path):
    def install(*names):
        for name in names:
            (tmp_path / name).touch(0o755)
        return {"PATH": str(tmp_path)}

    return install


def test_a_program_is_used_only_where_there_is_a_desktop(installed, tmp_path):
    assert find_notifier(installed() | BUS, "linux") is None
    env = installed("gdbus", "notify-send") | {"XDG_RUNTIME_DIR": str(tmp_path)}
    assert find_notifier(env, "linux") is find_notifier(env | BUS, "darwin") is None
    (tmp_path / "bus").touch()
    assert find_notifier(env, "linux")("a", "b")[0] == str(tmp_path / "notify-send")


@pytest.mark.parametrize(
    ("program", "arguments"),
    [
        ("osascript", ["--", "title", ODD]),
        (
            "notify-send",
            ["--", "title", r"""-x &lt;a href="y"&gt;&amp;&lt;/a&gt; \\n 'é😀' $(z)"""],
        ),
        (
            "gdbus",
            [
                '"title"',
                r'"-x &lt;a href=\U00000022y\U00000022&gt;&amp;&lt;/a&gt; \U0000005cn '
                r"'\U000000e9\U0001f600' "
                '$(z)"',
                *("@as []", "@a{sv} {}", "int32 -1"),
            ],
        ),
    ],
)
def test_text_stays_text(installed, program, arguments):
    notifier = find_notifier(installed(program) | BUS, "darwin" if "osa" in program else "linux")
    command = notifier("title", ODD)
    assert command[-len(arguments) :] == arguments
    assert "$(z)" not in " ".join(command[: -len(arguments)])
