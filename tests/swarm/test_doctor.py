"""`swarmlead doctor`, on a PATH that holds only what each test puts there."""

import json
import shutil

import pytest

from tests.support.ak_standin import AkStandIn
from tests.support.herdr import BACKENDS, HerdrServer
from tests.support.swarm import account, task

CLAUDE = """\
[ "$1" = --version ] && echo "2.1.358 (Claude Code)" && exit
[ -n "$CLAUDE_CODE_OAUTH_TOKEN" ] && known=true || known=false
echo "{\\"loggedIn\\": $known, \\"authMethod\\": \\"oauth_token\\"}"
"""


@pytest.fixture
def programs(project, tmp_path):
    folder = tmp_path / "bin"
    folder.mkdir()
    for name in ("git", "sh"):
        (folder / name).symlink_to(shutil.which(name))
    project.env["PATH"] = str(folder)

    def install(name, script):
        (folder / name).unlink(missing_ok=True)
        if script is not None:
            (folder / name).write_text(f"#!/bin/sh\n{script}\n")
            (folder / name).chmod(0o755)

    return install


@pytest.fixture
def ak(project, programs, tmp_path):
    standin = AkStandIn(tmp_path / "ak")
    project.env = standin.env(project.env)
    return standin


def examine(project, code, **options):
    """Each subject's findings, as text."""
    report = json.loads(project.cli("doctor", "--json", code=code, **options).stdout)
    assert report["ok"] == (code == 0)
    found = {}
    for check in report["checks"]:
        line = f"{check['state']}: {check['detail']} | {check['fix']}\n"
        found[check["subject"]] = found.get(check["subject"], "") + line
    return found


def test_outside_a_repository_it_checks_the_machine_and_writes_nothing(project, programs):
    found = examine(project, 0, cwd=project.shared)

    assert [found[name][:3] for name in ("python", "git", "store")] == ["ok:"] * 3
    assert found["ak"].startswith("note: not installed")
    assert found["herdr"].startswith("note: not installed")
    assert found["herdr-peers"].startswith("note: not installed")
    assert "npm install -g @anthropic-ai/claude-code" in found["claude@default"]
    assert "npm install -g @openai/codex" in found["codex@default"]
    assert not (project.root / "state").exists()


def test_a_repository_that_git_does_not_trust_is_a_problem(project, programs):
    project.env["GIT_TEST_ASSUME_DIFFERENT_OWNER"] = "1"
    found = examine(project, 1)
    assert found["repository"].startswith("problem:") and "ownership" in found["repository"]
    assert "no repository" not in str(found)
    project.git(*found["repository"].partition("run: git ")[2].split())
    assert "repository" not in examine(project, 0)


@pytest.mark.parametrize("git", [None, "echo git version 2.17.1", "exit 1"])
def test_a_missing_or_old_git_is_a_problem(project, programs, git):
    programs("git", git)
    assert "install git 2.38" in examine(project, 1)["git"]


@pytest.mark.parametrize("name", ["README.md", "README.md/store.sqlite3"])
def test_an_unusable_store_is_a_problem(project, programs, name):
    found = examine(project, 1, env={"SWARMLEAD_STORE": str(project.repo / name)})
    assert found["store"].startswith("problem:")
    assert (project.repo / "README.md").read_text() == "A project.\n"


def test_a_mistake_in_the_settings_is_named(project, programs):
    project.write([task("a")], max_lane=2)
    assert "did you mean `max_lanes`" in examine(project, 1)["swarm.toml"]


def test_each_account_gets_its_own_verdict_and_fix(project, programs):
    programs("claude", CLAUDE)
    accounts = [
        account("in", "claude", env={"CLAUDE_CODE_OAUTH_TOKEN": "${WORK_LOGIN}"}),
        account("out", "claude", env={"CLAUDE_CONFIG_DIR": "~/.claude-out"}),
        account("unset", "claude", env={"ANTHROPIC_API_KEY": "${NOT_EXPORTED}"}),
        account("default", "codex"),
        account("twin", "codex"),
        account("default", "pi"),
        account("w1"),
        account("w1", "lost"),
    ]
    agents = {"local": {"command": ["sh"]}, "lost": {"command": ["tools/agent"]}}
    project.write([task("a")], accounts=accounts, agents=agents)

    found = examine(project, 1, env={"WORK_LOGIN": "dummy-login"})

    assert found["claude@in"].startswith("ok: claude 2.1.358, logged in with a subscription")
    login = f"CLAUDE_CONFIG_DIR={project.root}/home/.claude-out claude auth login"
    assert found["claude@out"] == f"problem: not logged in | {login}\n"
    assert "${NOT_EXPORTED}, which is not set | export it" in found["claude@unset"]
    assert found["codex@default"].startswith("problem: cannot run `codex`")
    assert "the same login as codex@default" in found["codex@twin"]
    assert "only a working `ak` can start it" in found["pi@default"]
    assert found["local@w1"].startswith("ok:")
    assert "tools/agent does not exist" in found["lost@w1"]


def test_a_key_that_only_the_shell_has_is_pointed_out(project, programs):
    programs("claude", CLAUDE)
    found = examine(project, 0, env={"ANTHROPIC_API_KEY": "dummy-of-the-shell"})
    assert 'add ANTHROPIC_API_KEY = "${ANTHROPIC_API_KEY}"' in found["claude@default"]


def test_with_ak_it_reads_the_declared_accounts_and_no_other(project, ak):
    for profile, headroom in (("w1", 64), ("w2", 5), ("private", 90)):
        ak.set_account("pi", profile, headroom)
    project.write([task("a")], accounts=[account(name, "pi") for name in ("w1", "w2", "gone")])

    found = examine(project, 1)

    assert found["ak"].startswith("ok: 1.5.2")
    assert "ok: capacity is ok, 64% free" in found["pi@w1"]
    assert "note: capacity is critical, 5% free" in found["pi@w2"]
    assert "problem: ak has no such login | log in with: ak pi @gone" in found["pi@gone"]
    assert ak.accounts_named() == {"pi@w1", "pi@w2", "pi@gone"}


def test_an_account_that_ak_run_could_not_start_or_let_write_is_a_problem(project, ak):
    for kind, profile in (("pi-glm", "w1"), ("pi-xai", "w1"), ("cursor", "w1")):
        ak.set_account(kind, profile)
    ak.set_in_env_file(AGENTKIT_PERMISSIONS="ask", ZAI_CODING_API_KEY_W1="a", XAI_API_KEY_W2="b")
    pool = [account("w1", kind) for kind in ("pi-glm", "pi-xai", "cursor")]
    project.write([task("a")], accounts=[*pool, account("w2", "pi-xai")])

    found = examine(project, 1, env={"XAI_API_KEY_W1": "dummy-of-the-shell"})

    assert found["pi-glm@w1"].startswith("ok: starts through `ak run`")
    assert "problem: its lanes would have no key | set XAI_API_KEY_W1" in found["pi-xai@w1"]
    assert "problem: ak has no such login" in found["pi-xai@w2"]
    assert "problem: cursor@w1 could change no file" in found["cursor@w1"]


def test_without_settings_ak_is_asked_about_no_account(project, ak):
    ak.set_account("claude", "default", 50)
    assert examine(project, 0)["ak"].startswith("ok:")
    assert ak.accounts_named() == set()


def test_a_broken_ak_is_no_problem_for_a_pool_that_does_not_need_it(project, ak):
    ak.misbehave("nonsense")
    project.write([task("a")])
    assert "no coding-agents-kit version" in examine(project, 0)["ak"]


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_no_secret_is_printed(project, programs, ak, flags):
    secrets = {"written": "dummy-in-the-file", "read": "dummy-from-the-shell"}
    programs("claude", f'echo "$CLAUDE_CODE_OAUTH_TOKEN" >&2\n{CLAUDE}')
    accounts = [
        account("w1", "claude", env={"CLAUDE_CODE_OAUTH_TOKEN": secrets["written"]}),
        account("w2", "claude", env={"CLAUDE_CODE_OAUTH_TOKEN": "${SECOND}"}),
    ]
    for profile, secret in zip(("w1", "w2"), secrets.values(), strict=True):
        ak.set_account("claude", profile, status="error", reason=f"refused {secret}\x1b[2J")
    project.write([task("a")], accounts=accounts, sandbox=False)

    done = project.cli("doctor", *flags, env={"SECOND": secrets["read"]})

    assert done.stdout.count("refused <redacted>") == 2
    printed = done.stdout + done.stderr
    assert [text for text in (*secrets.values(), "\x1b") if text in printed] == []


def test_interactive_lanes_outside_herdr_are_a_problem(project, programs):
    programs("herdr", "exit 1")
    programs("herdr-peers", "exit 1")
    project.write([task("a", transport="interactive")])

    found = examine(project, 1)

    assert "this is none of its panes" in found["herdr"]
    assert found["herdr-peers"].startswith("note: `herdr-peers --version` exited with 1")
    assert "this is no Herdr pane; run it in one" in found["panes"]


@pytest.mark.parametrize("backend", BACKENDS)
def test_in_a_pane_it_asks_the_server(project, backend):
    project.write([task("a", transport="interactive")])
    server = HerdrServer(backend)
    try:
        env = server.start(project.env).env
        found = examine(project, 0, env=env)
        assert f"in the pane {server.pane}" in found["herdr"] and "panes" not in found
    finally:
        server.close()

    assert "start Herdr again" in examine(project, 1, env=env)["panes"]
    project.write([task("a")])
    assert "cannot be reached" in examine(project, 0, env=env)["herdr"]
