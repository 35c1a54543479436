import subprocess
from contextlib import ExitStack

import pytest

from orchestrator.agents.driver import AgentSetup
from tests.agents.accounts import make_account, search_path
from tests.agents.internet import decoy_server
from tests.agents.isolation import require_isolation
from tests.agents.model_server import ModelServer
from tests.agents.pump import Pump
from tests.agents.swarm import Swarm
from tests.support.swarm import BIN


def pytest_runtest_setup(item):
    if item.get_closest_marker("agents"):
        require_isolation(item.config)


@pytest.fixture
def model_server(request):
    require_isolation(request.config)
    server = ModelServer()
    yield server
    server.close()


@pytest.fixture
def internet(request):
    require_isolation(request.config)
    with decoy_server() as server:
        yield server


@pytest.fixture
def new_account(request, model_server, tmp_path):
    usually_pays = getattr(request, "param", "subscription")

    def make(kind, profile="work", pays=usually_pays):
        folder = tmp_path / "accounts" / f"{kind}-{profile}"
        return make_account(kind, profile, folder, model_server, pays)

    return make


@pytest.fixture
def claude(new_account):
    return new_account("claude")


@pytest.fixture
def codex(new_account):
    return new_account("codex")


@pytest.fixture(params=["claude", "codex"])
def account(request, new_account):
    """Runs the test with the two CLIs that have a protocol of their own, unless it names kinds."""
    return new_account(request.param)


@pytest.fixture
def worktree(tmp_path):
    """A private repository that borrows the objects of `main`, under an awkward name."""
    main, lane = tmp_path / "main", tmp_path / "it's a $lane é"
    git = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
    for arguments in (
        ["init", "-q", main],
        ["-C", main, "commit", "-q", "--allow-empty", "-m", "Start"],
        ["clone", "-q", "--shared", main, lane],
    ):
        subprocess.run([*git, *arguments], check=True, env={"PATH": search_path()})
    return lane


@pytest.fixture
def start(worktree, tmp_path):
    """Starts an account's CLI under its driver. Programs in tmp_path/bin are on its PATH."""
    with ExitStack() as running:

        def start(account, brief="Do the task.", env=None, around=None, **settings):
            setup = AgentSetup(
                kind=account.kind,
                worktree=worktree,
                scratch=tmp_path / "scratch",
                env={"PATH": search_path(tmp_path / "bin", BIN)} | account.env | (env or {}),
                command=account.command,
                **settings,
            )
            return running.enter_context(Pump(setup, brief, around))

        yield start


@pytest.fixture
def swarm(request, model_server, tmp_path):
    """A project for `swarmlead run`. A test fails if it leaves any process behind."""
    project = Swarm(tmp_path)
    failed_before = request.session.testsfailed
    yield project
    try:
        if request.session.testsfailed == failed_before:
            project.wait(project.nothing_runs)
    finally:
        project.close()
