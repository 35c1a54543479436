"""The login check when the program is missing or misbehaves."""

import pytest

from orchestrator.agents.program import Program
from orchestrator.agents.readiness import check_login
from orchestrator.agents.registry import BUILT_IN, kind_named

every_kind = pytest.mark.parametrize("kind", BUILT_IN)


def check(kind, tmp_path, script, **options):
    env = {"PATH": "/usr/bin:/bin", "HOME": str(tmp_path)}
    return check_login(kind_named(kind), Program(["sh", "-c", script, "cli"], env, **options))


@every_kind
def test_a_missing_cli_names_its_package(kind, tmp_path):
    login = check_login(kind_named(kind), Program([kind], {"PATH": str(tmp_path)}))
    assert (login.installed, login.logged_in) == (False, None)
    assert login.fix.startswith("npm install -g ") and kind in login.fix


@every_kind
def test_a_broken_cli_is_not_installed(kind, tmp_path):
    assert not check(kind, tmp_path, "echo needs node 22.1.0; exit 1").installed


@pytest.mark.parametrize("kind", ["claude", "codex"])
def test_nonsense_is_unknown_rather_than_logged_out(kind, tmp_path):
    login = check(kind, tmp_path, 'echo 1.2.3; [ "$1" = --version ]')
    assert (login.version, login.logged_in, login.pays) == ("1.2.3", None, None)
    assert login.fix.endswith("status")


@every_kind
def test_a_cli_that_hangs_is_unknown(kind, tmp_path):
    login = check(kind, tmp_path, "exec sleep 600", timeout=0.1)
    assert login.logged_in is None
    assert "did not answer" in login.problem
