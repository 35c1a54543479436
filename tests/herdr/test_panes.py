import json
import os
import signal
import subprocess
import sys
from contextlib import suppress
from dataclasses import replace

import psutil
import pytest

from orchestrator.herdr import resuming
from orchestrator.herdr.client import HerdrError, Unreachable
from orchestrator.herdr.panes import close_pane, locate, open_pane, own_pane, run_in
from orchestrator.model.attempts import Pane
from orchestrator.system.processes import Process
from tests.support.herdr import BACKENDS, OLD_STANDIN, until

PATH = {"PATH": "/usr/bin:/bin"}
WAITER = 'echo $$ > pid; echo waiting; read line; echo "got <$line>"'


class Opened:
    def __init__(self, server, folder, near=None):
        self.server, self.folder, self.ticket = server, folder, folder / "state" / "ticket"
        self.pane = open_pane(server.client, near or server.pane, folder, "T-one", self.ticket)

    def run(self, script, env=None):
        argv = ["sh", "-c", script]
        run_in(self.server.client, self.pane, argv, PATH | (env or {}), self.ticket)

    def waiter(self, env=None):
        self.run(WAITER, env)
        self.shows("waiting")
        return Process.of(int((self.folder / "pid").read_text()))

    def shows(self, text):
        self.server.wait_for(self.pane.id, text)

    def press(self, *keys):
        self.server.client.call("pane.send_keys", pane_id=self.pane.id, keys=keys)


@pytest.fixture
def opened(herdr_server, tmp_path):
    return Opened(herdr_server, tmp_path)


def test_a_pane_is_a_labelled_background_tab_in_the_workspace_of_its_neighbour(
    herdr_server, tmp_path
):
    near = herdr_server.move(herdr_server.new_pane())
    info = herdr_server.info(Opened(herdr_server, tmp_path, near).pane.id)
    assert info["workspace_id"] == herdr_server.info(near)["workspace_id"]
    tabs = herdr_server.client.call("tab.list")["tabs"]
    assert [tab["pane_count"] for tab in tabs if tab["label"] == "T-one"] == [1]
    assert herdr_server.info(herdr_server.pane)["focused"]


@pytest.mark.parametrize("others", [0, 1])
def test_a_pane_opens_although_its_neighbour_is_gone(herdr_server, tmp_path, others):
    for _ in range(others):
        herdr_server.new_pane()
    herdr_server.client.call("pane.close", pane_id=herdr_server.pane)
    assert Opened(herdr_server, tmp_path).waiter().alive()


def test_the_program_gets_the_given_variables_and_the_terminals_and_no_others(
    herdr_server, tmp_path
):
    rc = tmp_path / "rc"
    rc.write_text("export FROM_RC=1\n")
    herdr_server.start({"SERVER_KEY": "leak", "ENV": str(rc), "PYTHONHOME": "/nowhere"})
    opened = Opened(herdr_server, tmp_path)
    given = {"KEY": "s3cret\n'$x", "TERM": "dumb", "HERDR_PANE_ID": "w9:p9", "HERDR_SESSION": "a"}
    given |= {"TERM_PROGRAM": "tmux", "HERDR_PEERS_SELF": "aa:w9:p9"}
    argv = ["/bin/cat", "-"]
    run_in(herdr_server.client, opened.pane, argv, given, opened.ticket)
    program = until(lambda: running(herdr_server, argv))
    seen, own = program.environ(), herdr_server.env_of(opened.pane.id)
    assert seen.pop("KEY") == given["KEY"]
    assert seen.pop("HERDR_PEERS_SELF") == "aa"
    assert os.path.samefile(seen.pop("HERDR_BIN_PATH"), own["HERDR_BIN_PATH"])
    names = ("ENV", "PANE_ID", "TAB_ID", "WORKSPACE_ID", "SOCKET_PATH")
    of_terminal = {name: value for name, value in own.items() if "TERM" in name}
    assert seen == of_terminal | {name: own[name] for name in map("HERDR_".__add__, names)}
    assert not opened.ticket.exists()
    assert "s3cret" not in json.dumps(herdr_server.calls("layout.apply"))
    assert herdr_server.calls("pane.send_input", "pane.send_text", "pane.send_keys") == []
    herdr_server.stop()
    stored = [path for path in herdr_server.root.rglob("*") if path.is_file()]
    assert not [path for path in stored if not path.is_symlink() and b"s3cret" in path.read_bytes()]


def command_of(process):
    with suppress(psutil.NoSuchProcess):
        return process.cmdline()
    return []


def running(server, argv):
    family = psutil.Process(server.pid).children(recursive=True)
    return next((each for each in family if command_of(each) == argv), None)


def test_awkward_paths_and_arguments_arrive_intact(herdr_server, tmp_path):
    folder = tmp_path / "a b'c\"d$HOME`e`é"
    opened = Opened(herdr_server, folder)
    argv = ["sh", "-c", 'printf %s "$0" > argument', "$(no) 'x'\n"]
    run_in(herdr_server.client, opened.pane, argv, PATH, opened.ticket)
    opened.shows("[exited with status 0]")
    assert (folder / "argument").read_text() == argv[-1]


def test_the_hint_makes_the_program_an_agent_until_it_exits(herdr_server, opened):
    opened.waiter({"HERDR_AGENT": "omp"})
    herdr_server.wait_agent(opened.pane.id, "omp")
    herdr_server.prompt(opened.pane.id, "hello")
    opened.shows("got <hello>")
    herdr_server.wait_agent(opened.pane.id, None)


def test_keys_pressed_before_the_start_do_not_reach_the_program(opened):
    opened.press("y", "Enter")
    opened.waiter()
    opened.press("n", "Enter")
    opened.shows("got <n>")


def test_the_last_screen_stays_and_later_keys_do_nothing(herdr_server, opened):
    opened.run("echo last words; exit 3")
    opened.shows("[exited with status 3]")
    screen = herdr_server.screen(opened.pane.id)
    opened.press("l", "s", "Enter", "ctrl+c", "ctrl+d")
    Opened(herdr_server, opened.folder / "later").waiter()  # By now the keys have arrived.
    assert "last words" in screen == herdr_server.screen(opened.pane.id)


def test_ctrl_c_ends_the_program_and_not_the_pane(opened):
    opened.waiter()
    opened.press("ctrl+c")
    opened.shows(f"[ended by signal {signal.SIGINT}]")


def test_ctrl_z_cannot_strand_the_program(opened):
    opened.waiter()
    opened.press("ctrl+z")
    opened.press("a", "Enter")
    opened.shows("got <a>")


def test_the_program_has_the_usual_signal_handling(opened):
    opened.run("kill -PIPE $$")
    opened.shows(f"[ended by signal {signal.SIGPIPE}]")


def test_a_program_that_cannot_start_says_why(herdr_server, opened):
    run_in(herdr_server.client, opened.pane, ["no-such-program"], PATH, opened.ticket)
    opened.shows("[exited with status 127]")
    assert "cannot start no-such-program" in herdr_server.screen(opened.pane.id)


def test_nothing_runs_elsewhere_if_the_directory_is_missing(herdr_server, tmp_path):
    ticket = tmp_path / "ticket"
    pane = open_pane(herdr_server.client, herdr_server.pane, tmp_path / "absent", "T", ticket)
    run_in(herdr_server.client, pane, ["touch", str(tmp_path / "ran")], PATH, ticket)
    herdr_server.wait_for(pane.id, "[exited with status 127]")
    assert not (tmp_path / "ran").exists()


def test_a_pane_whose_opening_went_unanswered_never_runs_the_program(herdr_server, tmp_path):
    with herdr_server.unanswered("layout.apply"), pytest.raises(Unreachable):
        Opened(herdr_server, tmp_path)
    stray = herdr_server.panes()[-1]["pane_id"]
    opened = Opened(herdr_server, tmp_path)
    opened.waiter()
    assert stray != opened.pane.id
    assert herdr_server.screen(stray).strip() == ""


def test_a_waiting_ticket_is_private_and_needs_no_server(herdr_server, opened):
    def holder():
        family = psutil.Process(herdr_server.pid).children()
        return next((each for each in family if str(opened.ticket) in command_of(each)), None)

    waiting = until(holder)
    waiting.suspend()
    with herdr_server.failing():
        opened.run("echo started")
    assert opened.ticket.stat().st_mode & 0o777 == 0o600
    waiting.resume()
    opened.shows("started")


def test_no_ticket_is_written_for_a_pane_that_is_gone(herdr_server, opened):
    close_pane(herdr_server.client, opened.pane)
    with pytest.raises(HerdrError, match="is gone"):
        opened.run("true")
    assert not opened.ticket.exists()


def test_a_moved_pane_is_still_run_found_and_closed(herdr_server, opened):
    client, env = herdr_server.client, herdr_server.env_of(opened.pane.id)
    moved = herdr_server.move(opened.pane.id)
    process = opened.waiter()
    assert locate(client, opened.pane) == moved != opened.pane.id
    assert own_pane(client, env) == Pane(moved, opened.pane.terminal)
    close_pane(client, opened.pane)
    until(lambda: not process.alive())
    assert locate(client, opened.pane) is None
    close_pane(client, opened.pane)
    assert len(herdr_server.calls("pane.close")) == 1


def test_after_a_restart_the_same_id_is_another_pane_outside_the_worktree(herdr_server, opened):
    process = opened.waiter()
    herdr_server.restart()
    assert not process.alive()
    assert locate(herdr_server.client, opened.pane) is None
    close_pane(herdr_server.client, opened.pane)
    assert herdr_server.info(opened.pane.id)["cwd"] == "/"


def test_a_ticket_left_for_an_earlier_pane_of_the_same_id_is_not_run(herdr_server, opened):
    herdr_server.stop()
    opened.run("echo stale")
    herdr_server.start()
    again = Opened(herdr_server, opened.folder)
    assert again.pane.id == opened.pane.id
    assert not again.ticket.exists()
    again.waiter()
    assert "stale" not in herdr_server.screen(again.pane.id)


def test_the_program_does_not_outlive_a_crashed_server(herdr_server, opened):
    process = opened.waiter()
    herdr_server.stop(crash=True)
    until(lambda: not process.alive())


@pytest.mark.parametrize("unstarted_server", [*BACKENDS, OLD_STANDIN], indirect=True)
@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_a_restarted_herdr_would_not_resume_our_agent(herdr_server, opened, kind):
    client = herdr_server.client
    assert resuming.replace_command(client, opened.pane.id, kind) == herdr_server.is_old
    theirs = herdr_server.new_pane()
    herdr_server.run(theirs, ["cat"], {"HERDR_AGENT": kind})
    opened.waiter({"HERDR_AGENT": kind})
    for pane in (theirs, opened.pane.id):
        herdr_server.wait_agent(pane, kind)
        # What the hook from `herdr integration install` sends when the agent starts.
        hook = {"source": f"herdr:{kind}", "agent": kind, "seq": 2 * 10**18}
        params = {"pane_id": pane, "agent_session_id": "abc", **hook}
        herdr_server.client.call("pane.report_agent_session", **params)
    assert herdr_server.info(theirs)["agent_session"]["value"] == "abc"
    assert resuming.replace_command(client, opened.pane.id, kind)
    if herdr_server.is_old:
        assert "agent_session" not in herdr_server.info(opened.pane.id)
    if not herdr_server.real:
        herdr_server.stop()
        commands = json.loads((herdr_server.root / "config/standin-resume.json").read_text())
        assert commands[theirs][0] == kind not in commands.get(opened.pane.id, ())


def test_a_failed_probe_is_not_a_closed_pane(herdr_server, opened):
    impatient = replace(herdr_server.client, timeout=0.05)
    faults = (herdr_server.slow(), herdr_server.failing(), herdr_server.failing(code="timeout"))
    for fault in faults:
        with fault:
            for action in (locate, close_pane):
                with pytest.raises(Unreachable):
                    action(impatient, opened.pane)
    assert locate(herdr_server.client, opened.pane) == opened.pane.id


def test_a_pane_closed_by_hand_at_the_last_moment_is_no_error(herdr_server, opened):
    with herdr_server.failing("pane.close", code="pane_not_found") as refused:
        close_pane(herdr_server.client, opened.pane)
    assert len(refused) == 1


def test_these_modules_load_no_heavy_library():
    script = (
        "import sys; before = set(sys.modules)\n"
        "import orchestrator.herdr.panes, orchestrator.herdr.enter\n"
        "print(*{n.split('.')[0] for n in set(sys.modules) - before} - sys.stdlib_module_names)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert "orchestrator" in loaded
    assert set(loaded) & {"anyio", "pydantic", "rich", "typer"} == set()
