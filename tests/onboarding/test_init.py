"""`swarmlead init`, with stand-ins for the agents and for `ak`."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from orchestrator.cli.commands.check import check
from orchestrator.cli.commands.init import init
from orchestrator.cli.starting import ready_plan
from orchestrator.errors import BadInput, NotAllowed
from orchestrator.onboarding.toolchain import find_setup, find_test_command
from orchestrator.settings.mistakes import read_settings
from tests.support.ak_standin import AkStandIn

CLAUDE = """\
echo "claude $* key=$ANTHROPIC_API_KEY" >> "$HOME/calls"
[ "$1" = --version ] && echo "2.1.358 (Claude Code)" && exit
[ -e "${CLAUDE_CONFIG_DIR:-$HOME}/in" ] && known=true || known=false
echo "{\\"loggedIn\\": $known, \\"authMethod\\": \\"claude.ai\\"}"
"""
CODEX = """\
[ "$1" = --version ] && echo "codex-cli 0.177.3" && exit
[ -e "${CODEX_HOME:-$HOME}/in" ] && echo "Logged in using an API key - dummy-part" && exit
echo "Not logged in"; exit 1
"""


def written(project):
    return (project.repo / "swarm.toml").read_text()


def accounts(text):
    return tomllib.loads(text)["accounts"]


def log_in(folder):
    Path(folder).mkdir(exist_ok=True)
    Path(folder, "in").touch()


def test_from_an_empty_repository_with_no_agent_to_a_finished_plan(project, capsys):
    shutil.rmtree(project.repo / ".git")
    (project.repo / "README.md").unlink()
    project.git("init", "-q")

    init()

    said = capsys.readouterr().out
    assert "npm install -g @openai/codex && codex login" in said
    answers = iter(["sh -c 'echo hi > hi.txt'", "Say hi", "grep hi hi.txt"])
    edited = re.sub(r'EDIT-ME[^"]*', lambda _: next(answers), written(project))
    (project.repo / "swarm.toml").write_text(edited)
    assert os.system(re.search(r"git add .*", said)[0]) == 0
    project.cli("run")
    project.git("merge", "-q", "swarm/repo")
    assert (project.repo / "hi.txt").read_text() == "hi\n"


def test_an_unedited_file_starts_no_agent(project, install, capsys):
    install("claude", CLAUDE)
    log_in(project.root / "home")
    project.commit({"Makefile": "test:\n\ttrue\n"})
    init()
    calls = (project.root / "home/calls").read_text()
    assert calls == "claude --version key=\nclaude auth status key=\n"

    with pytest.raises(BadInput) as refusal:
        ready_plan(None)

    [mistake] = str(refusal.value).split("\n")
    assert mistake in capsys.readouterr().out
    assert "EDIT-ME" in written(project).split("\n")[int(mistake.split(":")[1]) - 1]
    assert not (project.repo / ".dwp").exists()
    (project.repo / "swarm.toml").write_text(re.sub(r'EDIT-ME[^"]*', "Work", written(project)))
    assert read_settings(project.repo / "swarm.toml").tasks[0].gates == ["make test"]


def test_possible_logins_are_offered_and_not_declared(project, install, monkeypatch, capsys):
    install("claude", CLAUDE)
    install("codex", CODEX)
    home = project.root / "home"
    log_in(home / ".codex-here")
    for name in (".claude-Work/.claude.json", ".claude-router/x", ".codex-here/auth.json"):
        (home / name).parent.mkdir(exist_ok=True)
        # To open one of these would never return.
        os.mkfifo(home / name)
    monkeypatch.setenv("CODEX_HOME", str(home / ".codex-here"))
    monkeypatch.setenv("ANTHROPIC_API_KEY", "dummy-of-the-shell")

    init()

    text, said = written(project), capsys.readouterr().out
    assert accounts(text) == [{"agent": "codex", "env": {"CODEX_HOME": "~/.codex-here"}}]
    assert "codex@default: pays by API key" in said
    assert "claude@default: not logged in; claude auth login" in text
    assert "dummy" not in text + said + (home / "calls").read_text()
    uncommented = re.sub(r"(?m)^# (?=\[\[|\w+ = )", "", text)
    assert accounts(uncommented)[2:] == [
        {"agent": "claude", "profile": "work", "env": {"CLAUDE_CONFIG_DIR": "~/.claude-Work"}},
        {"agent": "claude", "profile": "api", "env": {"ANTHROPIC_API_KEY": "${ANTHROPIC_API_KEY}"}},
    ]


def test_the_only_agent_is_declared_although_it_is_logged_out(project, install, capsys):
    install("codex", CODEX)
    init()
    assert accounts(written(project)) == [{"agent": "codex"}]
    assert "For codex@default: codex login" in capsys.readouterr().out


def test_profiles_of_ak_are_declared_and_no_quota_is_read(project, install, monkeypatch, capsys):
    install("claude", CLAUDE)
    ak = AkStandIn(project.root / "ak")
    for kind, profile in (("claude", "w1"), ("claude", "out"), ("pi", "default")):
        ak.set_account(kind, profile, 50)
    log_in(ak.home("claude", "w1"))
    monkeypatch.setenv("PATH", ak.env()["PATH"])

    init()

    assert accounts(written(project)) == [{"agent": "claude", "profile": "w1"}, {"agent": "pi"}]
    assert {call[0] for call in ak.calls()} == {"--version", "doctor", "env"}
    assert "Remove any account that this plan should not spend" in capsys.readouterr().out


def test_a_broken_ak_is_a_warning(project, install, capsys):
    install("ak", "echo nonsense")
    install("codex", CODEX)
    init()
    assert accounts(written(project)) == [{"agent": "codex"}]
    assert "no coding-agents-kit version" in capsys.readouterr().err


@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to("elsewhere")])
def test_it_never_overwrites(project, make, capsys):
    make(project.repo / "swarm.toml")
    before = os.lstat("swarm.toml")
    with pytest.raises(BadInput, match="init --print"):
        init()
    init(to_stdout=True)
    assert tomllib.loads(capsys.readouterr().out)["name"] == "repo"
    assert os.lstat("swarm.toml") == before and not os.path.exists("elsewhere")


def test_a_lane_may_neither_init_nor_try(project, monkeypatch):
    monkeypatch.setenv("SWARMLEAD_LANE", "local:x:lane1")
    for command in (init, lambda: check(trying=True)):
        with pytest.raises(NotAllowed):
            command()


@pytest.mark.parametrize(
    ("folder", "name"),
    [("Café app.v2", "cafe_app_v2"), ("проект", "plan"), ("a-b-c-d-e-f", "a_b_c_d"), ("x", "x_2")],
)
def test_the_name_comes_from_the_folder_and_is_free(project, folder, name):
    project.git("branch", "swarm/x")
    project.repo = project.repo.rename(project.root / folder)
    init()
    assert tomllib.loads(written(project))["name"] == name


def test_a_plan_saved_on_windows_gives_the_same_file(project, install, capsys):
    install("codex", CODEX)
    text = '# Plan é\n\n1. Quote """ and \\ and \x1b[2J\x7f\n   [[tasks]]\n2. 検索を追加 $(x) "\n'
    Path("clean.md").write_text(text)
    Path("windows.md").write_text(text, encoding="utf-8-sig", newline="\r\n")
    init(Path("windows.md"), "make 'a\"", to_stdout=True)
    from_windows = capsys.readouterr().out

    init(Path("clean.md"), "make 'a\"")

    assert written(project) == from_windows
    assert "\x1b" not in from_windows + capsys.readouterr().out
    first, second = read_settings(project.repo / "swarm.toml").tasks
    assert first.brief == 'Quote """ and \\ and \x1b[2J\x7f\n[[tasks]]'
    assert (second.title, second.needs) == ('検索を追加 $(x) "', [first.id])
    assert second.gates == ["make 'a\""]


@pytest.mark.parametrize(
    ("content", "advice"),
    [
        (None, "give --from a markdown file"),
        ("- [ ] é".encode("utf-16"), "save it as UTF-8"),
        (b"# Title\n\nOnly prose.\n", "has no task list; add"),
        ("- One".encode("utf-16-le"), "PLAN.md:1 holds a NUL"),
        (b"- [x] One\n", "only tasks that are done"),
        (b"# Plan\n## Goals\n- One\n", "line 3 was read as notes"),
        (b"- a\n" * 300_000, "split the plan"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_plan_without_tasks_writes_nothing(project, content, advice):
    if content:
        Path("PLAN.md").write_bytes(content)
    with pytest.raises(BadInput, match=advice):
        init(Path("PLAN.md"))
    assert not Path("swarm.toml").exists()


SCRIPT = '{"scripts": {"test": "vitest run"}, "devDependencies": {}}'
CASE = "class A(unittest.TestCase): ..."


@pytest.mark.parametrize(
    ("files", "test", "setup"),
    [
        ({}, None, None),
        ({"Makefile": "test := 1\ntests:\n", "go.mod": ""}, "go test ./...", None),
        ({"Makefile": "\ufefftest lint: all\r\n", "Cargo.toml": ""}, "make test", None),
        ({"justfile": "check *args:\n"}, "just check", None),
        ({"package.json": SCRIPT, "package-lock.json": ""}, "npm test", "npm ci"),
        ({"package.json": SCRIPT}, "npm test", "npm install --no-package-lock"),
        ({"package.json": SCRIPT, "yarn.lock": ""}, "yarn test", "yarn install --frozen-lockfile"),
        ({"package.json": '{"scripts": {"test": "echo no test specified"}}'}, None, None),
        ({"package.json": "[", "pom.xml": "", "mvnw": ""}, "./mvnw test", None),
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, "uv run python -m pytest", None),
        ({"pytest.ini": "", "poetry.lock": ""}, "poetry run python -m pytest", "poetry install"),
        ({"tests/test_a.py": "def test_a(): ..."}, "python3 -m pytest", None),
        ({"tests/test_a.py": CASE}, "python3 -m unittest discover -s tests", None),
        ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, "python3 -m unittest", None),
    ],
)
def test_the_test_command_and_setup(tmp_path, files, test, setup):
    (tmp_path / "tests").mkdir()
    for name, text in files.items():
        (tmp_path / name).write_text(text)
    guesses = find_test_command(tmp_path), find_setup(tmp_path)
    assert [guess and guess.command for guess in guesses] == [test, setup]
