"""Sums a run up on one screen, however many tasks its plan has."""

from collections import Counter
from collections.abc import Iterator, Sequence

from rich.cells import cell_len, chop_cells

from orchestrator.core import facts
from orchestrator.core.state import State
from orchestrator.core.tasks import Task
from orchestrator.lead.roster import is_led
from orchestrator.plan.layout import Layout
from orchestrator.plan.records import PlanRecords
from orchestrator.plan.survey import describe_skipped
from orchestrator.system.git import Git
from orchestrator.text import one_line, printable, span, utc
from orchestrator.views.watch import standing
from orchestrator.views.watch.standing import all_needs

# A screen of 24 also has the run's last piece of news, and the shell's next prompt.
ROWS = 22
_LEAST_WIDTH = 40
_EVIDENCE = {
    "proved": "proved by a check that fails without the change",
    "reviewed": "reviewed, but not proved",
    "gates": "passed the checks, but not proved",
    "accepted": "accepted by you",
    None: "done outside swarmlead",
}
_SKIPPED_IN_FULL = 2


def summary(records: PlanRecords, state: State, width: int) -> list[str]:
    """Return lines that fill `ROWS` at most once a terminal of this width has wrapped them."""
    layout, led, width = records.layout, is_led(records), max(width, _LEAST_WIDTH)
    needs = list(all_needs(state, led))
    start = ["", *_standing(layout, state, led, width)]
    start += (
        _cut(line, width) for line in (*_landed(state, width), *_doubts(layout, state, width))
    )
    end = [_cost(state, records.history()), *_next(layout, state, led)]
    return [*start, *_needs(needs, ROWS - _rows([*start, *end], width), width), *end]


def _standing(layout: Layout, state: State, led: bool, width: int) -> Iterator[str]:
    phases = Counter(task.phase for task in state.tasks.values())
    progress = f"{phases['done']} of {len(state.tasks)} done"
    progress += f", {phases['skipped']} skipped" if phases["skipped"] else ""
    word = standing.plan_state(state, led)
    yield _cut(f"{layout.folder.name}: {word}, {progress}, on {layout.branch}", 2 * width)
    if word == "parked" and state.parked and state.parked.until:
        yield f"  an account has room again at {utc(state.parked.until)}"


def _landed(state: State, width: int) -> Iterator[str]:
    done = [task for task in state.tasks.values() if task.phase == "done"]
    last = {task.id: task for task in done if task.rule.checks_all or task.rule.reviews_all}
    merges = [task for task in done if task.rule.merges]
    work = [task for task in done if task.id not in last and not task.rule.merges]
    for closed_by, words in _EVIDENCE.items():
        if tasks := [task for task in work if task.landing.closed_by == closed_by]:
            yield _naming(f"{len(tasks)} {words}", tasks, width)
    if merges:
        yield _naming(f"{len(merges)} merged or reverted, and checked", merges, width)
    if state.frontier.all_closed and any(task.landing.closed_by for task in last.values()):
        verdicts = (task.review.verdict for task in last.values())
        is_clean = any(verdict and verdict.state == "clean" for verdict in verdicts)
        review = " and its review" if is_clean else ", with no clean review"
        yield f"  the whole branch passed its checks{review}"


def _doubts(layout: Layout, state: State, width: int) -> Iterator[str]:
    tasks = state.tasks.values()
    evidence = [(task, task.landing.evidence) for task in tasks if task.phase == "done"]
    doubts = {
        "altered checks": [task for task, each in evidence if each and each.changed_checks],
        "met flaky tests": [task for task in tasks if task.landing.flaky],
    }
    yield from (_naming(f"{len(t)} {words}", t, width) for words, t in doubts.items() if t)
    skipped = [task for task in tasks if task.skipped]
    if len(skipped) > _SKIPPED_IN_FULL:
        yield _naming(f"{len(skipped)} skipped or dropped", skipped, width)
    else:
        yield from (f"  {describe_skipped(layout, task)}" for task in skipped)


def _needs(needs: Sequence[standing.DeveloperNeed], room: int, width: int) -> list[str]:
    """Shorten the texts until all fit. If that is not enough, leave the last ones out."""
    if not needs:
        return []
    for rows in (8, 4, 2, 1):
        entries = [_need(need, rows * width) for need in needs[:room]]
        lines = ["Needs you", *(line for entry in entries for line in entry)]
        if _rows(lines, width) <= room:
            return lines
    lines, shown = [], 0
    for entry in entries:
        if _rows([*lines, *entry], width) < room:
            lines, shown = [*lines, *entry], shown + 1
    return [_cut(f"Needs you: {len(needs) - shown} more in `swarmlead status`", width), *lines]


def _need(need: standing.DeveloperNeed, cells: int) -> list[str]:
    # A wait ends in its command, and a command that was cut short could do something else.
    lines = [printable(f"  {need.text}") if need.is_wait else _cut(f"  {need.text}", cells)]
    return [*lines, f"    then: {printable(need.command)}"] if need.command else lines


def spend(state: State, history: Sequence[facts.Fact]) -> str | None:
    """A figure that some lane has not reported is only a lower bound."""
    ends = [fact for fact in history if isinstance(fact, facts.End)]
    figures = []
    for field, form in (("cost_usd", "${:,.2f}"), ("tokens", "{:,} tokens")):
        if (total := getattr(state, field)) is not None:
            is_whole = sum(getattr(end, field) is not None for end in ends) >= len(state.launches)
            figures.append(("" if is_whole else "at least ") + form.format(total))
    return " and ".join(figures) or None


def awaits_merge(layout: Layout, state: State) -> bool:
    """Return whether the developer has yet to merge the branch, with no pull request for that."""
    git = Git(layout.repo)
    head = git.commit_of(f"refs/heads/{layout.branch}")
    is_proposed = state.published and state.published.pull_request
    return bool(head and not is_proposed and not git.contains("HEAD", head))


def _cost(state: State, history: Sequence[facts.Fact]) -> str:
    cost = "Cost"
    if any(task.child.started for task in state.tasks.values()):
        cost = "Cost, without the child plans"
    if not (launches := [fact for fact in history if isinstance(fact, facts.Launch)]):
        return f"{cost}: none, as no agent has started"
    last = next(fact for fact in reversed(history) if isinstance(fact, facts.TaskFact))
    lanes = f"{len(launches):,} lane{'s' * (len(launches) > 1)}"
    spent = spend(state, history) or "unknown, as no agent reported it"
    return f"{cost}: {spent}; {lanes} in {span(last.at - launches[0].at)}"


def _next(layout: Layout, state: State, led: bool) -> Iterator[str]:
    published = state.published
    if published and (published.remote or published.tag):
        steps = {"pushed to": published.remote, "tagged": published.tag}
        yield one_line("Delivered: " + ", ".join(f"{k} {v}" for k, v in steps.items() if v))
    yield "Review it with: swarmlead web"
    if state.done and published and published.pull_request:
        outcome = f" ({state.followed.outcome})" if state.followed else ""
        yield f"Pull request{outcome}: {one_line(published.pull_request)}"
    elif state.done:
        if awaits_merge(layout, state):
            yield f"Take the work with: git merge {layout.branch}"
    elif led:
        yield "Follow it with: swarmlead status --watch"
    else:
        yield "Go on with: swarmlead run"


def _naming(words: str, tasks: Sequence[Task], width: int) -> str:
    """Follow the words with as many of the tasks as fit."""
    line, names = f"  {words}", [task.id.removeprefix("T-") for task in tasks[:width]]
    for count in range(len(names), 0, -1):
        more = f" +{len(tasks) - count}" if count < len(tasks) else ""
        if len(named := f"{line}: {', '.join(names[:count])}{more}") <= width:
            return named
    return line


def _cut(line: str, cells: int) -> str:
    line = printable(line).replace("\n", " ").replace("\t", " ")
    return line if cell_len(line) <= cells else chop_cells(line, cells - 1)[0] + "…"


def _rows(lines: Sequence[str], width: int) -> int:
    parts = (part.expandtabs() for line in lines for part in line.split("\n"))
    return sum(len(chop_cells(part, width)) or 1 for part in parts)
