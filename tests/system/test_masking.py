"""Secrets leave a stream of output however it is cut."""

import json

import pytest

from orchestrator.system.masking import Mask, is_secret_name

KNOWN = {"NPM_TOKEN": 'hunter2"hunter2', "DATABASE_URL": "postgres://me:correct-horse@db/app"}
SHAPED = "ghp_" + "a1" * 20
KEY = (
    "-----BEGIN RSA PRIVATE KEY-----\n"
    + "MIIEowIBAAKCAQEAu1\n" * 3
    + "-----END RSA PRIVATE KEY-----"
)


def masked(data, step=10**9):
    mask = Mask(KNOWN)
    pieces = [mask.feed(data[start : start + step]) for start in range(0, len(data), step)]
    return b"".join([*pieces, mask.finish()])


@pytest.mark.parametrize("step", [1, 7, 1000])
@pytest.mark.parametrize("secret", [KNOWN["NPM_TOKEN"], "correct-horse", SHAPED, KEY])
def test_a_secret_goes_and_the_rest_stays(secret, step):
    output = masked(f"before {secret}\nthe line after, unfinished".encode(), step).decode()
    assert output.startswith("before <redacted>") and output.endswith(
        "\nthe line after, unfinished"
    )
    assert not any(part in output for part in ("hunter2", "horse", "a1a1", "MIIE"))


def test_other_bytes_stay_as_they_are():
    data = b"\xff\xfe caf\xc3\xa9\r\n\n\x1b[1mno end"
    assert masked(data, 3) == data


def test_an_event_stays_json():
    text = f'{KNOWN["NPM_TOKEN"]} and "MY_TOKEN=abcdefghij"\n{KEY}'
    event = {"type": "user", "content": [text], "ACCESS_TOKEN": "0123456789"}
    output = masked(json.dumps(event).encode() + b"\n{}\n")
    first, second = map(json.loads, output.splitlines())
    assert (first["type"], first["ACCESS_TOKEN"], second) == ("user", "<redacted>", {})
    assert not any(part in output for part in (b"hunter2", b"abcdefghij", b"MIIE"))


def test_a_line_without_end_is_bounded_and_still_masked():
    mask = Mask(KNOWN)
    stored = mask.feed(b"." * 4 * 2**20 + b"correct-")
    assert len(stored) > 4_000_000
    assert (stored + mask.feed(b"horse") + mask.finish()).endswith(b".<redacted>")


def test_which_names_say_secret():
    secret = "GH_TOKEN PGPASSWORD AWS_SECRET_ACCESS_KEY npm_config__authToken STRIPE_KEY MYSQL_PWD"
    plain = "PATH PWD OLDPWD GIT_AUTHOR_NAME TOKENIZERS_PARALLELISM KEYMAP PASSENGER_ENV XAUTHORITY"
    assert all(map(is_secret_name, secret.split()))
    assert not any(map(is_secret_name, plain.split()))


@pytest.mark.parametrize(
    "line",
    [
        "API_KEY={}",
        "export SECRET_KEY='{} too'",
        'PASSWORD="{}"',
        "CACHE_URL=redis://:{}@cache:6379/0",
        '{{"text": "PASSWORD=\\"{}\\""}}',
    ],
)
def test_a_line_of_an_env_file_is_masked_although_its_value_is_unknown(line):
    output = masked(line.format("never-given-1").encode())
    assert b"never" not in output and b"<redacted>" in output
    assert not line.startswith("{") or json.loads(output)


def test_what_gives_no_value_or_a_short_one_stays():
    data = b"API_KEY=$FROM_THE_VAULT PASSWORD=seven-7 pg://me:${PASSWORD}@db http://host:80/a@b"
    assert masked(data) == data


@pytest.mark.parametrize(("user", "word"), [("me", "postgres"), ("bookshop", "bookshop")])
def test_a_password_that_is_an_ordinary_word_goes_only_from_its_url(user, word):
    url = f"pg://{user}:{word}@db/app"
    output = Mask({"DATABASE_URL": url}).feed(f"src/{word}.py {url}\n".encode())
    assert output.decode() == f"src/{word}.py pg://{user}:<redacted>@db/app\n"
