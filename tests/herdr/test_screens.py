"""Screens captured from Claude Code 2.1.358 and Codex 0.177.3, trimmed and without blank lines."""

# ruff: noqa: RUF001

import random
from datetime import UTC, datetime

import pytest

from orchestrator.herdr.client import Herdr
from orchestrator.herdr.screens import Dialog, look, read_screen
from tests.support.terminal_agent import SCREENS

NOW = datetime(2030, 12, 26, 5, tzinfo=UTC).timestamp()

CLAUDE_TALK = """\
  Ran 1 shell command
❯ a notice for later
● Do you want to proceed?
  ❯ 1. Yes
  2. No
  You've hit your session limit · resets 7pm (UTC)
  Please run /login
✻ Brewed for 7s · done 4:55 AM
────────────
❯
────────────
  ⏵⏵ accept edits on (shift+tab to cycle)"""
CLAUDE_QUEUED = """\
  ⎿  $ sleep 7 (3s)
     (ctrl+b to run in background)
❯ a notice for later
  ⎿  Queued · ctrl+x ctrl+s to send now
✢ Hatching… (3s · ↓ 50 tokens)
────────────
❯ Press up to edit queued messages
────────────
  ⏵⏵ accept edits on (shift+tab to cycle) · esc to interrupt"""
CLAUDE_TOOL = """\
❯ echo
  Running echo "You've hit your session limit · resets 7pm …
  ⎿  $ echo "You've hit your session limit · resets 7pm (UTC)"
✽ Waddling… (1s · ↓ 50 tokens)
  ⎿  Tip: esc twice to rewind the code, the conversation or both to an earlier point
────────────
❯
────────────
  ⏵⏵ accept edits on (shift+tab to cycle) · esc to interrupt"""
CLAUDE_PERMISSION = """\
  ⎿  $ curl example.invalid
────────────
 Bash command
 Run shell command
╌╌╌╌╌╌╌╌╌╌╌╌
 curl example.invalid
╌╌╌╌╌╌╌╌╌╌╌╌
 Do you want to proceed?
 ❯ 1. Yes
   2. Yes, and don’t ask again for: curl *
   3. Yes, and switch to auto mode · auto mode handles these prompts for you
   4. No
 tab to amend · esc to cancel"""
CLAUDE_PERMISSION_OVER_DRAFT = """\
────────────
 Bash command
 Run shell command
╌╌╌╌╌╌╌╌╌╌╌╌
 curl example.invalid
╌╌╌╌╌╌╌╌╌╌╌╌
 Do you want to proceed?
   1. Yes
   2. Yes, and don’t ask again for: curl *
   3. Yes, and switch to auto mode · auto mode handles these prompts for you
   4. No
  Send or clear your message to answer · ctrl+s to stash
────────────
❯ our text
────────────
  ⏵⏵ accept edits on (shift+tab to cycle)"""
CLAUDE_TRUST = """\
────────────
 Trust this repository?
 ~/project
 Opened from ~/lane
 Files here can run code without asking. Learn more: https://code.claude.com/docs/en/permissions
 ❯ No, exit
   Yes, I trust this repository
 enter to confirm · esc to cancel"""
CLAUDE_KEY = """\
────────────
  Detected a custom API key in your environment
  ANTHROPIC_API_KEY: sk-ant-...0123456789abcdefghij
  Do you want to use this API key?
    Yes
  ❯ No (recommended)
  enter to confirm · esc to cancel"""
CLAUDE_LOGIN = """\
  ⎿  Not logged in · Please run /login
▔▔▔▔▔▔▔▔▔▔▔▔
  Login
  Claude Code can be used with your Claude subscription or billed based on API usage through your
  Console account.
  Select login method:
  ❯ 1. Claude account with subscription · Individual, Team, or Enterprise
    2. Anthropic Console account · API usage billing
    3. 3rd-party platform · Bedrock, Microsoft Foundry, Google Vertex AI
  esc to cancel"""
CLAUDE_LIMIT = """\
✻ Brewed for 7s · done 4:55 AM
❯ go on
  ⎿  You've hit your 5-hour limit · resets 6:55am (UTC)
∷ Usage limit reached · set to continue automatically at 6:55am
────────────
❯
────────────
  ⚠ Usage limit reached · limit resets 6:55am
    Continuing automatically at 6:55am · esc to cancel
  ⏵⏵ accept edits on (shift+tab to cycle)"""
CLAUDE_LIMIT_AFTER_TOOL = """\
❯ more
  Ran 1 shell command
  ⎿  You've hit your weekly limit · resets Dec 27, 7:01am (UTC)
▔▔▔▔▔▔▔▔▔▔▔▔
  What do you want to do?
  ❯ 1. Stop and wait for limit to reset
    2. Wait here, then continue automatically at Dec 27, 7:01am
    3. Upgrade your plan
  enter to confirm · esc to cancel"""
CLAUDE_SCROLLED = """\
─── ↑ 16 more ────────────
  word99 word100 word101 word102 word103 word104
  word105 word106 word107 word108 word109
  word110
────────────
  ⏵⏵ accept edits on (shift+tab to cycle)"""
CODEX_QUEUED = """\
    ▸ Running sleep 7
◦ Working (3s • esc to interrupt)
• Messages to be submitted after next tool call (press esc to interrupt and send immediately)
  ↳ a notice for later
────────────
› Ask Codex to do anything
────────────
  GPT-6.3-Astra default · ~/lane
  ← for agents · ? for shortcuts    ⚠ 1 warning · f2 to view"""
CODEX_PERMISSION = """\
› fetch
    ▸ Running touch /opt/x
  Would you like to run the following command?
  Environment: local
  Reason: May I?
  $ touch /opt/x
› 1. Yes, proceed (y)
  2. Yes, and don't ask again for commands that start with `touch /opt/x` (p)
  3. No, and tell Codex what to do differently (esc)
  Press enter to confirm or esc to cancel"""
CODEX_TRUST = """\
  Note: You’re in a subdirectory of a Git project. Trusting will apply to the repository root:
  ~/project
  Trust this folder? Codex can read, edit, and run files here, subject to your permission
  settings. Folder settings can run code automatically, even without a model request. Continue
  only if you trust these files. Your trust decision will be saved.
› 1. Trust and continue
  2. Back to Agent Command Center
  enter continue · esc back · ^c quit"""
CODEX_LOGIN = """\
  Sign in with ChatGPT to use Codex as part of your paid plan
  or connect an API key for usage-based billing
> 1. Sign in with ChatGPT
     Usage included with Plus, Pro, Business, and Enterprise plans
  2. Sign in with Device Code
     Sign in from another device with a one-time code
  3. Sign in another way
     Use an OpenAI API key
  Press enter to continue"""
CODEX_LIMIT = """\
› go on
■ You’ve hit your usage limit. Try again at 6:56 AM.
                              ⚠ 5h limit: only <1% left · /status
────────────
› Ask Codex to do anything
────────────
  GPT-6.3-Astra default · ~/lane
  ← for agents · ? for shortcuts    ⚠ 1 warning · f2 to view"""


def read(screen, kind, status="idle"):
    return read_screen(screen, kind, status, NOW)


def boxed(kind, above="", inside=""):
    mark, footer = {
        "claude": ("❯\xa0", "⏵⏵ accept edits on (shift+tab to cycle)"),
        "codex": ("› ", "← for agents · ? for shortcuts"),
    }[kind]
    return "\n".join([above, "─" * 12, mark + inside, "─" * 12, f"  {footer}"])


@pytest.mark.parametrize(
    ("kind", "screen", "name", "line"),
    [
        ("claude", CLAUDE_PERMISSION, "permission", "Do you want to proceed?"),
        ("claude", CLAUDE_PERMISSION_OVER_DRAFT, "permission", "Do you want to proceed?"),
        ("claude", CLAUDE_TRUST, "trust", "Trust this repository?"),
        ("claude", CLAUDE_KEY, "consent", "Do you want to use this API key?"),
        ("claude", CLAUDE_LOGIN, "login", "Select login method:"),
        ("codex", CODEX_PERMISSION, "permission", "Would you like to run the following command?"),
        ("codex", CODEX_TRUST, "trust", "Trust this folder?"),
        ("codex", CODEX_LOGIN, "login", "Sign in with ChatGPT"),
    ],
    ids=lambda value: value[:12],
)
@pytest.mark.parametrize("status", ["idle", "working", "blocked", "unknown"])
def test_a_dialog_is_named_whatever_herdr_says(kind, screen, name, line, status):
    sight = read(screen, kind, status)
    assert (sight.state, sight.dialog.kind) == ("dialog", name)
    assert sight.dialog.line.startswith(line)


def test_a_dialog_with_no_known_phrase_is_still_a_dialog():
    screen = CLAUDE_KEY.replace("Do you want to use this API key?", "Try the new theme?")
    assert read(screen, "claude").dialog == Dialog("unknown", "Try the new theme?")


def test_a_dialog_above_the_box_counts_when_its_frame_is_off_the_screen():
    low_pane = CLAUDE_PERMISSION_OVER_DRAFT.split("\n", 2)[2]
    assert read(low_pane, "claude").dialog.kind == "permission"
    assert read(boxed("claude", "─" * 12 + "\n  What's new"), "claude").state == "idle"


def test_talk_above_a_dialog_does_not_name_it():
    talk = "  Do you trust the files in this folder?\n  You've hit your usage limit\n"
    assert read(talk + CLAUDE_PERMISSION, "claude").dialog.kind == "permission"
    assert read(talk + CODEX_PERMISSION, "codex").dialog.kind == "permission"


@pytest.mark.parametrize(
    ("kind", "error", "name"),
    [
        ("claude", "∷ Please run /login · API Error: 401 The token is not valid", "login"),
        ("claude", "❯ hi\n  ⎿  Not logged in · Please run /login", "login"),
        ("claude", "❯ hi\n  ⎿  Credit balance too low · Add funds", "payment"),
        ("claude", "∷ API Error: Server is temporarily limiting requests (not your usage", None),
        ("codex", "■ unexpected status 401 Unauthorized: invalid api key", "login"),
        ("codex", "■ unexpected status 401 Unauthorized: invalid api\nkey, url: …", "login"),
        ("codex", "■ Quota exceeded. Check your plan and billing details.", "payment"),
        ("codex", "■ exceeded retry limit, last status: 429 Too Many Requests", None),
    ],
)
def test_an_error_counts_only_while_it_ends_the_conversation(kind, error, name):
    sight = read(boxed(kind, error), kind)
    assert sight.state == ("dialog" if name else "idle")
    assert (sight.dialog and sight.dialog.kind) == name
    reply = "● Done." if kind == "claude" else "• Done."
    assert read(boxed(kind, f"{error}\n\n{reply}"), kind).state == "idle"


@pytest.mark.parametrize(
    ("kind", "screen"),
    [("claude", CLAUDE_QUEUED), ("claude", CLAUDE_TOOL), ("codex", CODEX_QUEUED)],
    ids=["claude-queued", "claude-tool", "codex-queued"],
)
def test_a_turn_shows_before_herdr_knows(kind, screen):
    sight = read(screen, kind)
    assert (sight.state, sight.draft, sight.has_input) == ("working", None, True)


@pytest.mark.parametrize(("kind", "bullet"), [("claude", "●"), ("codex", "•"), ("claude", "❯")])
def test_quoted_screens_are_only_talk(kind, bullet):
    for quoted in (CLAUDE_PERMISSION, CLAUDE_TRUST, CODEX_LIMIT, CODEX_PERMISSION, CLAUDE_LIMIT):
        talk = f"{bullet} " + quoted.replace("\n", "\n  ")
        assert read(boxed(kind, talk), kind).state == "idle"
    assert read(CLAUDE_TALK, "claude").state == "idle"


def test_a_reply_that_ends_like_an_error_is_only_talk():
    for error in ("⎿  You've hit your limit", "■ You've hit your limit", "∷ Please run /login"):
        reply = f"● It says:\n  {error}\n\n✻ Brewed for 7s · done 4:55 AM"
        assert read(boxed("claude", reply), "claude").state == "idle"
        assert read(boxed("codex", f"• It says:\n  {error}"), "codex").state == "idle"


def test_herdrs_blocked_is_no_dialog_beside_an_input_box_but_one_without():
    assert read(CLAUDE_TALK, "claude", "blocked").state == "unknown"
    assert read("Pick one", "claude", "blocked").dialog == Dialog("unknown", "Pick one")


@pytest.mark.parametrize(
    ("kind", "screen"),
    [
        ("claude", ""),
        ("claude", "❯ a shell's prompt"),
        ("claude", CLAUDE_TALK + "\n[exited with status 0]"),
        ("codex", boxed("codex").replace("← for agents · ", "")),
        ("other", "Loading"),
    ],
    ids=["blank", "shell", "exited", "codex-starting", "other"],
)
def test_an_unrecognised_screen_is_unknown_although_herdr_says_idle(kind, screen):
    sight = read(screen, kind)
    assert (sight.state, sight.has_input) == ("unknown", False)


@pytest.mark.parametrize(
    ("kind", "inside", "draft"),
    [
        ("claude", "\x1b[7m \x1b[0m", None),
        ("claude", "\x1b[7m\x1b[39mR\x1b[0;2m\x1b[39m\x1b[49mun the tests\x1b[0m", None),
        ("claude", "\x1b[7mR\x1b[0mun the tests", "Run the tests"),
        ("claude", "\x1b[7my\x1b[0m", "y"),
        ("claude", "half a thought\n  second line\x1b[7m \x1b[0m", "half a thought\nsecond line"),
        ("claude", "Do you want to proceed?\n  ❯ 1. Yes", "Do you want to proceed?\n❯ 1. Yes"),
        ("codex", "\x1b[2mAsk Codex to do anything\x1b[0m", None),
        ("codex", "Ask Codex to do anything", None),
        ("codex", "\x1b[38;5;2m[Pasted Content 1430 chars]", "[Pasted Content 1430 chars]"),
        ("codex", "\x1b[38;2;2;2;2mcoloured", "coloured"),
    ],
)
def test_only_typed_text_is_a_draft(kind, inside, draft):
    sight = read(boxed(kind, inside=inside), kind)
    assert (sight.state, sight.draft) == ("idle", draft)
    assert "\x1b" not in sight.screen


def test_a_scrolled_box_and_shell_mode_hold_drafts():
    assert read(CLAUDE_SCROLLED, "claude").draft.endswith("word109\nword110")
    assert read(boxed("claude").replace("❯", "!"), "claude").draft == "!"


@pytest.mark.parametrize(
    ("kind", "screen", "reset"),
    [
        ("claude", CLAUDE_LIMIT, datetime(2030, 12, 26, 6, 55, tzinfo=UTC)),
        ("claude", CLAUDE_LIMIT_AFTER_TOOL, datetime(2030, 12, 27, 7, 1, tzinfo=UTC)),
        (
            "codex",
            CODEX_LIMIT.replace("6:56 AM", "Jan 2nd, 2031 12:02 AM"),
            datetime(2031, 1, 2, 0, 2),
        ),
    ],
    ids=["claude", "claude-menu", "codex"],
)
@pytest.mark.parametrize("status", ["idle", "working", "blocked"])
def test_a_limit_is_read_with_its_reset(kind, screen, reset, status):
    sight = read(screen, kind, status)
    assert (sight.state, sight.resets_at) == ("usage_limit", reset.timestamp())


@pytest.mark.parametrize(
    ("words", "reset"),
    [
        ("resets 4am (UTC)", datetime(2030, 12, 27, 4, tzinfo=UTC)),
        ("resets 5am (UTC)", datetime(2030, 12, 26, 5, tzinfo=UTC)),
        ("resets 12pm (Asia/Tokyo)", datetime(2030, 12, 27, 3, tzinfo=UTC)),
        ("resets Jan 2,\n     7:30pm (UTC)", datetime(2031, 1, 2, 19, 30, tzinfo=UTC)),
        ("resets 7pm (No/Where)", None),
        ("resets 99:99", None),
        ("resets soon", None),
    ],
)
def test_reset_times(words, reset):
    sight = read(boxed("claude", f"❯ go\n  ⎿  You've hit your limit · {words}"), "claude")
    assert (sight.state, sight.resets_at) == ("usage_limit", reset and reset.timestamp())


@pytest.mark.parametrize("name", ["permission", "bypass", "login", "consent", "trust", "payment"])
def test_any_programs_dialog_counts_only_where_it_waits_for_a_key(name):
    assert read(f"Output\n\n{SCREENS[name]}", "other").dialog.kind == name
    assert read(f"{SCREENS[name]}\n\n> ", "other").state == "idle"


@pytest.mark.parametrize(
    ("screen", "state", "draft"),
    [
        ("Hello\n>", "idle", None),
        ("Hello\n> half a thought", "idle", "half a thought"),
        ("Hello\n> 1. Read the task", "idle", "1. Read the task"),
        ("Pick one\n  1. Red\n> 2. Green", "dialog", None),
        ("Hello\n> \x1b[2mType here\x1b[0m", "idle", None),
        ("Thinking (esc to interrupt)\n> ", "working", None),
        ("Delete it? [y/N]\n> ", "dialog", None),
        ("Do you want to proceed?\n> ", "dialog", None),
        ("Enter your password:", "dialog", None),
        ("Please run /login, the brief says.\nReading files", "unknown", None),
        ("Error: 429\n> ", "usage_limit", None),
        ("Usage limit reached\nTry again at 19:00", "usage_limit", None),
        ("Usage limit reached\n> go on\n> ", "idle", None),
        ("  You've hit your usage limit\n\n> ", "idle", None),
        ("  ■ You've hit your usage limit\n\n> ", "idle", None),
    ],
)
def test_the_convention_for_other_programs(screen, state, draft):
    sight = read(screen, "other")
    assert (sight.state, sight.draft) == (state, draft)


def test_torn_screens_are_read_without_a_crash():
    chance = random.Random(1)
    pieces = "\n".join([CLAUDE_LIMIT, CLAUDE_PERMISSION, CODEX_LIMIT, CODEX_TRUST]).split("\n")
    pieces += [
        "",
        "\x1b",
        "\x1b[2m",
        "\x1b[7mx\x1b[2m",
        "\x1b]0;title",
        "\x1b[38;2m",
        "\x00\r",
        ">",
    ]
    for _ in range(3000):
        screen = "\n".join(chance.choices(pieces, k=chance.randrange(8)))
        sight = read(screen, chance.choice(["claude", "codex", "other"]))
        assert (sight.state == "dialog") == (sight.dialog is not None)
        assert "\x1b" not in sight.screen


def test_only_herdrs_word_makes_a_pane_gone(herdr_server):
    pane = herdr_server.new_pane()
    for method, code in [("pane.get", None), ("pane.read", None), ("pane.read", "internal_error")]:
        with herdr_server.failing(method, code=code):
            assert look(herdr_server.client, pane, "other").state == "unknown"
    assert look(Herdr(str(herdr_server.root / "absent")), pane, "other").state == "unknown"
    herdr_server.client.call("pane.close", pane_id=pane)
    assert look(herdr_server.client, pane, "other").state == "gone"
