"""Databases as administrators set them up: encodings, settings, privileges and a pooler."""

from contextlib import ExitStack, closing

import psycopg
import pytest

from orchestrator.store.choice import database, open_store
from orchestrator.store.contract import LoginLease, StoreError
from orchestrator.store.exchange import Exchange, FileUpdate, StoredFile
from orchestrator.system.wakeup import Wakeup, wake
from tests.support import pgbouncer, postgres
from tests.support.swarm import Project, task

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("new_database")]
# It ends with a byte of a path that is not UTF-8, and with what looks like an escape.
TEXT = "thré 日本 😀 \udcff \x7f000041"


def host(name):
    return Exchange(database(), "plan", name)


def use_every_table():
    a, b = host("a"), host("b")
    assert a.seize(0, 1, {}, force=False) and b.seize(1, 2, {"base_name": TEXT}, force=True)
    assert b.standing()[:2] == (2, "b") and a.about() == {"base_name": TEXT}
    b.renew(2)
    a.offer({"folder": "old"}), a.offer({"folder": TEXT})
    assert [row[:2] for row in b.hosts()] == [("a", {"folder": TEXT})]
    for start, content in enumerate([b"\xff", b"\0"]):
        b.write(2, [FileUpdate(TEXT, start, content, StoredFile(start + 1, "sum", 0))])
    with a.files() as files:
        assert files.entries() == {TEXT: (2, "sum", 0)} and files.content(TEXT) == b"\xff\0"
    a.send({TEXT: b"\\x\xff"}, ())
    assert b.waiting() == [("a", TEXT, b"\\x\xff")]
    b.confirm(2, "a", TEXT)
    assert a.sent() == {TEXT: True}
    a.send({}, [TEXT])
    assert a.sent() == {}
    assert open_store("plan").lease(2, LoginLease([TEXT], TEXT, "UNSEEN")) is None
    open_store("plan").keep_leases(2, [TEXT])
    assert open_store("other").lease(1, LoginLease([TEXT], "other", "UNSEEN")) == TEXT


def with_encoding(server, name, encoding):
    server.sql(f"DROP DATABASE {name}", "postgres")
    server.sql(
        f"CREATE DATABASE {name} OWNER team ENCODING '{encoding}' TEMPLATE template0", "postgres"
    )


@pytest.mark.parametrize("encoding", ["UTF8", "SQL_ASCII", "LATIN1", "WIN1251", "EUC_JP"])
def test_any_encoding_gives_back_the_text_that_it_was_given(
    server, new_database, monkeypatch, encoding
):
    with_encoding(server, new_database, encoding)
    monkeypatch.setenv("PGCLIENTENCODING", "SQL_ASCII")
    use_every_table()


def test_what_the_encoding_has_is_stored_as_it_is(server, new_database):
    with_encoding(server, new_database, "LATIN1")
    host("a").seize(0, 1, {"folder": "thré"}, force=False)
    host("a").write(1, [FileUpdate("thré")])
    query = "SELECT about->>'folder', path FROM swarmlead.plans, swarmlead.files"
    assert server.sql(query, new_database) == [("thré", "thré")]


def test_the_servers_defaults_change_nothing(server, new_database):
    defaults = {
        "default_transaction_isolation": "serializable",
        "synchronous_commit": "off",
        "idle_session_timeout": "1h",
        "search_path": "nowhere",
        "bytea_output": "escape",
        "standard_conforming_strings": "off",
        "IntervalStyle": "sql_standard",
        "DateStyle": "German",
    }
    changes = (f"ALTER DATABASE {new_database} SET {k} = '{v}'" for k, v in defaults.items())
    server.sql(";".join(changes), "postgres")
    use_every_table()
    query = "SELECT current_setting('transaction_isolation'), current_setting('synchronous_commit')"
    with database().transaction() as connection:
        assert connection.execute(query).fetchall() == [("read committed", "on")]


def test_a_database_that_only_reads_is_refused(server, new_database):
    open_store("plan").epoch()
    server.sql(f"ALTER DATABASE {new_database} SET default_transaction_read_only = on", "postgres")
    database.cache_clear()
    with pytest.raises(StoreError, match="read-only"):
        open_store("plan").epoch()


@pytest.mark.parametrize("made", ["nothing", "the schema", "the tables"])
def test_a_user_without_privileges_is_told_the_statements_that_are_enough(
    server, new_database, made
):
    if made == "the schema":
        server.sql("CREATE SCHEMA swarmlead", new_database)
    if made == "the tables":
        open_store("plan").epoch()
        database.cache_clear()
    server.sql("REASSIGN OWNED BY team TO admin", new_database)
    with pytest.raises(StoreError, match="lacks privileges") as refusal:
        open_store("plan").epoch()
    server.sql(str(refusal.value).partition("run: ")[2], new_database)
    use_every_table()


@pytest.fixture
def pooler(request, server, new_database, monkeypatch):
    postgres.require(request.config, pgbouncer.PROGRAM, "PgBouncer")

    def start(sessions):
        started = stack.enter_context(closing(pgbouncer.Pooler(server, new_database, sessions)))
        monkeypatch.setenv("SWARMLEAD_STORE", started.url)
        return started

    with ExitStack() as stack:
        yield start


def test_nothing_of_ours_reaches_the_next_client_of_a_pooler(pooler, tmp_path):
    session = """
    SELECT name, setting FROM pg_settings
    UNION SELECT 'channel', pg_listening_channels()
    UNION SELECT 'prepared', name FROM pg_prepared_statements
    """
    # PgBouncer itself leaves the last client's name to a client that has none.
    url = pooler(sessions=1).url
    with psycopg.connect(url, autocommit=True, application_name="other") as other:
        other.execute("SELECT 1")
        before = set(other.execute(session))
        with host("b").listening() as listener, Wakeup(tmp_path) as bell:
            use_every_table()
            while not (news := listener.wait(bell, 60)):
                wake(tmp_path)
        assert news == {"letters"} and set(other.execute(session)) == before
        with database().transaction() as connection:
            assert connection.execute("SHOW lock_timeout").fetchall() == [("4s",)]


def test_hosts_share_a_plan_and_change_leads_through_a_pooler_in_sql_ascii(
    server, new_database, pooler, tmp_path
):
    with_encoding(server, new_database, "SQL_ASCII")
    started = pooler(sessions=3)
    with closing(Project(tmp_path / "à")) as a, closing(Project(tmp_path / "b")) as b:
        a.git("clone", "-q", "--bare", a.repo, remote := tmp_path / "remote.git")
        for name, clone in {"a": a, "b": b}.items():
            clone.env |= {"SWARMLEAD_STORE": started.url, "SWARMLEAD_HOST": name}
            clone.git("remote", "add", "origin", remote)
            clone.git("fetch", "-q", "origin")
            clone.git("reset", "-q", "--hard", "origin/main")
            clone.write([task("a")], "cue go; finish")
        run = a.start()
        a.marked("started-a-1")
        join = b.start("join")
        a.wait_for("host", name="b")
        b.cli("lead", "takeover")
        b.wait_for("lead", host="b")
        a.cue("go")
        assert (a.exit_code(run), b.exit_code(join)) == (0, 0)
        assert [each["host"] for each in b.facts("lead")] == ["a", "b"]
        assert b.landed("a.txt") == "a\n"
    assert "when not linked" not in started.log()
