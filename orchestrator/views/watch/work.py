"""Shows the logs: what has happened in a plan, or the work of one task's agents."""

import os
from collections.abc import Iterable

from handoff.secrets import redact
from orchestrator.core import facts
from orchestrator.core.rules import account_named
from orchestrator.core.tasks import Task
from orchestrator.errors import BadInput
from orchestrator.herdr.client import Herdr
from orchestrator.herdr.panes import open_pane, run_in
from orchestrator.keeper.folder import LaneFolder
from orchestrator.plan.layout import Layout
from orchestrator.plan.logins import secrets_of
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.stored_settings import StoredSettings
from orchestrator.system.files import tail
from orchestrator.system.output import LOG_LIMIT
from orchestrator.system.processes import own_command
from orchestrator.text import say
from orchestrator.views.watch import narration
from orchestrator.views.watch.display import Display, follow_news
from orchestrator.views.watch.output import OutputReader

_FOLLOW_PAUSE = 0.15


def show_history(records: PlanRecords, display: Display, *, follow: bool) -> None:
    for news in _news(records, follow):
        display.tell(news)
    if own := tail(records.layout.log_file).strip():
        display.say(f"\nThe end of {records.layout.log_file}:\n{own}")


def show_work(records: PlanRecords, known: Task, *, follow: bool, raw: bool) -> None:
    task, closed = known.id, known.rule.finished_before
    output, secrets = None, secrets_of(records.layout)

    def catch_up(*, ended: bool = False) -> None:
        if output and (lines := output.news(ended=ended)):
            text = "\n".join(lines)
            # Cutting a secret out could break the JSON around it.
            print(text if raw else redact(text, secrets), flush=True)

    for news in _news(records, follow):
        for fact in news:
            if isinstance(fact, facts.Amended):
                back = task in (*fact.restored, *fact.reopened)
                closed = task in fact.skipped or (closed and not back)
            if getattr(fact, "task", None) != task:
                continue
            closed = closed or isinstance(fact, facts.Landed)
            if isinstance(fact, facts.End):
                catch_up(ended=True)
            if line := narration.line(fact):
                say(f"== {line}")
            if isinstance(fact, facts.Launch):
                path = LaneFolder(records.layout.lane_folder(fact.number, task)).output
                agent = "" if raw else account_named(fact.account).agent
                kind = StoredSettings.load(records.layout).settings.kind(agent)
                output = OutputReader(path, kind, LOG_LIMIT)
        catch_up()
        amended = any(isinstance(fact, facts.Amended) for fact in news)
        if closed or (amended and task not in records.state().tasks):
            break
    catch_up(ended=True)


def _news(records: PlanRecords, follow: bool) -> Iterable[list[facts.Fact]]:
    return follow_news(records, 0, _FOLLOW_PAUSE) if follow else [records.history()]


def follow_in_pane(layout: Layout, task: str) -> str:
    """Follow the task's log in a new Herdr pane, and return that pane's id."""
    herdr = Herdr.from_env(os.environ)
    if herdr is None:
        raise BadInput("--pane needs a Herdr pane; run it in one, or use --follow")
    ticket = layout.tickets / os.urandom(6).hex()
    pane = open_pane(herdr, os.environ["HERDR_PANE_ID"], layout.repo, f"{task[2:]} log", ticket)
    command = own_command("orchestrator", "logs", task, "--follow", "--plan", str(layout.folder))
    run_in(herdr, pane, command, os.environ, ticket)
    return pane.id
