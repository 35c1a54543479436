"""The commands on one machine, with PostgreSQL as their store."""

import json
from contextlib import closing

import pytest

from tests.support.postgres import PASSWORD
from tests.support.swarm import Project, account, task

pytestmark = pytest.mark.postgres


@pytest.fixture
def project(tmp_path, server, new_database):
    with closing(Project(tmp_path)) as made:
        made.env["SWARMLEAD_STORE"] = server.url(new_database)
        made.write([task("a")])
        yield made


def files(project):
    return {path: path.read_bytes() for path in project.root.rglob("*") if path.is_file()}


@pytest.mark.parametrize(
    ("mistake", "code", "words"),
    [
        (lambda s, name: s.url(name, "not-the-password"), 1, "password authentication failed"),
        (lambda s, name: s.url("absent"), 1, 'database "absent" does not exist'),
        (lambda s, name: s.url(name, "x").replace(":x@", f":{PASSWORD}@"), 2, "percent-encoded"),
        (lambda s, name: s.url(name, "x").replace(":x@", ":s3cret@too@"), 2, "percent-encoded"),
        (lambda s, name: s.url(name) + "?colour=blue", 2, "no URL that PostgreSQL takes"),
        (lambda s, name: s.url(name).replace("postgresql", "postgress"), 2, "neither a postgres"),
        (lambda s, name: f"host={s.address} password=s3cret", 2, "neither a postgresql://"),
    ],
)
def test_a_wrong_store_gives_one_message_and_changes_nothing(
    project, server, new_database, mistake, code, words
):
    before = files(project)
    done = project.cli("run", code=code, env={"SWARMLEAD_STORE": mistake(server, new_database)})
    (line,) = done.stderr.splitlines()
    assert words in line and "SWARMLEAD_STORE" in line and done.stdout == ""
    assert "s3cret" not in line and "not-the-password" not in line
    assert files(project) == before
    assert not server.sql("SELECT 1 FROM pg_namespace WHERE nspname = 'swarmlead'", new_database)


def test_a_server_that_is_down(project, server):
    server.stop()
    try:
        before, (line,) = files(project), project.cli("run", code=1).stderr.splitlines()
    finally:
        server.start()
    assert f"{server.address}:{server.port}" in line and "Connection refused" in line
    assert files(project) == before


@pytest.mark.parametrize("command", ["run", "join"])
def test_a_newer_schema(project, server, new_database, command):
    checks = json.loads(project.cli("doctor", "--json", code=None).stdout)
    assert f"/{new_database}" in json.dumps(checks) and "s3cret" not in json.dumps(checks)
    server.sql("INSERT INTO swarmlead.migrations VALUES (99)", new_database)
    before, (line,) = files(project), project.cli(command, code=1).stderr.splitlines()
    assert "has schema 99" in line and "upgrade swarmlead" in line
    assert files(project) == before
    assert server.sql("TABLE swarmlead.plans", new_database) == []


def test_without_a_remote_plans_share_only_their_accounts(project, tmp_path):
    pool = {"accounts": [account("w1")]}
    project.write([task("a")], "cue go; finish", **pool)
    first = project.start()
    holder = project.wait_for("launch")["address"]
    with closing(Project(tmp_path / "elsewhere")) as other:
        other.env["SWARMLEAD_STORE"] = project.env["SWARMLEAD_STORE"]
        other.write([task("b")], **pool)
        second = other.start()
        assert other.wait_for("waiting")["reason"] == f"local@w1 is in use by {holder}"
        project.cue("go")
        assert (project.exit_code(first), other.exit_code(second)) == (0, 0)
    assert "no other host can join this plan, as git has no remote 'origin'" in project.output
    assert "hosts" not in project.status()
