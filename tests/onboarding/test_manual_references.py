"""What the pages refer to exists: files, headings, commands and options."""

import re
import sys
from functools import cache
from urllib.parse import unquote, urlsplit

import pytest

from orchestrator import cli
from tests.support.manual import MANUAL, ROOT, anchors, blocks, code_spans, links, name_of

GUIDES = [*MANUAL, ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("examples/*/README.md"))]
PAGES = [*GUIDES, ROOT / "CHANGELOG.md", ROOT / "tests/ledger/README.md"]
GROUPS = ("lead", "handoff", "ledger")


def broken_links(page):
    def resolves(address):
        target = page.parent / unquote(address.path) if address.path else page
        return target.exists() and (not address.fragment or address.fragment in anchors(target))

    return [
        link for link in links(page) if not urlsplit(link).scheme and not resolves(urlsplit(link))
    ]


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_every_link_resolves(page):
    assert broken_links(page) == []


def test_a_broken_link_is_noticed(tmp_path):
    (page := tmp_path / "a.md").write_text(
        "# The `[x]` key\n[1](#the-x-key) [2](a.md#gone) ![3](b.png) [4](https://example.org)"
    )
    assert broken_links(page) == ["a.md#gone", "b.png"]


def test_the_readme_leads_to_every_page():
    linked = {ROOT / urlsplit(link).path for link in links(ROOT / "README.md")}
    assert set(MANUAL) - linked == {ROOT / "README.md"}


@pytest.fixture
def mistakes(project, monkeypatch, capsys):
    """Gives the commands and options in a piece of code that `--help` does not know."""

    @cache
    def help_of(*command):
        monkeypatch.setattr(sys, "argv", ["swarmlead", *command, "--help"])
        with pytest.raises(SystemExit):
            cli.main()
        return capsys.readouterr().out

    def offers(command, word):
        return re.search(rf"(?m)^  {word}( |$)", help_of(*command))

    def unknown(arguments):
        # `--plan` may come before the command, or before a verb of `ledger`.
        arguments = re.sub(r"^(ledger )?--plan \S+", r"\1", arguments)
        words, command = arguments.split(), ()
        for word in words[: 2 if words and words[0] in GROUPS else 1]:
            # Anything else is an option, or a placeholder such as VERB.
            if not re.fullmatch(r"[a-z][a-z-]*", word):
                break
            if not offers(command, word):
                return [word]
            command += (word,)
        option = r"(?<![\w-])--?[a-z][a-z-]*"
        known = {*re.findall(option, help_of(*command)), "--help"}
        return [each for each in re.findall(option, arguments) if each not in known]

    def find(code):
        code = re.sub(r"""(?<= )"[^"$]*"| #.*""", "", code)
        # The text also shortens `swarmlead run --json` to `run --json`.
        if (short := re.match(r"([a-z]+) .*--", code)) and offers((), short[1]):
            code = f"swarmlead {code}"
        commands = re.findall(r"(?:^|[ (])swarmlead ((?:(?! [|>&] |[);]).)+)", code)
        return [word for arguments in commands for word in unknown(arguments)]

    return find


def test_every_command_and_option_in_the_text_exists(mistakes):
    wrong = []
    for page in GUIDES:
        scripts = "".join(text for language, text in blocks(page) if language == "sh")
        for code in [*code_spans(page), *scripts.splitlines()]:
            wrong += [f"{name_of(page)}: {word} in `{code}`" for word in mistakes(code)]
    assert not wrong, "\n".join(wrong)


@pytest.mark.parametrize(
    ("code", "wrong"),
    [
        ("swarmlead launch", ["launch"]),
        ("swarmlead lead resign", ["resign"]),
        ("swarmlead ledger --plan DIR erase --task T", ["erase"]),
        ("X=1 swarmlead run --detach --det", ["--det"]),
        ("status [--watch] [--loud]", ["--loud"]),
        ('swarmlead answer TASK "use --force" | tee --append log', []),
    ],
)
def test_a_wrong_command_or_option_is_noticed(mistakes, code, wrong):
    assert mistakes(code) == wrong
