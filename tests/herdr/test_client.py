import select
import socket
import tempfile
import threading
from dataclasses import replace

import pytest

from orchestrator.herdr.client import Herdr, HerdrError, Unreachable
from tests.support.herdr import PATIENCE, until

INSIDE = {"HERDR_ENV": "1", "HERDR_PANE_ID": "w1:p1", "HERDR_SOCKET_PATH": "/run/herdr.sock"}


@pytest.fixture
def answering():
    """A client whose server gives these bytes to one request."""
    with tempfile.TemporaryDirectory(dir="/tmp") as folder, socket.socket(socket.AF_UNIX) as server:
        server.bind(f"{folder}/socket")
        server.listen()

        def serve(answer):
            with server.accept()[0] as connection, connection.makefile("rb") as lines:
                lines.readline()
                connection.sendall(answer)

        def client(answer):
            threading.Thread(target=serve, args=(answer,), daemon=True).start()
            return Herdr(f"{folder}/socket", PATIENCE)

        yield client


def test_only_a_panes_whole_environment_names_a_server():
    assert Herdr.from_env(INSIDE) == Herdr("/run/herdr.sock")
    for name in INSIDE:
        assert Herdr.from_env(INSIDE | {name: ""}) is None


def test_a_refusal_carries_its_code(herdr_server):
    with pytest.raises(HerdrError, match="w9:p9") as caught:
        Herdr.from_env(herdr_server.env).call("pane.get", pane_id="w9:p9")
    assert caught.value.code == "pane_not_found"
    assert not isinstance(caught.value, Unreachable)


def test_a_call_that_times_out_may_still_take_effect(herdr_server):
    impatient = replace(herdr_server.client, timeout=0.05)
    with herdr_server.slow("tab.create"), pytest.raises(Unreachable):
        impatient.call("tab.create")
    until(lambda: len(herdr_server.panes()) == 2)


def test_a_subscription_wakes_for_an_event_and_ends_with_the_server(herdr_server):
    subscription = herdr_server.client.subscribe({"type": "pane.closed"})
    herdr_server.client.call("pane.close", pane_id=herdr_server.new_pane())
    assert select.select([subscription], [], [], PATIENCE)[0]
    herdr_server.stop()
    with pytest.raises(Unreachable, match="ended"):
        while True:
            subscription.clear()
    subscription.close()
    with pytest.raises(Unreachable):
        herdr_server.client.call("ping")


def test_an_event_sent_together_with_the_answer_is_not_swallowed(answering):
    both = b'{"id":"1","result":{"type":"subscription_started"}}\n{"event":"pane_closed"}\n'
    subscription = answering(both).subscribe({"type": "pane.closed"})
    subscription.clear()
    with pytest.raises(Unreachable, match="ended"):
        subscription.clear()
    subscription.close()


@pytest.mark.parametrize(
    "answer",
    [
        *(b"", b"\xff\n", b"[]\n", b"{}\n", b'{"result": 1}\n', b'{"error": "no"}\n'),
        b'{"result": {"type": "o',
        pytest.param(b"[" * 100_000 + b"\n", id="deep"),
    ],
)
def test_an_unusable_answer_counts_as_none(answering, answer):
    with pytest.raises(Unreachable):
        answering(answer).call("ping")


def test_a_long_answer_with_unknown_fields_is_read_whole(answering):
    answer = b'{"new": 1, "result": {"text": "%s"}}\n' % (b"x" * 2_000_000)
    assert answering(answer).call("pane.read") == {"text": "x" * 2_000_000}
