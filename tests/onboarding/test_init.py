"""`swarmlead init`, with stand-ins for the agents and for `ak`."""

import os
import re
import shutil
import tomllib
from pathlib import Path

import pytest

from orchestrator.app.starting import ready_plan
from orchestrator.cli.commands.setup import check, init
from orchestrator.errors import BadInput, NotAllowed
from orchestrator.settings.toolchain import (
    Package,
    find_commands,
    find_install,
    find_test_command,
    has_dependencies,
)
from orchestrator.settings.validation import read_settings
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
    assert read_settings(project.repo / "swarm.toml").test == "make test"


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
    assert "codex@default: uses the API key of its login" in said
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


def test_of_aks_kinds_only_those_that_would_work_are_declared(project, install, monkeypatch):
    ak = AkStandIn(project.root / "ak")
    for kind in ("pi-glm", "codex-glm", "cursor"):
        ak.set_account(kind, "default")
    ak.set_in_env_file(AGENTKIT_PERMISSIONS="ask", ZAI_CODING_API_KEY="dummy")
    for name, value in ak.env(XAI_API_KEY="dummy-of-the-shell").items():
        monkeypatch.setenv(name, value)

    init()

    assert accounts(written(project)) == [{"agent": "codex-glm"}]


def test_a_broken_ak_is_a_warning(project, install, capsys):
    install("ak", "echo nonsense")
    install("codex", CODEX)
    init()
    assert accounts(written(project)) == [{"agent": "codex"}]
    assert "no coding-agents-kit version" in capsys.readouterr().err


@pytest.mark.parametrize("make", [Path.touch, lambda path: path.symlink_to("elsewhere")])
def test_it_never_overwrites(project, make, capsys):
    make(project.repo / "swarm.toml")
    before = without_access_time("swarm.toml")
    with pytest.raises(BadInput, match="init --print"):
        init()
    init(to_stdout=True)
    assert tomllib.loads(capsys.readouterr().out)["name"] == "repo"
    assert without_access_time("swarm.toml") == before and not os.path.exists("elsewhere")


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
GROUP = '[dependency-groups]\n{} = ["pytest>=8"]\n'
DEFAULT_GROUP = '[tool.uv]\ndefault-groups = ["ci"]\n'
EXTRA = '[project.optional-dependencies]\ntest = ["pytest"]\n'
UV_TEST, UV_SYNC = "uv run python -m pytest", "uv sync --frozen"


def lay_out(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)


def commands(package):
    return [
        guess and guess.command for guess in (find_test_command(package), find_install(package))
    ]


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
        ({"pyproject.toml": "[tool.pytest]", "uv.lock": ""}, UV_TEST, UV_SYNC),
        ({"pyproject.toml": GROUP.format("dev"), "uv.lock": ""}, UV_TEST, UV_SYNC),
        ({"pyproject.toml": GROUP.format("ci") + DEFAULT_GROUP, "uv.lock": ""}, UV_TEST, UV_SYNC),
        (
            {"pyproject.toml": GROUP.format("ci"), "uv.lock": ""},
            "uv run --group ci python -m pytest",
            f"{UV_SYNC} --group ci",
        ),
        (
            {"pyproject.toml": EXTRA, "uv.lock": ""},
            "uv run --extra test python -m pytest",
            f"{UV_SYNC} --extra test",
        ),
        ({"pytest.ini": "", "poetry.lock": ""}, "poetry run python -m pytest", "poetry install"),
        ({"tests/test_a.py": "def test_a(): ..."}, "python3 -m pytest", None),
        ({"tests/test_a.py": CASE}, "python3 -m unittest discover -s tests", None),
        ({"tests/test_a.py": CASE, "tests/__init__.py": ""}, "python3 -m unittest", None),
    ],
)
def test_the_test_command_and_setup(tmp_path, files, test, setup):
    lay_out(tmp_path, files)
    assert commands(Package(tmp_path, tmp_path)) == [test, setup]


MEMBERS = '{"workspaces": ["./packages/*/"]}'
NODE = {"packages/x/package.json": SCRIPT}
PYTHON = {"packages/x/pyproject.toml": "[project]", "packages/x/conftest.py": "", "uv.lock": ""}
UV_MEMBERS = '[tool.uv.workspace]\nmembers = ["packages/*"]\n'
NO_LOCK = "npm install --no-package-lock"


@pytest.mark.parametrize(
    ("files", "test", "setup"),
    [
        (
            NODE | {"package.json": MEMBERS, "package-lock.json": ""},
            "npm test",
            "(cd ../.. && npm ci)",
        ),
        (NODE | {"package.json": MEMBERS}, "npm test", f"(cd ../.. && {NO_LOCK})"),
        (
            NODE | {"package.json": '{"workspaces": {"packages": ["**"]}}', "yarn.lock": ""},
            "yarn test",
            "(cd ../.. && yarn install --frozen-lockfile)",
        ),
        (
            NODE
            | {"pnpm-workspace.yaml": "packages:\n  - 'packages/*' # all\n", "pnpm-lock.yaml": ""},
            "pnpm test",
            "(cd ../.. && pnpm install --frozen-lockfile)",
        ),
        (NODE | {"pnpm-workspace.yaml": 'packages: ["**", "!**/x"]'}, "npm test", NO_LOCK),
        (NODE | {"package.json": '{"workspaces": ["*"]}', "yarn.lock": ""}, "npm test", NO_LOCK),
        (
            NODE | {"package.json": MEMBERS, "packages/x/package-lock.json": ""},
            "npm test",
            "npm ci",
        ),
        (
            PYTHON
            | {"pyproject.toml": UV_MEMBERS, "packages/x/pyproject.toml": GROUP.format("dev")},
            UV_TEST,
            UV_SYNC,
        ),
        (
            PYTHON | {"pyproject.toml": UV_MEMBERS + GROUP.format("dev")},
            "uv run --all-packages python -m pytest",
            f"{UV_SYNC} --all-packages",
        ),
        (PYTHON | {"pyproject.toml": UV_MEMBERS + 'exclude = ["*/x"]'}, "python3 -m pytest", None),
        ({"Makefile": "test:", "Cargo.lock": "", "packages/x/Cargo.toml": ""}, "cargo test", None),
        ({"gradlew": "", "packages/x/build.gradle.kts": ""}, "../../gradlew test", None),
    ],
)
def test_the_commands_of_a_package(tmp_path, files, test, setup):
    lay_out(tmp_path, files)
    assert commands(Package(tmp_path, tmp_path / "packages/x")) == [test, setup]


@pytest.mark.parametrize("start", ["", "src", "src/esm", "node_modules/other"])
def test_it_drafts_for_the_nearest_package(project, install, monkeypatch, capsys, start):
    install("codex", CODEX)
    project.commit({"package.json": MEMBERS, "package-lock.json": "", ".gitignore": "node_modules"})
    folder = project.repo / "packages/web-app"
    project.commit({"packages/web-app/package.json": SCRIPT})
    others = {
        "src/esm/package.json": '{"type": "module"}',
        "node_modules/other/package.json": SCRIPT,
    }
    lay_out(folder, others)
    monkeypatch.chdir(folder / start)
    Path("PLAN.md").write_text("- Work\n")

    init(Path("PLAN.md"))

    settings, said = read_settings(project.repo / "swarm.toml"), capsys.readouterr().out
    assert (settings.name, settings.workdir) == ("web_app", "packages/web-app")
    assert (settings.install, settings.test) == ("(cd ../.. && npm ci)", "npm test")
    assert '# touches = ["packages/web-app/src/"' in written(project)
    assert "package: packages/web-app" in said and "(from ../../package-lock.json)" in said
    assert "Commit" not in said


def test_a_folder_in_no_package_means_the_repository(project, monkeypatch, capsys):
    project.commit({"go.mod": "", "docs/Makefile": "check:\n", "docs/requirements.txt": "sphinx"})
    monkeypatch.chdir("docs")
    init()
    document, said = tomllib.loads(written(project)), capsys.readouterr().out
    assert "workdir" not in document and document["test"] == "go test ./..."
    assert "package: the whole repository" in said and "Edit ../swarm.toml" in said


def test_a_package_that_is_not_committed_is_named(project, monkeypatch, capsys):
    lay_out(project.repo, {"new/go.mod": ""})
    monkeypatch.chdir("new")
    init()
    assert "Commit new: agents see only" in capsys.readouterr().out


@pytest.mark.parametrize("needed", [True, False])
def test_only_declared_agents_get_the_network_for_dependencies(
    project, install, monkeypatch, capsys, needed
):
    install("claude", CLAUDE)
    install("codex", CODEX)
    log_in(project.root / "home/.claude-in")
    monkeypatch.setenv("CLAUDE_CONFIG_DIR", str(project.root / "home/.claude-in"))
    project.commit({"Cargo.toml": "[dependencies]\n" + 'serde = "1"\n' * needed})
    init()
    granted = {"claude": {"network": True}} if needed else None
    assert tomllib.loads(written(project)).get("agents") == granted
    assert ("network: granted to claude," in capsys.readouterr().out) == needed


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({"Makefile": "test:"}, False),
        ({"Cargo.toml": "[dependencies]\n# none\n\n[features]\nstd = []"}, False),
        ({"Cargo.toml": "[target.'cfg(unix)'.dev-dependencies]\n# why\nlibc = '1'"}, True),
        (
            {"Cargo.toml": "[workspace]\nmembers = ['.', 'a']", "a/Cargo.toml": "[dependencies.b]"},
            True,
        ),
        ({"go.mod": "module a\n", "testdata/go.mod": "require b v1"}, False),
        ({"services/a/go.mod": "require b v1"}, True),
        ({"pyproject.toml": "[project]\ndependencies = []"}, False),
        ({"pyproject.toml": EXTRA}, True),
        ({"pyproject.toml": "project = 1\ntool = ["}, False),
        ({"requirements-dev.txt": "# tools\nruff\n"}, True),
        ({"package.json": '{"name": "a"}'}, False),
        ({"package-lock.json": ""}, True),
    ],
)
def test_whether_there_are_dependencies(tmp_path, files, expected):
    lay_out(tmp_path, files)
    assert has_dependencies(Package(tmp_path, tmp_path)) is expected


def without_access_time(path):
    status = os.lstat(path)
    return status.st_ino, status.st_size, status.st_mtime_ns


@pytest.mark.parametrize(
    ("files", "wanted"),
    [
        (
            {"requirements.txt": "flask\n", "requirements-docs.txt": "x"},
            "-r requirements.txt pytest",
        ),
        ({"pyproject.toml": EXTRA}, "-e '.[test]' pytest"),
        (
            {"pyproject.toml": GROUP.format("ci")},
            "--upgrade pip && .venv/bin/pip install --group ci pytest",
        ),
        ({"setup.py": "install_requires=['x']"}, "-e . pytest"),
    ],
)
def test_a_python_package_gets_an_environment_of_its_own(tmp_path, files, wanted):
    lay_out(tmp_path, {"pytest.ini": "", **files})
    test, install = find_commands(Package(tmp_path, tmp_path))
    assert test.command == ". .venv/bin/activate && python3 -m pytest"
    assert install.command == f"python3 -m venv .venv && .venv/bin/pip install {wanted}"
