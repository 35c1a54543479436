"""What the reader of any format hands back: the open tasks, as their author wrote them."""

from dataclasses import dataclass, field

from orchestrator.drafting.task_lists.mentions import Mention


@dataclass(eq=False)
class Entry:
    # The author's own id, such as `T001` or `2.1`, if there is one.
    label: str
    title: str
    text: str
    # The text of the sections that it stands in, innermost first.
    context: tuple[str, ...] = ()
    # What its place in the list puts before it. This must hold no cycle.
    after: tuple["Entry", ...] = ()
    # The labels that it says it depends on. They outweigh `after`.
    depends_on: list[str] = field(default_factory=list)
    gates: list[str] = field(default_factory=list)
    # These are exact, and `mentions` count only without them.
    touches: list[str] = field(default_factory=list)
    mentions: list[Mention] = field(default_factory=list)
    only_checks: bool = False
    # The tasks whose tests are written before the code, and should pass once this one is done.
    completes: list["Entry"] = field(default_factory=list)


@dataclass
class Listing:
    entries: list[Entry] = field(default_factory=list)
    tool: str = ""
    goal: str = ""
    done: int = 0
    # Every label of the file, with the open tasks that it stands for. A finished one has none.
    labels: dict[str, list[Entry]] = field(default_factory=dict)
    # The lines, from 1, of list items that were taken for notes.
    notes: list[int] = field(default_factory=list)
    # Each says which open items are no tasks, and why.
    left_out: list[str] = field(default_factory=list)
    remarks: list[str] = field(default_factory=list)

    def add(self, entry: Entry) -> Entry:
        self.entries.append(entry)
        self.labels.setdefault(entry.label, []).append(entry)
        return entry

    def add_done(self, label: str) -> None:
        self.done += 1
        self.labels.setdefault(label, [])


class Sequence:
    """Puts each task after those before it. Tasks that are marked as parallel start together."""

    def __init__(self) -> None:
        self._before: tuple[Entry, ...] = ()
        self._together: list[Entry] = []
        self._are_parallel = True

    def add(self, entry: Entry, *, parallel: bool = False) -> None:
        # One that names its dependencies has said which of its neighbours it needs.
        if not (entry.depends_on or (parallel and self._are_parallel)):
            self.wait()
        entry.after = self._before
        self._together.append(entry)
        self._are_parallel &= parallel
        if not (parallel or entry.depends_on):
            self.wait()

    def wait(self) -> None:
        """Have all later tasks wait for all that were added."""
        if self._together:
            self._before, self._together = tuple(self._together), []
        self._are_parallel = True
