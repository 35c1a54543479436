"""`report` on a real run that had every kind of trouble."""

import re
import time

from markdown_it import MarkdownIt

from handoff import all_packets
from orchestrator.core import facts
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from tests.support.reports import SECRETS, reports, section, text_of
from tests.support.swarm import account, task

MARKUP = "``` <img src=x> [a](b) *c* @everyone #1 `"
GATE = "hunter2hunter2=1 2>/dev/null; test -f a.txt"
AGENT = """
case $A in
1) swarmlead notify lead "decided: choice: $(cat "$S/markup")"
   swarmlead handoff write --reason capacity_low --next "the printer" --decision "no cache" \\
     --not-verified "see $HOME/notes" ;;
2) cue go; echo half > half.txt ;;
3) printf 'blocked C3 which\\033[2J\\n# format?' | swarmlead notify lead - ;;
*) finish ;;
esac
"""


def append(project, *news):
    """Facts that only other agents, or a day's time, would bring about."""
    records = PlanRecords(Layout(project.folder))
    for fact in news:
        records.write(fact.model_copy(update={"epoch": 9, "at": time.time()}))


def test_the_report_of_a_troubled_plan_at_each_stage(project):
    """One run for all, as it is slow."""
    (project.shared / "markup").write_text(MARKUP)
    project.env |= SECRETS
    subject = task("a", title=f"{MARKUP} hunter2hunter2 é", brief="Be brief.", gates=[GATE])
    project.write([subject], AGENT, accounts=[account("w1"), account("w2")])
    run = project.start("run", "--no-wait")
    project.marked("started-a-2")
    for report in reports(project):
        assert "The plan is still running." in report
        assert "Not done: T-a, T-final." in report

    project.cli("lead", "handover")
    project.wait_for("lead", how="handover")
    project.cue("go")
    assert project.exit_code(run) == 3
    check_parked(*reports(project))

    project.cli("answer", "a", "ISO 8601")
    project.cli("run")
    report, source = project.cli("report").stdout, project.cli("report", "--html").stdout
    check_finished(project, report)
    check_text_stays_text(project, report, source)
    check_later_damage(project)
    check_costs(project)
    check_unfinished_changes_of_hand(project)


def check_parked(report, shown):
    assert "- T-a, C3: `which\\x1b[2J # format?`" in section(report, "Needs you")
    assert section(report, "Escalations and answers").endswith("**open**")
    assert "test -f a.txt`: **failed with 1**" in report
    assert "test -f a.txt`: no run on record" in report
    for each in (report, shown):
        assert "The plan is parked" in each
        assert "not done, blocked" in each


def check_finished(project, report):
    of_lane, of_lead = (path.relative_to(project.folder) for path in all_packets(project.folder))
    changes = section(report, "Handoffs and successions")
    assert f"(capacity_low) from `local@w1` to `local@w2`\n  - Packet `{of_lane}`" in changes
    assert "Not verified then: `see ~/notes`\n  - Next: `the printer`" in changes
    assert re.search(rf"Epoch 2 began by handover.*\n  - Packet `{of_lead}`", changes)
    assert "began by claim" in changes
    assert f"decided: choice: {MARKUP}" in section(report, "Decisions")
    assert "T-a: `no cache`" in section(report, "Decisions")
    assert "T-a, answered: `ISO 8601`" in section(report, "Escalations and answers")
    assert "Needs you" not in report and "**open**" not in report
    assert "test -f a.txt`: passed, after 1 failure" in report
    (log,) = re.findall(r"it did not land: .*; log: `(.*)`", report)
    assert list(project.folder.glob(log))
    assert section(report, "Not verified") == "- REVIEW: missing for T-a."
    why = "unknown. Of 4 lanes, 4 ran an agent that gives no figure"
    assert section(report, "Cost").count(why) == 2


def check_text_stays_text(project, report, source):
    blocks = MarkdownIt().parse(report)
    inline = [each for block in blocks for each in block.children or ()]
    assert not {"fence", "html_block", "code_block"} & {block.type for block in blocks}
    assert {each.type for each in inline} == {"text", "code_inline"}
    assert not [each for each in inline if each.type == "text" and re.search("[@#]", each.content)]
    quotes = [each.content for each in inline if each.type == "code_inline"]
    assert f"{MARKUP} <redacted> é" in quotes

    shown = " ".join(text_of(source).split())
    assert [quote for quote in quotes if quote not in shown] == []
    assert "Be brief." in shown and "Be brief." not in report
    assert source.isascii() and "<img" not in source
    for each in (report, source):
        assert "hunter2" not in each and "\x1b" not in each and str(project.root) not in each


def check_later_damage(project):
    all_packets(project.folder)[0].write_text("{")
    commit = project.git("commit-tree", "swarm/demo^{tree}", "-p", "swarm/demo", "-m", "Mine")
    project.git("branch", "-f", "swarm/demo", commit.strip())
    for report in reports(project):
        assert "gone or damaged, so its notes are unknown" in report
        assert f"gates have not all run: {commit[:10]}" in report


def launch(number, name):
    lane = {"attempt": number, "number": number, "address": f"lane{number}", "slot": 1}
    return facts.Launch(task="T-a", account=name, delegated=True, **lane)


def end(**fields):
    return facts.End(**{"task": "T-a", "attempt": 5, "ending": "done", "next": "land", **fields})


def check_costs(project):
    append(project, launch(5, "claude@c"), end(tokens=1000, cost_usd=1.5))
    append(project, launch(6, "codex@x"), end(tokens=200))
    append(project, launch(7, "claude@c"), end(ending="lost", next="retry"))
    append(project, launch(8, "claude@c"), facts.Seen(task="T-a", tokens=30, cost_usd=0.25))
    tokens, money = section(reports(project)[0], "Cost").split("\n- ")
    assert tokens.startswith(
        "- Tokens: at least 1,230. Of 8 lanes, 4 ran an agent that gives no figure"
    )
    assert "`codex@x`: 200 in 1 lane." in tokens
    assert "at least 1.75 USD. Of 8 lanes, 4 ran an agent that gives no figure; 1 had no" in money
    assert money.endswith("Of 3 lanes, 1 ended without a figure; 1 had not ended.")


def check_unfinished_changes_of_hand(project):
    append(
        project,
        end(next="handoff", reason="usage_limit"),
        facts.Packet(task="T-a", path="old.json", tree="1"),
        facts.Mismatch(path="old.json", differences=("its head moved",)),
        facts.Packet(task="T-a", path="new.json", tree="2"),
        facts.Handover(to="nobody", reason="spent", packet="lead.json"),
        facts.Lead(how="takeover", address="deputy", pid=0, started="", reason="it is gone"),
    )
    report, shown = reports(project)
    assert "The plan is stopped." in shown
    for words in (
        "from `claude@c`, and no successor has accepted it",
        "`old.json` was not accepted: `its head moved`\n  - Packet `new.json`",
        "a handover that was not accepted: `spent`\n  - Packet `lead.json`",
        "Epoch 9 began by takeover: `it is gone`\n  - It had no packet",
    ):
        assert words in section(report, "Handoffs and successions")
