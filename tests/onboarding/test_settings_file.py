"""`swarm.toml` as people save it, its schema, and its page of the manual."""

import json
import re
import tomllib
from pathlib import Path

import pytest
from jsonschema import Draft202012Validator
from pydantic import ValidationError

from orchestrator.cli.commands.setup import schema as print_schema
from orchestrator.errors import BadInput
from orchestrator.settings.descriptions import MEANINGS
from orchestrator.settings.model import Settings
from orchestrator.settings.schema import settings_schema
from orchestrator.settings.validation import read_settings

ROOT = Path(__file__).resolve().parents[2]
PUBLISHED = (ROOT / "docs/swarm.schema.json").read_text()
VALIDATOR = Draft202012Validator(json.loads(PUBLISHED))
CLEAN = '''\
name = "demo"
goal = "Añadir 検索 وبحث"
copy = [".env"]
gate_timeout = 90
[lead]
account = "me"
[review]
command = "review.sh"
env = ["KEY"]
[agents.claude]
command = ["my agent", "-v"]
allow = ["npm ci"]
[[accounts]]
agent = "claude"
profile = "work1"
[[accounts]]
agent = "claude"
profile = "me"
[[tasks]]
id = "a"
title = "Größe ändern 😀"
brief = """
Un été.
二。
"""
gates = ["make a"]
touches = ["src/été/"]
must_fail_first = ["make a"]
edge_cases = ["empty"]
locks = ["db"]
[[tasks.compare]]
command = "size"
tolerance = "5%"
[[tasks]]
id = "b"
needs = ["a"]
gates = ["make b"]
'''
SPELLINGS = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "byte-order mark": "\ufeff" + CLEAN,
    "no last newline": CLEAN.rstrip(),
    "@profile": CLEAN.replace('"work1"', '"@Work1"'),
    "one string": re.sub(r'= \[("[^"]*")\]', r"= \1", CLEAN),
    "one command line": CLEAN.replace('["my agent", "-v"]', "\"'my agent' -v\""),
    "one table": CLEAN.replace("[[tasks.compare]]", "[tasks.compare]"),
    "T- before an id": CLEAN.replace('"a"', '"T-a"'),
    "duration": CLEAN.replace("90", '"1.5 m"'),
}


@pytest.fixture
def read(tmp_path):
    def read(text, encoding="utf-8"):
        (tmp_path / "swarm.toml").write_bytes(text.encode(encoding))
        return read_settings(tmp_path / "swarm.toml")

    return read


@pytest.mark.parametrize("spelling", SPELLINGS)
def test_a_spelling_means_the_same_and_fits_the_schema(read, spelling):
    text = SPELLINGS[spelling]
    assert text != CLEAN and read(text) == read(CLEAN)
    assert (read(text).tasks[0].title, read(text).tasks[0].brief) == (
        "Größe ändern 😀",
        "Un été.\n二。\n",
    )
    VALIDATOR.validate(tomllib.loads(text.removeprefix("\ufeff")))


def test_the_leads_account_may_have_an_at_sign(read):
    settings = read(CLEAN.replace('"me"', '"@me"'))
    assert [str(entry.account) for entry in settings.pool()] == ["claude@work1"]


@pytest.mark.parametrize(
    ("text", "encoding", "cause"),
    [
        (CLEAN, "utf-16", "save it as UTF-8"),
        ('goal = "é"', "cp1252", "save it as UTF-8"),
        (
            CLEAN.replace('"demo"', "“demo”"),
            "utf-8",
            "line 1, column 8.* left double quotation mark",
        ),
        (CLEAN.replace(" = ", " =\u00a0"), "utf-8", "no-break space"),
        (CLEAN.replace('"demo"', '"démo"'), "utf-8", "swarm.toml:1: name: .* ASCII"),
        (CLEAN.replace('["my agent", "-v"]', '"it\'s"'), "utf-8", "quote in it is not closed"),
        (SPELLINGS["CRLF"].replace("locks", "lock"), "utf-8-sig", "swarm.toml:30: .* `locks`"),
        (CLEAN.replace("Un été.", "[[tasks]]") + "x = 1", "utf-8", "swarm.toml:38: task 'b', x"),
    ],
    ids=lambda value: value[:20],
)
def test_what_cannot_be_read_names_its_cause(read, text, encoding, cause):
    with pytest.raises(BadInput, match=cause):
        read(text, encoding)


def test_the_published_schema_is_current(capsys):
    print_schema()
    advice = "run: swarmlead schema > docs/swarm.schema.json"
    assert json.loads(capsys.readouterr().out) == json.loads(PUBLISHED), advice
    Draft202012Validator.check_schema(VALIDATOR.schema)


def test_the_examples_fit_the_schema():
    paths = list(ROOT.glob("examples/**/swarm.toml"))
    assert paths
    for path in paths:
        VALIDATOR.validate(tomllib.loads(path.read_text()))


def test_the_schema_and_the_model_agree_on_every_key():
    values = [True, 0, 2, -1, 1.5, "", "x", "T-x", "@w", "5%", "2h", "lane", "a b", "bypass"]
    values += [["x"], [1], {"command": "x"}, {"X": "y"}]
    least = {
        "Settings": lambda keys: keys,
        "AgentSettings": lambda keys: {"agents": {"x": keys}},
        "AccountSettings": lambda keys: {"accounts": [{"agent": "x", **keys}]},
        "TaskSettings": lambda keys: {"tasks": [{"id": "x", **keys}]},
        "Comparison": lambda keys: {"tasks": [{"id": "x", "compare": {"command": "x", **keys}}]},
        "ChildSettings": lambda keys: {"children": [{"task": "x", "repo": "x", **keys}]},
        "LeadSettings": lambda keys: {"lead": keys},
        "LimitSettings": lambda keys: {"limits": keys},
        "ReviewSettings": lambda keys: {"review": keys},
        "HostSettings": lambda keys: {"hosts": keys},
        "FinishSettings": lambda keys: {"finish": keys},
        "PriceSettings": lambda keys: {"prices": {"x": {"input": 1, "output": 1, **keys}}},
        "SandboxSettings": lambda keys: {"sandbox": keys},
    }
    for table, keys in MEANINGS.items():
        for document in (least[table]({key: v}) for key in [*keys, "unknown"] for v in values):
            try:
                taken = bool(Settings.model_validate(document))
            except ValidationError:
                taken = False
            assert VALIDATOR.is_valid(document) == taken, document


def test_the_manual_names_every_key():
    page, schema = (ROOT / "docs/settings.md").read_text(), settings_schema()
    for name, table in {"Settings": schema, **schema["$defs"]}.items():
        assert table["properties"].keys() == MEANINGS[name].keys()
        for key in table["properties"]:
            assert re.search(rf"(?m)^( *-|##) \[?`\[*{key}\b", page), (name, key)
