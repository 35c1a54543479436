"""The copy of a plan's folder that its lanes and checks find at the folder's usual path.

What an agent writes there is part of its work, and so of its checkpoints. It never lands on the
branch: the lead puts it into the real folder when the task is done.
"""

import tempfile
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from orchestrator.plan import task_files
from orchestrator.plan.layout import Layout
from orchestrator.system import trees
from orchestrator.system.git import Git
from orchestrator.workspace import objects
from orchestrator.workspace.objects import TreeChange, TreeEntry
from orchestrator.workspace.source import copy_into

# Each file of the plan's folder has its mode and its blob here.
Entries = Mapping[str, tuple[str, str]]


class PlanCopy:
    def __init__(self, layout: Layout, git: Git) -> None:
        self._layout, self._git, self._scratch = layout, git, layout.home / "scratch"
        self.folder = f".dwp/plans/{layout.folder.name}"

    def name_in(self, path: str) -> str | None:
        """Return the name in the plan's folder of this path of the repository, if it has one."""
        return path.removeprefix(f"{self.folder}/") if path.startswith(f"{self.folder}/") else None

    def new_among(self, task: str, changes: Iterable[TreeChange]) -> dict[str, TreeEntry]:
        """Return the files that the task has written in the copy, and the lead has not taken."""
        named = ((self.name_in(each.path), each.new) for each in changes)
        written = {name: new for name, new in named if name and new.mode != objects.ABSENT}
        taken = task_files.Results(self._layout, task).taken() if written else {}
        return {name: new for name, new in written.items() if taken.get(name) != new.name}

    def show(self, workspace: Path, *, but: Collection[str] = ()) -> None:
        """Copy the real folder's files, except for those named in `but`."""
        names = (name for name in task_files.readable(self._layout.folder) if name not in but)
        results = f"{self.folder}/analysis_results"
        # A task that has put a file in the folder's way finds no copy.
        with suppress(FileExistsError, NotADirectoryError):
            if not trees.behind_link(workspace, f"{results}/any"):
                (workspace / results).mkdir(parents=True, exist_ok=True)
                trees.write_file(workspace / self.folder / ".gitignore", b"*\n")
                copy_into(self._layout.repo, (f"{self.folder}/{n}" for n in names), workspace)

    def lay_over(self, workspace: Path, results: Entries) -> None:
        entries = [(f"{self.folder}/{name}", TreeEntry(*each)) for name, each in results.items()]
        if entries:
            objects.check_out(self._git, entries, workspace, self._scratch)

    def read(self, results: Entries) -> Iterator[tuple[str, str, bytes, int]]:
        """Yield each file's name, blob, content and permissions."""
        self._scratch.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self._scratch) as scratch:
            self.lay_over(Path(scratch), results)
            for name, (mode, blob) in results.items():
                content = Path(scratch, self.folder, name).read_bytes()
                yield name, blob, content, int(mode, 8) & 0o777
