import codecs
import json
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from ledger import LedgerError, effective_abilities, load_config, set_addon, set_host_ability
from ledger.addons import ADDON_KEYS, DESCRIPTORS, DETECT_SECONDS
from tests.ledger.plans import files_of

ON, OFF = {"enabled": True}, {"enabled": False}
AK = """echo '{"interface": 1}'"""


@pytest.fixture
def repo(tmp_path):
    (tmp_path / "repo").mkdir()
    return tmp_path / "repo"


def configure(root, content):
    path = root / ".dwp" / "config.json"
    path.parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def subagents(value):
    return {"host": {"subagents": value}}


@pytest.mark.parametrize(
    ("ours", "users", "cause"),
    [
        ({}, {}, None),
        (subagents(False), {}, "repo/.dwp/config.json is false"),
        (subagents(True), subagents(False), "home/.dwp/config.json is false"),
        (subagents(False), subagents(True), None),
        (subagents("no"), {}, "is not true or false"),
        ({"host": []}, {}, "is not an object"),
        (b"{", {}, "cannot be read"),
        (subagents(True), b"{", None),
    ],
)
def test_subagents_are_off_when_a_file_says_so_or_may_have(repo, home, ours, users, cause):
    configure(repo, ours)
    configure(home, users)
    reason = load_config(repo).subagents_off
    assert reason.endswith(cause) if cause else reason is None


def test_an_addon_is_enabled_only_when_a_file_says_so(repo, home):
    assert not load_config(repo).enabled("ai-diff-reviewer")
    configure(home, {"addons": {"ai-diff-reviewer": ON}})
    assert load_config(repo).enabled("ai-diff-reviewer")
    configure(repo, {"addons": {"ai-diff-reviewer": OFF}})
    assert not load_config(repo).enabled("ai-diff-reviewer")
    with pytest.raises(LedgerError, match="'reviewer' is not an addon"):
        load_config(repo).enabled("reviewer")


def test_the_repository_wins_per_addon_even_when_malformed(repo, home):
    configure(home, {"addons": {"agentkit": ON, "herdr": ON, "design-system": ON}})
    configure(repo, {"addons": {"agentkit": OFF, "herdr": {"enabled": "yes"}}})
    assert load_config(repo).addons == {"agentkit": OFF, "herdr": OFF, "design-system": ON}


def test_the_caller_beats_the_user_who_beats_the_repository_per_ability(repo, home):
    configure(repo, {"host": {"meter_spend": True, "telemetry": True, "stop_agent": True}})
    configure(home, {"host": {"meter_spend": False, "subagents": True}})
    assert effective_abilities(repo, {"telemetry": False}).names == {"stop_agent", "subagents"}


def test_the_repository_wins_the_whole_benchmark_section(repo, home):
    configure(home, {"benchmark": {"enabled": True, "learnings": True}})
    assert load_config(repo).benchmark == {"enabled": True, "learnings": True}
    configure(repo, {"benchmark": ON})
    assert load_config(repo).benchmark == {"enabled": True, "learnings": False}


def test_each_bad_value_gives_one_warning_and_contributes_nothing(repo, home):
    configure(home, b"{not json")
    addons = {"teleport": ON, "herdr": {"enabled": True, "version": "1"}, "vim": ON}
    host = {"flying": True, "subagents": 1, "telemetry": True}
    configure(repo, {"addons": addons, "host": host, "benchmark": []})
    config = load_config(repo)
    causes = ["not valid JSON", "teleport", "addons.herdr", "flying", "host.subagents", "benchmark"]
    for cause, warning in zip(causes, config.warnings, strict=True):
        assert cause in warning
    assert (config.addons, config.host) == ({"herdr": OFF, "vim": ON}, {"telemetry": True})


def test_the_writer_keeps_what_it_does_not_know(repo):
    path = configure(repo, codecs.BOM_UTF8 + b'{\r\n"mine": [1]\r\n}\r\n')
    path.chmod(0o600)
    set_addon(repo, "agentkit", enabled=True, version="v0.6.0")
    set_addon(repo, "agentkit", enabled=False)
    set_host_ability(repo, "meter_spend", True)
    assert json.loads(path.read_text()) == {
        "mine": [1],
        "addons": {"agentkit": {"enabled": False, "version": "v0.6.0"}},
        "host": {"meter_spend": True},
    }
    assert path.stat().st_mode & 0o777 == 0o600
    assert list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("content", [b"{cut", b"[]", b'{"addons": []}', b"\xff"])
def test_the_writer_refuses_to_overwrite_what_it_cannot_parse(repo, content):
    path = configure(repo, content)
    with pytest.raises(LedgerError, match="it was not overwritten"):
        set_addon(repo, "agentkit", enabled=True)
    assert path.read_bytes() == content


def test_concurrent_writers_lose_no_setting(repo):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: set_addon(repo, key, enabled=True), ADDON_KEYS))
    assert load_config(repo).addons == dict.fromkeys(ADDON_KEYS, ON)


def test_detected_addons_add_their_abilities_and_nothing_is_stored(repo, home, install):
    install("ak", AK)
    install("herdr-peers", "echo 'herdr-peers 0.3.2 (protocol 1)'")
    configure(repo, {"addons": {"agentkit": ON, "herdr": ON}})
    before = files_of(repo) | files_of(home)
    found = effective_abilities(repo)
    assert found.sources["subagents"] == ["addon:agentkit", "addon:herdr"]
    assert found.names == {"subagents", "cancel_children", "model_routing"}
    assert files_of(repo) | files_of(home) == before
    install("ak", "exit 1")
    assert "model_routing" not in effective_abilities(repo).names


@pytest.mark.parametrize(("protocol", "is_usable"), [(2, True), (3, False)])
def test_herdr_peers_2_still_speaks_protocol_1(repo, install, protocol, is_usable):
    install("herdr-peers", f"echo 'herdr-peers {protocol}.0.0 (protocol {protocol})'")
    configure(repo, {"addons": {"herdr": ON}})
    assert ("subagents" in effective_abilities(repo).names) == is_usable


def test_a_disabled_addon_is_never_probed(repo, install):
    install("ak", f"touch probed; {AK}")
    configure(repo, {"addons": {"agentkit": OFF}})
    assert effective_abilities(repo).names == set()
    assert not (repo / "probed").exists()
    configure(repo, {"addons": {"agentkit": ON}})
    effective_abilities(repo)
    assert (repo / "probed").exists()


def test_detection_has_closed_stdin(repo, install):
    install("ak", f"read -r line || {AK}")
    configure(repo, {"addons": {"agentkit": ON}})
    command = [sys.executable, "-m", "ledger", "abilities", "--repo", repo]
    shown = subprocess.check_output(
        command, input="a line that the probe must not see\n", text=True
    )
    assert json.loads(shown)["abilities"]["subagents"]


def test_detection_gives_up_after_its_time_limit(repo, install):
    install("ak", "sleep 300")
    configure(repo, {"addons": {"agentkit": ON}})
    (warning,) = effective_abilities(repo, timeout=0.05).warnings
    assert "took over 0.05 s" in warning
    assert DETECT_SECONDS == 10


@pytest.mark.parametrize(
    ("script", "cause"),
    [("exit 3", "exited with 3"), ("echo hello", "unreadable"), (AK.replace("1", "2"), "is 2")],
)
def test_an_unusable_addon_gives_a_warning_and_no_ability(repo, install, script, cause):
    install("ak", script)
    configure(repo, {"addons": {"agentkit": ON}})
    found = effective_abilities(repo)
    assert found.names == set()
    assert [cause in warning for warning in found.warnings] == [True]


def test_a_program_on_a_relative_path_is_not_run(repo, install, monkeypatch, tmp_path):
    install("ak", AK)
    configure(repo, {"addons": {"agentkit": ON}})
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", "bin")
    assert "relative PATH entry" in effective_abilities(repo).warnings[0]


def test_an_absent_addon_with_a_note_is_deferred(repo, monkeypatch):
    monkeypatch.setenv("PATH", str(repo))
    configure(repo, {"addons": {"agentkit": {**ON, "note": "install it on Monday"}}})
    found = effective_abilities(repo)
    assert (found.deferred, found.warnings) == ({"agentkit": "install it on Monday"}, [])


@pytest.mark.parametrize(
    "change",
    [
        {"detect": {"command": "ak; touch ran"}},
        {"detect": {"command": "ak $(touch ran)"}},
        {"detect": {"paths": ["../outside"]}},
        {"provides_abilities": ["subagents", "flying"]},
        {"requires_grants": []},
    ],
)
def test_a_descriptor_with_shell_syntax_or_bad_fields_is_never_probed(repo, install, change):
    install("ak", f"touch ran; {AK}")
    configure(repo, {"addons": {"agentkit": ON}})
    found = effective_abilities(repo, descriptors={"agentkit": DESCRIPTORS["agentkit"] | change})
    assert "the descriptor of agentkit is invalid" in found.warnings[0]
    assert not (repo / "ran").exists()


def test_an_addon_can_be_detected_by_a_file(repo, home):
    detect = {"paths": ["~/ak.json"], "interface_from": "file-json:~/ak.json#interface"}
    descriptors = {"agentkit": DESCRIPTORS["agentkit"] | {"detect": detect}}
    configure(repo, {"addons": {"agentkit": ON}})
    assert effective_abilities(repo, descriptors=descriptors).names == set()
    (home / "ak.json").write_text('{"interface": 1}')
    assert "subagents" in effective_abilities(repo, descriptors=descriptors).names
