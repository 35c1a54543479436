"""Which files an attempt is given, and what its brief and its denials say about that."""

import pytest

from orchestrator.agents import file_access
from orchestrator.agents.codex.removal_hook import rewritten
from orchestrator.agents.driver import AgentSetup
from orchestrator.agents.json_driver import refused_line
from orchestrator.agents.program import Program
from orchestrator.agents.readiness import why_no_sandbox
from orchestrator.agents.registry import is_placeholder, kind_named


@pytest.fixture
def setup(tmp_path):
    for name in ("lane", "cache", "other"):
        (tmp_path / name).mkdir()
    return AgentSetup("codex", tmp_path / "lane", tmp_path / "scratch", {"HOME": str(tmp_path)})


def writable(setup):
    file_access.make_folders(setup)
    found = file_access.with_access(file_access.paths(setup, []), "write")
    return {path.removeprefix(f"{setup.worktree.parent}/") for path in found} - {"scratch/tmp"}


@pytest.mark.parametrize(
    "entry", ["link/", "link/new/", "../lane/link/", "../cache/link/", "../chain/", "../loop/"]
)
def test_a_link_that_a_lane_could_make_grants_nothing(setup, tmp_path, entry):
    for folder in ("lane", "cache"):
        (tmp_path / folder / "link").symlink_to(tmp_path / "other")
    (tmp_path / "chain").symlink_to("lane/link")
    (tmp_path / "loop").symlink_to("loop")
    setup = setup._replace(allow=(entry,), writable=(tmp_path / "cache",))
    assert writable(setup) == {"lane", "cache"}
    assert list((tmp_path / "other").iterdir()) == []


def test_the_developers_own_link_is_followed(setup, tmp_path):
    (tmp_path / "link").symlink_to("other")
    assert writable(setup._replace(allow=("../link/",))) == {"lane", "other"}


def test_a_grant_does_not_open_what_is_hidden(setup, tmp_path):
    assert writable(setup._replace(allow=("../other/",), hidden=(tmp_path / "other",))) == {"lane"}


def test_a_reviewer_has_neither_its_worktree_nor_grants(setup):
    assert writable(setup._replace(allow=("../other/",), read_only=True)) == set()


def test_the_brief_says_what_is_granted():
    def told(kind="claude", **changes):
        usual = {"allow": ["~/data/", "mcp__docs"], "network": False, "bypass": False}
        return " ".join(kind_named(kind).describe_grants(**(usual | {"sandbox": True} | changes)))

    assert all(words in told() for words in ("`~/data/`", "`mcp__docs`", "no internet"))
    assert "mcp__docs" not in told("codex")
    assert "no internet" not in told(network=True)
    assert "no sandbox" in told(sandbox=False) and "no sandbox" in told(bypass=True)
    assert told("local") == ""


def test_a_network_error_is_a_denial_only_without_network(setup):
    output = "Fetching\nconnect: Network is unreachable\nFailed"
    assert refused_line(setup, output) == "connect: Network is unreachable"
    assert refused_line(setup._replace(network=True), output) is None
    assert refused_line(setup, "sh: ./run: Permission denied") is None


def test_only_a_forced_removal_is_rewritten():
    assert rewritten("rm a -rf") == "eval 'rm a -rf'"
    for command in ("rm my-file; ls -f", "terraform -f", "apply_patch <<END\n+rm -f a\nEND"):
        assert rewritten(command) is None


def test_an_agents_own_dot_files_are_no_placeholders(tmp_path):
    left = [".claude/.cc-writes/a", "app/.claude/.cc-writes/", ".claude/worktrees/agent-1/"]
    names = [".bashrc", ".claude/settings.json", "my.claude/worktrees/a", *left]
    assert [name for name in names if is_placeholder(tmp_path, name)] == left


@pytest.mark.parametrize("kind", ["claude", "codex"])
@pytest.mark.parametrize("command", [(), ("/bin/sh", "-c", "echo 1.2.3")], ids=["none", "stand-in"])
def test_only_the_real_cli_needs_a_sandbox(tmp_path, kind, command):
    assert (
        why_no_sandbox(kind_named(kind), Program(command or [kind], {"PATH": str(tmp_path)}))
        is None
    )
