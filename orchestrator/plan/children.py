"""Finds a plan's children, and writes the manifest in which DWP lists them."""

import os
from collections.abc import Mapping
from pathlib import Path

from orchestrator.core.facts import Pin
from orchestrator.core.state import State
from orchestrator.errors import BadInput
from orchestrator.plan.layout import Layout
from orchestrator.settings.file import SETTINGS_NAME
from orchestrator.settings.model import Settings
from orchestrator.settings.validation import read_settings
from orchestrator.system.git import Git
from orchestrator.text import one_line

# The milestone that lists a finished child's skipped tasks starts with this.
DONE_WITHOUT = "its child is done without "


def child_repository(repo: Path, settings: Settings, task: str) -> Path:
    named = next(child.repo for child in settings.children if child.task == task)
    path = (repo / os.path.expanduser(named)).resolve()
    if not path.is_dir() or Git(path).ask("rev-parse", "--show-toplevel") != str(path):
        raise BadInput(f"{path} is not the root of a git repository; clone it there")
    if path == repo.resolve():
        raise BadInput(f"{named!r} is this repository; a child plan lives in another")
    return path


def child_settings(repo: Path) -> Settings:
    settings = read_settings(repo / SETTINGS_NAME)
    if settings.children:
        raise BadInput(f"{repo} has [[children]] of its own; list them in the parent instead")
    return settings


def manifest(layout: Layout, settings: Settings, state: State, new_pins: Mapping[str, Pin]) -> str:
    registry, progress = [], []
    for number, child in enumerate(settings.children, 1):
        task = state.tasks[child.task]
        pin = new_pins.get(task.id) or task.child.pin
        started = task.child.started
        folder = os.path.relpath(started.folder, layout.repo) if started else ""
        plan, status = Path(folder).name, "done" if pin else "running" if folder else "pending"
        registry.append(_row(number, child.repo, plan, folder and f"`{folder}`", task.id, status))
        outputs = ("Available", pin.version) if pin else ("", "")
        progress.append(_row(number, plan, _tick(folder), _tick(pin), *outputs))
    lines = [
        f"# The children of {layout.folder.name}\n",
        "swarmlead rewrites this file as they start and finish.\n",
        "## Child DWP Registry\n",
        _row("#", "Repository", "Child Plan", "Plan Directory", "Role", "Status"),
        _row(*["---"] * 6),
        *registry,
        "\n## Execution State\n",
        _row("#", "Child Plan", "Created", "Executed", "Declared Outputs Present", "Key Outputs"),
        _row(*["---"] * 6),
        *progress,
    ]
    return "\n".join(lines) + "\n"


def _tick(value: object) -> str:
    return "[x]" if value else "[ ]"


def _row(*cells: object) -> str:
    texts = (one_line(str(cell), 1000).replace("|", "\\|") for cell in cells)
    return f"| {' | '.join(texts)} |"
