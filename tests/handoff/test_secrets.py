import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import handoff
from handoff.secrets import find_secret, redact

# Assembled from parts, so that no scanner takes this file for a leak.
BEGIN = "-----BEGIN OPENSSH " + "PRIVATE KEY-----"
SECRETS = [
    ("private key", f"{BEGIN}\nb3BlbnNzaA==\n-----END OPENSSH PRIVATE KEY-----"),
    ("GitHub", "ghs_" + "a1" * 18),
    ("GitHub", "github_pat_" + "a_1" * 20),
    ("Anthropic", "sk-ant-" + "api03-x_" * 4),
    ("OpenAI", "sk-" + "a1" * 24),
    ("OpenAI", "sk-proj-" + "a1_-" * 12),
    ("Slack", "xoxb-" + "123-abc" * 3),
    ("AWS", "AKIA" + "A1" * 8),
]


@pytest.mark.parametrize(("kind", "secret"), SECRETS)
@pytest.mark.parametrize("before", ["", "key: ", "json\\n", "\x1b[32m"])
def test_a_known_shape_is_named_and_removed(kind, secret, before):
    text = f"{before}{secret} and more"
    assert kind in find_secret(text)
    assert redact(text) == f"{before}<redacted> and more"


@pytest.mark.parametrize(
    ("text", "redacted"),
    [
        ("export A_API_KEY=12345678 # x", "export A_API_KEY=<redacted> # x"),
        ("AWS_SECRET_ACCESS_KEY: abcdefgh$ij", "AWS_SECRET_ACCESS_KEY: <redacted>"),
        ('{"CI_TOKEN": "abcdefgh"}', '{"CI_TOKEN": "<redacted>"}'),
        ("DB_PASSWORD = 'two short words'", "DB_PASSWORD = '<redacted>'"),
        (f"cut off: {BEGIN}\nb3Blbn", "cut off: <redacted>"),
    ],
)
def test_only_the_value_is_removed(text, redacted):
    assert find_secret(text)
    assert redact(text) == redacted


@pytest.mark.parametrize(
    "text",
    [
        "set GITHUB_TOKEN in the environment",
        "A_TOKEN=$OTHER_VARIABLE B_TOKEN=<your-token-here> C_TOKEN={placeholder} D_TOKEN=1234567",
        "max_token=123456789",
        "task-ant-colony-optimisation-for-routes",
        "task-" + "a1" * 20,
        "-----BEGIN PUBLIC KEY-----",
    ],
)
def test_talk_about_secrets_passes(text):
    assert find_secret(text) is None
    assert redact(text) == text


ENV = {
    "A_SECRET": "open.sesame*1\n",
    "B_TOKEN": "sesame*1-and-more",
    "SHORT_TOKEN": "1234567",
    "ODD_TOKEN": "redacted",
    "HOME": "/home/somebody",
}


def test_values_of_secret_variables_are_removed_even_where_they_overlap():
    text = "open.sesame*1-and-more in /home/somebody, 1234567"
    assert find_secret(text) is None
    assert find_secret(text, ENV) == "the value of A_SECRET"
    assert redact(text, ENV) == "<redacted> in /home/somebody, 1234567"


PIECES = [secret for _, secret in SECRETS] + [*ENV.values(), "X_TOKEN", *"= \n\"'a", "abcdefg"]


@settings(derandomize=True, database=None, deadline=None, max_examples=300)
@given(st.lists(st.sampled_from(PIECES)).map("".join))
def test_redacted_text_passes_the_check(text):
    assert find_secret(redact(text, ENV), ENV) is None


@pytest.mark.parametrize(
    "unit", ["A", "A_", "A_TOKEN", "A_TOKEN ", 'A_TOKEN="', "-----BEGIN ", "sk-", " ", "AKIA-"]
)
def test_a_megabyte_of_near_misses_does_not_hide_a_secret(unit):
    filler = unit * (1_000_000 // len(unit))
    assert redact(f"{filler}.\n{SECRETS[1][1]}").endswith(".\n<redacted>")


def test_the_check_imports_nothing_heavy():
    script = "import sys, handoff.secrets; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    assert not {"pydantic", "ledger", "subprocess"} & set(loaded)


def test_every_public_name_loads():
    assert all(hasattr(handoff, name) for name in handoff.__all__)
    assert not hasattr(handoff, "create_json")


@pytest.mark.parametrize(
    ("word", "is_secret"), [("postgres", False), ("bookshop", False), ("swordfish", True)]
)
def test_a_stock_password_or_a_public_name_is_not_looked_for(word, is_secret):
    env, text = {"POSTGRES_PASSWORD": word, "POSTGRES_DB": "bookshop"}, f"Add src/{word}.py"
    assert bool(find_secret(text, env)) == (redact(text, env) != text) == is_secret
    assert redact(f"POSTGRES_PASSWORD={word}", env) == "POSTGRES_PASSWORD=<redacted>"
