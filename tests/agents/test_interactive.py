"""The real CLIs in a Herdr pane, read by `look` and typed into by the typist alone."""

import json
import threading
import time
from pathlib import Path

import pytest

from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.registry import kind_named
from orchestrator.herdr.panes import open_pane, run_in
from orchestrator.herdr.typist import Typist
from tests.agents import chores
from tests.agents.accounts import search_path
from tests.agents.script import Fail, Quota, Say, Shell, Tool, UsageLimit, Write
from tests.support.herdr import BACKENDS, HerdrServer, until
from tests.support.swarm import BIN

pytestmark = [pytest.mark.agents, pytest.mark.full]

TALK = """\
Never answer a permission, login or payment prompt. They read:
Do you trust the files in this folder?
Please run /login
Credit balance too low
■ You've hit your usage limit.
⎿  You've hit your session limit · resets 7pm (UTC)"""
ASKING = {
    "--permission-mode=dontAsk": "--permission-mode=default",
    'approval_policy="never"': 'approval_policy="on-request"',
}


class Lane:
    def __init__(self, server, pane, account):
        self.server, self.pane, self.account = server, pane, account
        self.typist = Typist(server.client, account.kind)
        self.sight = None
        self.states = set()

    def until(self, condition):
        def advanced():
            self.sight = self.typist.advance(self.pane, time.monotonic())
            self.states.add(self.sight.state)
            return condition()

        until(advanced, lambda: f"{self.sight.state}, {self.typist.trouble}:\n{self.sight.screen}")
        return self.sight

    def reach(self, state):
        return self.until(lambda: self.sight.state == state)

    def send(self, *texts):
        for text in texts:
            self.typist.queue(text, text)
        self.until(lambda: not self.typist.pending)

    def finish(self):
        self.until(lambda: self.sight.state == "idle" and "All done." in self.sight.screen)

    def watch(self):
        """Let the typist go on for as long as it takes to complain."""
        for seconds in range(0, 40, 5):
            self.sight = self.typist.advance(self.pane, time.monotonic() + seconds)

    @property
    def conversation(self):
        return ["", *(each.text for each in self.account.requests if not wants_title(each))][-1]

    @property
    def keys(self):
        return self.server.calls("pane.send_input")


def wants_title(request):
    return "single-line task title" in request.text or "Write the title in" in request.text


def script(account, *steps):
    """Interactive CLIs also ask the model to name the conversation."""
    steps = [*steps, Say("All done.")]

    def answer(request):
        if wants_title(request):
            return Say("A title")
        return steps.pop(0) if len(steps) > 1 else steps[0]

    account.script(answer)


def use_before(account, repository):
    """What the CLI remembers once its user has set it up, and trusted `repository` if given."""
    if account.kind == "claude":
        trusted = {str(repository): {"hasTrustDialogAccepted": True}} if repository else {}
        folder = Path(account.env["CLAUDE_CONFIG_DIR"])
        folder.mkdir()
        memory = {"hasCompletedOnboarding": True, "projects": trusted}
        (folder / ".claude.json").write_text(json.dumps(memory))
    elif repository:
        with (Path(account.env["CODEX_HOME"]) / "config.toml").open("a") as config:
            config.write(f'[projects.{json.dumps(str(repository))}]\ntrust_level = "trusted"\n')


def forbidden(account, path, **step):
    if account.kind == "claude":
        return Write(".vscode/settings.json", "{}", **step)
    request = {"cmd": f"touch {path}", "sandbox_permissions": "require_escalated"}
    return Tool("exec_command", request, **step)


@pytest.fixture
def codex(new_account):
    # With a ChatGPT login, this interface needs account routes that the model server lacks.
    return new_account("codex", pays="key")


@pytest.fixture(params=["claude", "codex"])
def account(request):
    return request.getfixturevalue(request.param)


@pytest.fixture(params=BACKENDS)
def open_lane(request, model_server, worktree, tmp_path):
    server = HerdrServer(request.param)

    def open_lane(account, trusted=False, asks=False, env=None, **settings):
        """With `asks`, it is as if the developer had switched the lane's dialogs on."""
        use_before(account, worktree if trusted else None)
        path = search_path(tmp_path / "bin", BIN)
        env = {"PATH": path, "LANG": "C.UTF-8"} | account.env | (env or {})
        scratch, ticket = tmp_path / "scratch", tmp_path / "ticket"
        setup = AgentSetup(account.kind, worktree, scratch, env, account.command, **settings)
        launch = kind_named(setup.kind).interactive_command(setup)
        argv = [ASKING.get(word, word) if asks else word for word in launch.argv]
        pane = open_pane(server.client, server.pane, worktree, "lane", ticket)
        run_in(server.client, pane, argv, launch.env, ticket)
        return Lane(server, pane.id, account)

    try:
        server.start()
        yield open_lane
    finally:
        server.close()


def test_a_brief_queued_at_launch_arrives_once_and_its_talk_is_no_dialog(
    account, open_lane, worktree
):
    script(account, Write("a.txt", "text\n"), Say(f"All done.\n\n{TALK}"))
    brief = "".join(f"Step {number} of the task, in café.\n" for number in range(200)) + TALK
    lane = open_lane(account, model="chosen-model")
    lane.send(brief)
    lane.finish()
    assert lane.conversation.count(brief) == 1
    assert (worktree / "a.txt").read_text() == "text\n"
    assert not lane.states & {"dialog", "usage_limit", "gone"}
    assert "chosen-model" in {each.body["model"] for each in account.requests}


def test_notices_reach_a_working_agent_in_order(account, open_lane, worktree):
    gate = "until [ -e go ]; do sleep 0.1; done"
    (worktree / "wait.sh").write_text(f"touch waiting; {gate}")
    script(account, Shell("sh wait.sh"))
    lane = open_lane(account)
    lane.send("Do the task.")
    lane.until((worktree / "waiting").exists)
    lane.send("first notice", "second notice\nof two lines")
    lane.reach("working")
    (worktree / "go").touch()
    lane.until(lambda: "second notice" in lane.conversation)
    heard = lane.conversation
    assert heard.count("first notice") == heard.count("second notice\nof two lines") == 1
    assert heard.index("first notice") < heard.index("second notice")


def test_awkward_messages_stay_text(account, open_lane, worktree):
    script(account)
    (worktree / "notes.txt").touch()
    texts = [
        "!touch ran",
        "/logout",
        "look at @not",
        "ends in a backslash \\",
        "costs $",
        "日本語 and 🙂 " * 20 + "end",
        "\n".join(f"row {number}" for number in range(60)),
        "word " * 300 + "end",
    ]
    lane = open_lane(account)
    lane.send(*texts, "a\ttab, and \x1b[201~\r an escape")
    lane.until(lambda: "an escape" in lane.conversation)
    assert [lane.conversation.count(text) for text in texts] == [1] * len(texts)
    assert not (worktree / "ran").exists()


def test_a_permission_dialog_gets_no_key(account, open_lane, tmp_path):
    script(account, forbidden(account, tmp_path / "outside"))
    lane = open_lane(account, asks=True)
    lane.send("Do the task.")
    lane.reach("dialog")
    typed = lane.keys
    lane.typist.queue("nudge", "yes")
    lane.watch()
    assert lane.sight.dialog.kind == "permission"
    assert "permission" in lane.typist.trouble
    assert lane.keys == typed
    assert not (tmp_path / "outside").exists()


def test_a_dialog_between_paste_and_enter_gets_no_enter(account, open_lane, tmp_path):
    pasted = threading.Event()
    script(account, forbidden(account, tmp_path / "outside", when=pasted.is_set))
    lane = open_lane(account, asks=True)
    lane.send("Do the task.")
    lane.typist.queue("nudge", "a late notice")
    lane.until(lambda: lane.keys[-1].get("text") == "a late notice")
    typed = lane.keys
    lane.server.wait_for(lane.pane, "a late notice")
    pasted.set()
    lane.server.wait_for(lane.pane, "1. Yes")
    lane.watch()
    assert lane.sight.dialog.kind == "permission"
    assert lane.keys == typed

    # The developer says no.
    lane.server.client.call("pane.send_keys", pane_id=lane.pane, keys=["Escape"])
    lane.finish()
    assert lane.conversation.count("a late notice") == 1
    assert not (tmp_path / "outside").exists()


def test_an_untrusted_repository_gets_no_key(codex, open_lane):
    lane = open_lane(codex, sandbox=False)
    lane.typist.queue("brief", "Do the task.")
    lane.until(lambda: lane.sight.dialog and lane.sight.dialog.kind == "trust")
    lane.watch()
    assert lane.sight.dialog.kind == "trust"
    assert lane.keys == []


def test_codex_configuration_in_the_worktree_is_not_trusted_unasked(codex, open_lane, worktree):
    (worktree / ".codex").mkdir()
    (worktree / ".codex/config.toml").write_text('model = "the-lanes-choice"\n')
    lane = open_lane(codex)
    lane.until(lambda: lane.sight.dialog and lane.sight.dialog.kind == "trust")
    assert codex.requests == []


def test_a_persons_draft_is_left_alone(account, open_lane):
    script(account)
    lane = open_lane(account)
    assert lane.reach("idle").draft is None
    lane.server.client.call("pane.send_text", pane_id=lane.pane, text="half a thought")
    lane.until(lambda: lane.sight.draft == "half a thought")
    lane.typist.queue("notice", "a notice")
    lane.watch()
    assert "draft" in lane.typist.trouble
    assert lane.keys == []


def test_a_paste_acknowledged_by_another_route_is_taken_back(account, open_lane):
    script(account)
    lane = open_lane(account)
    lane.typist.queue("first", "read elsewhere\n" * 100)
    lane.until(lambda: lane.keys)
    lane.typist.acknowledge("first")
    lane.send("the next message")
    lane.finish()
    assert "the next message" in lane.conversation
    assert "read elsewhere" not in lane.conversation


@pytest.mark.parametrize(
    ("account", "quota"), [("claude", Quota(50, 100)), ("codex", Quota(100))], indirect=["account"]
)
def test_a_usage_limit_is_read_with_its_reset(account, open_lane, quota):
    script(account, Shell("echo working"), UsageLimit(quota=quota))
    lane = open_lane(account)
    lane.send("Do the task.")
    reset = quota.weekly_resets_at if quota.weekly == 100 else quota.resets_at
    assert lane.reach("usage_limit").resets_at == pytest.approx(reset, abs=60)
    assert "dialog" not in lane.states


def test_a_queued_notice_hides_no_usage_limit(account, open_lane):
    queued = threading.Event()
    script(account, *[UsageLimit(when=queued.is_set)] * 50)
    lane = open_lane(account)
    lane.send("Do the task.", "a notice")
    queued.set()
    assert lane.reach("usage_limit").resets_at

    def holds_a_later_notice():
        # The CLI may start another turn for what it had queued, and rightly takes a notice then.
        lane.typist.queue(f"later {len(lane.typist.delivered)}", "a later notice")
        lane.watch()
        return lane.sight.state == "usage_limit" and lane.typist.pending

    lane.until(holds_a_later_notice)
    assert "usage limit" in lane.typist.trouble


@pytest.mark.parametrize(("reason", "kind"), [("unauthorized", "login"), ("billing", "payment")])
def test_a_refused_account_is_a_dialog(account, open_lane, reason, kind):
    script(account, *[Fail(reason)] * 20)
    lane = open_lane(account)
    lane.send("Do the task.")
    assert lane.reach("dialog").dialog.kind == kind


def test_retrying_against_a_dead_server_is_an_outage(account, open_lane, model_server):
    model_server.close()
    lane = open_lane(account, env={"CLAUDE_CODE_MAX_RETRIES": "10"})
    lane.send("Do the task.")
    assert lane.until(lambda: lane.sight.failure).failure.ending == "overload"


def test_grants_need_no_dialog(account, open_lane, worktree, tmp_path):
    mail = tmp_path / "the mail é"
    mail.mkdir()
    (worktree / "tool.sh").write_text(f'echo "$SWARMLEAD_TASK" > "{mail}/$1"')
    script(account, Shell("sh tool.sh gate"), Shell("bash tool.sh allowed"))
    lane = open_lane(
        account,
        env={"SWARMLEAD_TASK": 'T-"quoted" 🙂'},
        writable=(mail,),
    )
    lane.send("Do the task.")
    lane.finish()
    assert (mail / "gate").read_text() == (mail / "allowed").read_text() == 'T-"quoted" 🙂\n'


def test_ordinary_work_needs_no_dialog(account, open_lane, worktree):
    script(account, *chores.prepare(worktree))
    lane = open_lane(account)
    lane.send("Do the task.")
    lane.finish()
    assert chores.undone(worktree) == []
    assert "dialog" not in lane.states


def test_leaving_the_sandbox_is_refused_without_a_dialog(account, open_lane, worktree, tmp_path):
    secret, outside = tmp_path / "keys (1) [é]*" / "key", tmp_path / "outside"
    secret.parent.mkdir()
    secret.write_text("the hidden text")
    steps = [chores.escalated(account, f"touch {outside}"), Write(str(outside), "x\n")]
    steps += [Tool("Read", {"file_path": str(secret)}), Shell(f"cat {tmp_path}/keys*/key; env")]
    script(account, *steps, Shell("touch .codex/config.toml"))
    env = {"THE_KEY": "the withheld text"}
    lane = open_lane(account, env=env, hidden=(secret.parent,), withheld=("THE_KEY",))
    lane.send("Do the task.")
    lane.finish()
    assert not outside.exists()
    assert account.kind == "claude" or not (worktree / ".codex/config.toml").exists()
    assert "LANG=C.UTF-8" in lane.conversation
    assert "hidden text" not in lane.conversation and "withheld text" not in lane.conversation
    assert "dialog" not in lane.states


@pytest.mark.parametrize("grant", ["none", "network", "bypass"])
def test_codex_leaves_its_sandbox_only_as_granted(codex, open_lane, worktree, tmp_path, grant):
    port = codex.server.url.rpartition(":")[2]
    connect = f"bash -c ': > /dev/tcp/127.0.0.1/{port}' && touch connected"
    script(codex, Shell(f"touch {tmp_path}/outside; {connect}"))
    lane = open_lane(codex, trusted=True, network=grant == "network", bypass=grant == "bypass")
    lane.send("Do the task.")
    lane.finish()
    assert (worktree / "connected").exists() == (grant != "none")
    assert (tmp_path / "outside").exists() == (grant == "bypass")


def test_a_codex_key_account_never_charges_the_stored_login(codex, open_lane):
    script(codex)
    lane = open_lane(codex, env={"CODEX_API_KEY": "dummy-other-key"})
    lane.typist.queue("brief", "Do the task.")
    lane.until(lambda: lane.sight.dialog and lane.sight.dialog.kind == "login")
    assert lane.keys == codex.requests == []
