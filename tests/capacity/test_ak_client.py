"""The client against a stand-in `ak` that runs as a real process."""

import json
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest

from capacity import Account, CapacityError, Reading, Thresholds, assess
from capacity.ak import Ak, LeaseState, knows
from tests.support.ak_standin import AkStandIn

CODEX, CLAUDE = Account("codex", "w1"), Account("claude", "w2")
RESET = 4_000_000_000


class Clock:
    now = RESET - 10_000

    def __call__(self):
        return self.now


@pytest.fixture
def clock():
    return Clock()


@pytest.fixture
def warnings():
    return []


@pytest.fixture
def ak(standin, warnings, clock):
    return Ak(env=standin.env(), warn=warnings.append, clock=clock)


def test_a_reading_is_one_call_that_lasts_five_minutes(ak, standin, clock, warnings):
    assert ak.present
    assert standin.calls() == []
    assert ak.reading(CODEX) == Reading(64, RESET)
    standin.set_account("codex", "w1", 8)
    clock.now += 299
    assert ak.reading(CODEX).headroom == 64
    assert standin.calls() == [["--version"], ["capacity", "codex", "@w1", "--json"]]
    clock.now += 1
    assert ak.reading(CODEX) == Reading(8)
    assert warnings == []


@pytest.mark.parametrize(
    ("account", "step"),
    [({"age_s": 250}, 50), ({"resets_at": Clock.now + 50}, 50), ({}, -50)],
    ids=["aged in ak's cache", "reset", "clock set back"],
)
def test_a_reading_can_expire_sooner(ak, standin, clock, account, step):
    standin.set_account("codex", "w1", 5, **account)
    assert ak.reading(CODEX).headroom == 5
    standin.set_account("codex", "w1", 90)
    clock.now += step
    assert ak.reading(CODEX).headroom == 90


def test_max_age_zero_and_another_model_ask_again(ak, standin):
    ak.reading(CLAUDE)
    ak.reading(CLAUDE, max_age=0)
    ak.reading(CLAUDE, model="opus")
    flags = [call[4:] for call in standin.calls("capacity")]
    assert flags == [[], ["--max-age", "0"], ["--model", "opus"]]


def test_threads_share_one_call_for_each_account(ak, standin):
    with ThreadPoolExecutor(8) as pool:
        readings = list(pool.map(ak.reading, [CODEX, CLAUDE] * 4))
    assert [reading.headroom for reading in readings] == [64, 20] * 4
    assert len(standin.calls("capacity")) == 2


@pytest.mark.parametrize(
    ("account", "expected"),
    [
        ({"headroom": 0, "resets_at": RESET}, Reading(0, RESET)),
        ({"headroom": 90, "resets_at": 1000}, Reading(90)),
        ({"headroom": 50, "added_in_a_later_version": [1]}, Reading(50)),
        ({"status": "expired", "reason": "log\x1b[2J\nin"}, Reading(None, reason="log [2J in")),
        ({"status": "novel", "headroom_pct": 50, "reason": None}, Reading(None, reason="novel")),
        (
            {"status": "rate_limited", "age_s": 100, "reason": "429"},
            Reading(None, Clock.now + 200, rate_limited=True, reason="429"),
        ),
    ],
)
def test_answers_become_readings(ak, standin, warnings, account, expected):
    standin.set_account("codex", "w1", **account)
    assert (ak.reading(CODEX), warnings) == (expected, [])


def test_our_caps_never_reach_ak(standin, warnings):
    env = standin.env(AGENTKIT_CAPACITY_CAP="@w1=5,my-agent@w1=5")
    assert Ak(env=env, warn=warnings.append).reading(CODEX).headroom == 64
    assert warnings == []


def verdict(reading):
    return assess(reading, cap=None, thresholds=Thresholds(), now=Clock.now).verdict


@pytest.mark.parametrize(("headroom", "read"), [(64, 5), (None, None)])
def test_a_cap_from_aks_own_file_holds_and_is_pointed_out(ak, standin, warnings, headroom, read):
    standin.set_account("codex", "w1", headroom)
    standin.set_in_env_file(AGENTKIT_CAPACITY_CAP="@w1=5")
    assert (ak.reading(CODEX).headroom, verdict(ak.reading(CODEX))) == (read, "critical")
    assert ["env file" in warning for warning in warnings] == [True]


def test_the_thresholds_are_the_env_files_or_else_the_callers_or_else_the_shells(standin):
    ak = Ak(env=standin.env(AGENTKIT_CAPACITY_LOW="70"))
    assert verdict(ak.reading(CODEX)) == "low"
    assert verdict(ak.reading(CODEX, thresholds=Thresholds(30, 5))) == "ok"
    standin.set_in_env_file(AGENTKIT_CAPACITY_LOW=90, AGENTKIT_CAPACITY_CRITICAL=65)
    reading = ak.reading(CODEX, max_age=0, thresholds=Thresholds(30, 5))
    assert (verdict(reading), reading.thresholds) == ("critical", Thresholds(90, 65))


def assert_nothing_is_known(ak):
    for account in (CODEX, CLAUDE):
        reading = ak.reading(account, max_age=0)
        assert (reading.headroom, reading.rate_limited) == (None, False)
        assert reading.reason
    assert ak.lease(CODEX, "a:1").state is LeaseState.UNAVAILABLE
    assert [ak.own_account(), ak.pick(CODEX), ak.profile_env(CODEX), ak.doctor()] == [None] * 4


def test_a_missing_ak_warns_once(tmp_path, warnings):
    ak = Ak(env={"PATH": str(tmp_path)}, warn=warnings.append)
    assert not ak.present
    assert_nothing_is_known(ak)
    assert not ak.release(CODEX, "a:1")
    assert ["not on PATH" in warning for warning in warnings] == [True]
    with pytest.raises(CapacityError, match="not on PATH"):
        ak.run_command(CODEX, tmp_path, bypass=False)


def test_an_old_ak_is_asked_nothing_but_its_version(tmp_path, warnings):
    old = AkStandIn(tmp_path / "old", version="0.5.2")
    assert_nothing_is_known(Ak(env=old.env(), warn=warnings.append))
    assert ["0.5.2 is too old" in warning for warning in warnings] == [True]
    assert old.calls() == old.calls("--version")


def test_an_ak_with_another_interface_is_not_used(tmp_path, warnings):
    later = AkStandIn(tmp_path / "later", version="2.0.0", interface=2)
    assert Ak(env=later.env(), warn=warnings.append).doctor() is None
    assert ["interface 2" in warning for warning in warnings] == [True]


def test_an_ak_that_cannot_start_warns_once(tmp_path, warnings):
    (tmp_path / "ak").write_text("#!/no/such/interpreter\n")
    (tmp_path / "ak").chmod(0o755)
    assert_nothing_is_known(Ak(env={"PATH": str(tmp_path)}, warn=warnings.append))
    assert ["cannot be started" in warning for warning in warnings] == [True]


@pytest.mark.parametrize("how", ["nonsense", "flood", "crash"])
@pytest.mark.parametrize("from_the_start", [True, False])
def test_a_misbehaving_ak_warns_once_and_may_recover(ak, standin, warnings, how, from_the_start):
    if not from_the_start:
        assert ak.doctor()
    standin.misbehave(how)
    assert_nothing_is_known(ak)
    assert len(warnings) == 1
    standin.misbehave(None)
    assert ak.reading(CODEX, max_age=0).headroom == 64


def test_different_faults_share_the_warning_and_keep_their_reasons(ak, standin, warnings):
    standin.misbehave("nonsense", on="capacity")
    standin.misbehave("crash", on="lease")
    assert "not understood" in ak.reading(CODEX).reason
    assert "told to crash" in ak.lease(CODEX, "a:1").reason
    assert len(warnings) == 1


@pytest.mark.parametrize("ask", [Ak.lease, Ak.release])
def test_a_crash_is_not_taken_for_a_refusal(ak, standin, warnings, ask):
    standin.misbehave("crash", on="lease")
    ask(ak, CODEX, "a:1")
    assert ["told to crash" in warning for warning in warnings] == [True]


@pytest.mark.parametrize(
    "fields",
    [{"headroom_pct": value} for value in (140, -1, True, "plenty", float("nan"))]
    + [{"profile": "@other"}, {"profile": "no name"}, {"age_s": -5}]
    + [{"thresholds": {"low": 5, "critical": 50}}],
)
def test_an_impossible_answer_is_unknown(ak, standin, warnings, fields):
    answer = {"schema": "capacity-v1", "kind": "codex", "profile": "@w1", "status": "ok"}
    standin.misbehave("nonsense", on="capacity", text=json.dumps({**answer, "headroom_pct": 7}))
    assert ak.reading(CODEX) == Reading(7)
    text = json.dumps({**answer, "headroom_pct": 7, **fields})
    standin.misbehave("nonsense", on="capacity", text=text)
    assert ak.reading(CODEX, max_age=0).headroom is None
    assert len(warnings) == 1


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_a_slow_ak_is_ended_with_its_children_and_not_asked_again_at_once(standin, warnings):
    standin.misbehave("hang")
    while not standin.hung_pids():  # On a busy machine it may be ended before it gets to hang.
        warnings.clear()
        ak = Ak(env=standin.env(), timeout=0.5, warn=warnings.append)
        assert "no answer within 0.5 s" in ak.reading(CODEX, max_age=0).reason
    while any(map(is_alive, standin.hung_pids())):
        time.sleep(0.01)
    calls = standin.calls()
    assert ak.reading(CODEX, max_age=0).headroom is None
    assert not ak.lease(CODEX, "lane").granted
    assert (standin.calls(), len(warnings)) == (calls, 1)


def test_each_missing_account_warns_once(ak, warnings):
    for name in ("x", "y"):
        assert ak.reading(Account("codex", name)).headroom is None
        assert ak.profile_env(Account("codex", name)) is None
    assert [warning.count("no account codex") for warning in warnings] == [1, 1]


def test_an_agent_of_the_users_own_never_reaches_ak(ak, standin, warnings):
    own = Account("local", "w1")
    assert knows("codex-glm") and not knows("local")
    assert ak.reading(own).headroom is None
    assert not ak.lease(own, "a:1").granted
    assert (ak.pick(own), ak.profile_env(own), ak.release(own, "a:1")) == (None, None, False)
    with pytest.raises(CapacityError, match="'local'"):
        ak.profile_command(own, ["true"])
    assert (standin.calls(), warnings) == ([], [])


def test_own_account(ak, standin, warnings):
    assert (ak.own_account(), warnings) == (None, [])
    assert Ak(env=standin.env(AGENTKIT_ACTIVE_ACCOUNT="codex/@w1")).own_account() == CODEX
    assert Ak(env=standin.env(AGENTKIT_ACTIVE_PROFILE="claude/w2")).own_account() == CLAUDE


def test_pick_names_one_account_even_the_default(ak, standin):
    standin.set_account("claude", "default")
    assert ak.pick(Account("claude", "1")).eligible
    assert standin.calls("pick")[0][:3] == ["pick", "claude", "@default"]
    ak.lease(CODEX, "a:1")
    pick = ak.pick(CODEX, owner="a:2")
    assert (pick.eligible, pick.is_refused_over_a_lease, pick.leases) == (False, True, 1)
    assert standin.accounts_named() == {"claude@default", "codex@w1"}


def test_anothers_lease_holds_while_aks_store_is_locked(ak, standin):
    ak.lease(CODEX, "a:1")
    standin.lock_leases()
    results = [ak.lease(CODEX, owner) for owner in ("a:2", "a:1")]
    assert [(e.state, e.holder) for e in results] == [("held", "a:1"), ("unavailable", None)]


def test_a_lease_that_names_no_kind_is_listed_by_its_cli(ak, standin):
    lease = {"cli": "codex", "kind": None, "profile": "@w1", "owner": "a:1"}
    listing = json.dumps({"schema": "leases-v1", "leases": [lease]})
    standin.misbehave("nonsense", on="lease", text=listing)
    assert ak.leases() == [(CODEX, "a:1")]


def test_a_codex_lease_is_renewed_refused_to_others_and_handed_on(ak, warnings):
    first, renewed = ak.lease(CODEX, "a:1", ttl=60), ak.lease(CODEX, "a:1", ttl=600)
    assert first.granted and renewed.expires_at > first.expires_at
    held = ak.lease(CODEX, "a:2")
    assert (held.state, held.holder, held.expires_at) == ("held", "a:1", renewed.expires_at)
    assert not ak.release(CODEX, "a:2")
    assert ak.release(CODEX, "a:1")
    assert ak.lease(CODEX, "a:2").granted
    assert ak.lease(CLAUDE, "a:1").granted and ak.lease(CLAUDE, "a:2").granted
    assert warnings == []


@pytest.mark.parametrize(
    ("ttl", "purpose", "kept"),
    [
        (1, "PLAN_001_a_rather_long_name T-a", "PLAN 001 a rather long name T-a"),
        (10**9, "key\nsk-abc " + "a1" * 20, "key"),
        (90.5, "word " * 50, "word " * 16),
        (60, "\0", None),
    ],
)
def test_a_lease_is_never_lost_over_its_ttl_or_purpose(ak, standin, ttl, purpose, kept):
    assert ak.lease(CODEX, "a:1", ttl=ttl, purpose=purpose).granted
    assert [lease["purpose"] for lease in standin.leases()] == [kept]


def test_a_command_runs_in_the_accounts_profile(ak, standin):
    home = standin.home("codex", "w1")
    assert ak.profile_env(CODEX) == {"CODEX_HOME": home}
    command = ak.profile_command(CODEX, ["sh", "-c", 'echo "$CODEX_HOME $0"', "--json; $HOME"])
    output = subprocess.check_output(command, env=standin.env(), text=True)
    assert output == f"{home} --json; $HOME\n"


@pytest.mark.parametrize("kind", ["codex", "opencode", "cursor"])
def test_a_profiles_home_is_given_even_to_a_caller_inside_it(ak, standin, kind):
    standin.set_account(kind, "w1")
    variables = ak.profile_env(account := Account(kind, "w1"))
    marks = {"AGENTKIT_ACTIVE_PROFILE": f"{kind}/w1", "AGENTKIT_REAL_HOME": "/home/dev"}
    assert variables and Ak(standin.env(**variables, **marks)).profile_env(account) == variables


def test_a_profile_for_which_ak_gives_no_variable_is_not_the_default_login(ak, standin, warnings):
    standin.set_in_env_file(CODEX_HOME=standin.home("codex", "w1"))
    assert ak.profile_env(CODEX) is None
    assert ["no variable for codex@w1" in warning for warning in warnings] == [True]


def test_a_variant_is_launched_only_by_ak_run(ak, standin, tmp_path):
    standin.set_account("codex-glm", "w1", 50)
    variant = Account("codex-glm", "w1")
    assert ak.profile_env(variant) is None
    assert str(ak.profile_folder(variant)) == standin.home("codex", "w1")
    with pytest.raises(CapacityError, match="provider's key"):
        ak.profile_command(variant, ["codex"])
    assert ak.run_command(variant, tmp_path, bypass=False)[1:4] == ["run", "codex-glm", "@w1"]


@pytest.mark.parametrize(("bypass", "permissions"), [(False, "ask"), (True, None)])
def test_a_headless_run_asks_unless_told_to_bypass(ak, standin, tmp_path, bypass, permissions):
    agent = "import os, sys; print(os.getenv('AGENTKIT_PERMISSIONS'), os.getcwd(), sys.argv[1])"
    standin.set_agent("codex", [sys.executable, "-c", agent])
    command = ak.run_command(CODEX, tmp_path, bypass=bypass)
    output = subprocess.check_output(command, env=standin.env(), input="do $(it)", text=True)
    assert json.loads(output)["result_text"] == f"{permissions} {tmp_path} do $(it)"


@pytest.mark.parametrize(
    ("kind", "writes", "in_file", "flags"),
    [
        ("grok", True, "auto", "--always-approve"),
        ("grok", False, "auto", "--permission-mode default"),
        ("grok", True, "ask", "--permission-mode default"),
        ("pi", True, "auto", ""),
    ],
)
def test_a_run_that_writes_gets_what_it_needs_unless_the_user_opted_out(
    ak, standin, tmp_path, kind, writes, in_file, flags
):
    standin.set_agent(kind, ["sh", "-c", 'echo "$@"'])
    standin.set_in_env_file(AGENTKIT_PERMISSIONS=in_file)
    command = ak.run_command(Account(kind, "default"), tmp_path, bypass=False, writes=writes)
    output = subprocess.check_output(command, env=standin.env(), input=b"work")
    assert json.loads(output)["result_text"] == flags


def test_doctor(ak):
    report = ak.doctor()
    assert (report.version, report.profiles["codex"]) == ("1.5.2", ["w1"])
    assert report.kinds["claude"].installed
