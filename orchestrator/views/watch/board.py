"""Draws the board, which fits any plan at the foot of a terminal, below the latest news."""

import re
import time
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import Self

from rich.cells import cell_len
from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from handoff.secrets import redact
from orchestrator.core import facts, pool
from orchestrator.core.reasons import FREE_LANE, why_waiting
from orchestrator.core.state import State
from orchestrator.core.tasks import Lane
from orchestrator.keeper.folder import LaneFolder
from orchestrator.plan.records import PlanRecords
from orchestrator.text import one_line, printable, span
from orchestrator.views.followed import FollowedPlan
from orchestrator.views.watch import narration, standing
from orchestrator.views.watch.checks_at_work import checks_at_work
from orchestrator.views.watch.display import Display
from orchestrator.views.watch.output import OutputReader
from orchestrator.views.watch.standing import all_needs

_COLOURS = {"done": "green", "ok": "green", "running": "cyan", "unknown": "dim", "critical": "red"}
_ACTIVITY_BYTES = 64 * 1024
# A narrower terminal gets the left part of this.
_LEAST_WIDTH = 20
_SHELL_WORD = re.compile(r"""(?:'[^']*'|"[^"]*"|\S)+""")
Cell = str | tuple[str, str] | Text
# The lines of one thing, which are shown or left out together.
Entry = list[Text]
# Of the terminal's lines, these are left for the latest news.
_NEWS_LINES = 3


class Board:
    def __init__(self, records: PlanRecords) -> None:
        self._records, self._layout = records, records.layout
        self._outputs: dict[str, tuple[OutputReader, str]] = {}
        self._plan = FollowedPlan(records)

    @property
    def _state(self) -> State:
        return self._plan.state

    def lines(self, console: Console, height: int) -> list[Text]:
        self._plan.read_on()
        now, width, led = time.time(), max(console.width, _LEAST_WIDTH), self._plan.led
        heading = self._heading(width, led)
        sections = {
            "Needs you": [_need(need, console, width) for need in all_needs(self._state, led)],
            "Lanes": _table(list(self._lanes(now, led)), width),
            "Accounts": _table(list(self._accounts(now)), width),
            "Waiting": _table(self._waiting(now, width, led), width),
        }
        sections = {title: entries for title, entries in sections.items() if entries}
        counts = _share(sections, height - len(heading) - len(sections))
        lines = heading
        for title, entries in sections.items():
            count = counts[title]
            lines.append(Text(title, "bold red" if title == "Needs you" else "bold"))
            if count < len(entries):
                more = f"  {len(entries) - count} more in `swarmlead status`"
                lines[-1] = Text.assemble(lines[-1], (more, "dim"))
            lines += [line for entry in entries[:count] for line in entry]
        for line in lines:
            line.truncate(console.width, overflow="ellipsis")
        return lines[:height]

    def _heading(self, width: int, led: bool) -> list[Text]:
        state, status = self._state, self._records.lead_status()
        word = standing.plan_state(state, led)
        counts = Counter(task.phase for task in state.tasks.values())
        progress = f"{counts['done']} of {len(state.tasks)} done"
        progress += f", {counts['skipped']} skipped" if counts["skipped"] else ""
        name = one_line(self._layout.folder.name, max(width - 50, 12))
        bar = _bar(counts["done"] / len(state.tasks), min(width // 4, 40), "green")
        lead = f"lead {status.lead.address}" if status.lead and status.occupied else "no lead"
        notes = [lead, f"epoch {state.epoch}"]
        if state.lead and status.occupied and state.lead.how != "claim":
            notes[-1] += f" by {state.lead.how}"
        notes += [f"{state.tokens:,} tokens"] if state.tokens is not None else []
        notes += [f"${state.cost_usd:.2f}"] if state.cost_usd is not None else []
        return [
            Text.assemble((name, "bold"), "  ", _word(word), "  ", bar, "  ", progress),
            Text(printable(", ".join(notes)), "dim"),
        ]

    def _lanes(self, now: float, led: bool) -> Iterator[list[Cell]]:
        state = self._state
        running = {lane.launch.address for _, lane in state.lanes()}
        self._outputs = {name: self._outputs[name] for name in running & self._outputs.keys()}
        for task, lane in state.lanes():
            turn = "review" if lane.launch.review else f"try {task.attempts}" * (task.attempts > 1)
            age = (span(now - lane.launch.at), "dim")
            yield [task.id[2:], lane.launch.account, (turn, "dim"), age, self._activity(lane, now)]
        checks = checks_at_work(self._records)
        for task in state.frontier.free if led else ():
            if standing.task_state(state, task) == "landing" and not why_waiting(state, task, now):
                check = checks.get(task.id)
                age = (span(now - check.started) if check else "", "dim")
                work = f"runs {check.words}" if check else "is gating and landing it"
                yield [task.id[2:], "the lead", "", age, (work, "cyan")]

    def _activity(self, lane: Lane, now: float) -> Text:
        launch = lane.launch
        if lane.stop and lane.stop.reason != "done":
            return Text(f"told to stop ({lane.stop.reason})", "yellow")
        if lane.pane:
            return Text(one_line(lane.pane.undelivered or f"in the pane {lane.pane.address}"))
        path = LaneFolder(self._layout.lane_folder(launch.number, launch.task)).output
        if launch.address not in self._outputs:
            kind = self._plan.settings.kind(lane.account.agent)
            self._outputs[launch.address] = OutputReader(path, kind, _ACTIVITY_BYTES), ""
        output, last = self._outputs[launch.address]
        last = next(filter(str.strip, reversed(output.news())), last)
        self._outputs[launch.address] = output, last
        if output.written_at is None:
            return Text("no output yet", "dim")
        ago = f"{span(now - output.written_at)} ago  "
        return Text.assemble((ago, "dim"), one_line(redact(last[:1000], self._plan.secrets), 300))

    def _accounts(self, now: float) -> Iterator[list[Cell]]:
        state = self._state
        own = pool.lead_account(state)
        for account in filter(None, [*state.lanes_per_account, own]):
            room = pool.standing(state, account, now)
            free, colour = room.headroom, _COLOURS.get(room.verdict, "yellow")
            bar = Text("·" * 10, "dim") if free is None else _bar(free / 100, 10, colour)
            notes = ["capped"] if room.capped else []
            notes += ["the lead's"] if account == own else []
            notes += [f"{state.barred[account].ending} problem"] if account in state.barred else []
            if reset := room.resets_at:
                clock = time.strftime("%a %H:%M", time.localtime(reset))
                notes.append(f"resets {clock}, in {span(reset - now)}")
            percent = "" if free is None else f"{int(free):>3}%"
            yield [str(account), bar, percent, _word(room.verdict), "; ".join(notes)]

    def _waiting(self, now: float, width: int, led: bool) -> list[list[Cell]]:
        """Tasks that wait for the same thing share a row. Those that could run come first."""
        state = self._state
        by_reason: dict[str, list[str]] = {}
        waiting = (t for t in state.tasks.values() if not (t.closed or t.needs_developer or t.lane))
        for task in sorted(waiting, key=lambda task: bool(state.open_needs(task))):
            reason = why_waiting(state, task, now)
            if not led and reason in (None, FREE_LANE):
                reason = "waits for `swarmlead run`"
            if reason:
                by_reason.setdefault(one_line(reason, 400), []).append(task.id[2:])
        return [[_names(names, width // 4), reason] for reason, names in by_reason.items()]


def _word(word: str) -> tuple[str, str]:
    return str(word), _COLOURS.get(word, "yellow")


def _bar(share: float, width: int, colour: str) -> Text:
    """Draw a bar from two kinds of character, so that it can be read without colour."""
    full = min(max(round(share * width), share > 0), width - (share < 1))
    return Text.assemble(("█" * full, colour), ("░" * (width - full), "dim"))


def _names(names: list[str], width: int) -> str:
    for count in range(min(len(names), width), 0, -1):
        more = f" +{len(names) - count}" if count < len(names) else ""
        if len(shown := ", ".join(names[:count]) + more) <= width:
            return shown
    return one_line(names[0], width - len(more)) + more


def _need(need: standing.DeveloperNeed, console: Console, width: int) -> Entry:
    """Wrap a need over several lines. It is never cut short, as it may end in a command."""
    text, lead_in, long_command = printable(need.text), "", ""
    # Other texts may be an agent's words, which must not pass for a command of ours.
    if need.is_wait:
        text, lead_in, long_command = text.partition(" run: ")
    lines = list(Text(text + lead_in.rstrip()).wrap(console, width - 2))
    lines += [Text(line, "bold") for line in _continued(long_command, width - 2)]
    if need.command:
        lines += Text(printable(need.command), "bold").wrap(console, width - 2)
    return [Text.assemble("  ", line) for line in lines]


def _continued(command: str, width: int) -> list[str]:
    """Break a command into lines that a shell reads as one, so that it can be pasted."""
    lines: list[str] = []
    for word in _SHELL_WORD.findall(command):
        if cell_len(word) + 2 > width:
            return ["the command in `swarmlead status`"]
        if lines and cell_len(f"{lines[-1]} {word} \\") <= width:
            lines[-1] += f" {word}"
        else:
            lines.append(word)
    return [*(f"{line} \\" for line in lines[:-1]), *lines[-1:]]


def _table(rows: Sequence[Sequence[Cell]], width: int) -> list[Entry]:
    texts = [[Text.assemble(cell) for cell in row] for row in rows]
    for column in list(zip(*texts, strict=True))[:-1]:
        widest = min(max(cell_len(cell.plain) for cell in column), width // 4)
        for cell in column:
            cell.truncate(widest, overflow="ellipsis", pad=True)
    return [[Text("  ").join([Text(), *filter(None, row)])] for row in texts]


def _share(sections: dict[str, list[Entry]], room: int) -> dict[str, int]:
    """How many entries of each section fit. They take turns, but a long queue comes last."""
    counts = dict.fromkeys(sections, 0)
    turns = ((title, turn) for title, entries in sections.items() for turn in range(len(entries)))
    in_order = sorted(turns, key=lambda each: (each[0] == "Waiting" and each[1] > 1, each[1]))
    for title, turn in in_order:
        if counts[title] == turn and (height := len(sections[title][turn])) <= room:
            counts[title], room = turn + 1, room - height
    return counts


class _Terminal(Console):
    def on_broken_pipe(self) -> None:
        """Ignore it. Rich would end the process, which may be the lead."""


class LiveBoard(Display):
    patience, has_board = 1.0, True

    def __init__(self, records: PlanRecords) -> None:
        self._board, self._console = Board(records), _Terminal()
        self._live = Live(
            console=self._console, auto_refresh=False, redirect_stdout=False, redirect_stderr=False
        )

    def __enter__(self) -> Self:
        self._live.transient = self.has_summary
        self._live.start()
        # Rich hides the cursor, and a lead that is killed could not show it again.
        self._console.show_cursor(True)
        return self

    def __exit__(self, *_: object) -> None:
        self.show([])
        with suppress(OSError):
            self._live.stop()

    def tell(self, news: Sequence[facts.Fact]) -> None:
        try:
            lines = self._board.lines(self._console, max(self._console.height - _NEWS_LINES - 1, 2))
        except Exception as error:
            # This may be the lead's process. It deals with bad records itself, and needs no board.
            why = one_line(f"{type(error).__name__}: {error}")
            lines = [Text(f"The board cannot be drawn ({why}); see `swarmlead status`", "yellow")]
        # Printing alone would repeat the board as it was last refreshed.
        self._live.update(Group(Text(), *lines), refresh=True)
        if told := "\n".join(filter(None, map(narration.line, news))):
            self._console.print(Text(told))
