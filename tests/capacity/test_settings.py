"""Names, thresholds and caps: what the user types."""

import pytest

from capacity import Account, Cap, CapacityError, Thresholds, lowest_cap, parse_caps, profile_name


@pytest.mark.parametrize(
    ("text", "name"),
    [
        ("@Work1", "work1"),
        ("work1", "work1"),
        ("@02", "2"),
        ("@1", "default"),
        ("001", "default"),
        ("@DEFAULT", "default"),
        ("_a.b-c", "_a.b-c"),
        ("x" * 32, "x" * 32),
    ],
)
def test_a_profile_has_one_spelling(text, name):
    assert profile_name(text) == name
    assert Account("claude", text) == Account("claude", name)


@pytest.mark.parametrize(
    "text", ["", "@", "@@a", ".hidden", "a b", "a/b", "x" * 33, "a\n", "é", "\N{KELVIN SIGN}"]
)
def test_a_bad_profile_is_refused(text):
    with pytest.raises(CapacityError, match="not a profile name"):
        profile_name(text)


@pytest.mark.parametrize(
    ("agent", "vendor", "exclusive"),
    [
        ("claude", "anthropic", False),
        ("codex", "openai", True),
        ("claude-glm", "zai", False),
        ("codex-glm", "zai", False),
        ("grok", "xai", False),
        ("pi-xai", "xai", False),
        ("local", "local", False),
    ],
)
def test_an_account_knows_its_vendor(agent, vendor, exclusive):
    account = Account(agent, "@W")
    assert (str(account), account.vendor, account.exclusive) == (f"{agent}@w", vendor, exclusive)


def thresholds_from(**values):
    return Thresholds.from_env({f"AGENTKIT_CAPACITY_{key}": text for key, text in values.items()})


def test_thresholds_come_from_the_environment():
    assert thresholds_from() == thresholds_from(LOW="", CRITICAL="") == Thresholds(25, 10)
    assert thresholds_from(LOW="040") == Thresholds(40, 10)
    assert thresholds_from(LOW="100", CRITICAL="0") == Thresholds(100, 0)


@pytest.mark.parametrize("text", ["25%", "0.25", "-1", "101", " 25", "²", "9" * 5000, "5"])
def test_a_bad_threshold_names_its_variable(text):
    with pytest.raises(CapacityError, match="AGENTKIT_CAPACITY_LOW"):
        thresholds_from(LOW=text)


def test_caps_are_trimmed_normalised_and_print_as_they_parse():
    caps = parse_caps(" @Work1=8 , CODEX@02=100,my_agent@1=0", extra_prefixes=["My_Agent"])
    assert caps == (Cap("work1", 8), Cap("2", 100, "codex"), Cap("default", 0, "my_agent"))
    assert parse_caps(",".join(map(str, caps)), extra_prefixes=["my_agent"]) == caps
    assert caps[2].matches(Account("My_Agent", "default"))
    assert parse_caps("  ") == ()


@pytest.mark.parametrize(
    "text",
    ["w=8", "@w", "@w=", "@w=101", "@w=-1", "@w=8%", "@w=8,", "@_w=8", "@w=0008", "codx@w=8"],
)
def test_a_bad_cap_is_refused(text):
    with pytest.raises(CapacityError, match="cap"):
        parse_caps(text)


@pytest.mark.parametrize(
    ("text", "agent", "expected"),
    [
        ("@w=8", "local", 8),
        ("@other=8", "claude", None),
        ("@w=50,claude@w=20,codex@w=5", "claude", 20),
        ("zai@w=5", "codex-glm", 5),
        ("claude-glm@w=5", "codex-glm", 5),
        ("claude@w=5", "claude-glm", None),
        ("gemini@w=5", "antigravity", 5),
        ("xai@w=5", "grok", 5),
        ("@w=0", "claude", 0),
    ],
)
def test_the_lowest_cap_on_an_accounts_quota_wins(text, agent, expected):
    assert lowest_cap(Account(agent, "w"), parse_caps(text)) == expected


def test_a_cap_may_name_a_kind_by_its_program_as_in_ak():
    assert list(map(str, parse_caps("agy@w=5,agent@w=6"))) == ["antigravity@w=5", "cursor@w=6"]
    assert str(*parse_caps("agent@w=6", extra_prefixes=["agent"])) == "agent@w=6"
