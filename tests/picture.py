"""`python -m tests.picture` draws docs/board.svg from a real rehearsal, just after its takeover."""

import io
import shutil
import tempfile
from pathlib import Path

from rich.console import Console

from orchestrator.rehearsal import project
from orchestrator.rehearsal.director import Director
from orchestrator.views.watch import narration
from orchestrator.views.watch.board import Board

# Rich's own frame would load a font from the web.
FRAME = """<svg viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>.{unique_id}-matrix {{ font: {char_height}px Menlo, "DejaVu Sans Mono", monospace; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}</style>
<defs>{lines}</defs>{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}
<g class="{unique_id}-matrix">{matrix}</g></g></svg>
"""


def draw_at_the_last_stage(said):
    if "Let the lanes finish" in said:
        console = Console(file=io.StringIO(), width=100, record=True)
        news = list(filter(None, map(narration.line, director.records.history())))
        for line in [*news[-4:], "", *Board(director.records).lines(console, 30)]:
            console.print(line, markup=False, highlight=False, no_wrap=True, overflow="ellipsis")
        path = Path(__file__).parents[1] / "docs/board.svg"
        console.save_svg(path, title="swarmlead run", code_format=FRAME, unique_id="board")


with tempfile.TemporaryDirectory() as repo, tempfile.TemporaryDirectory() as cues:
    project.lay_out(Path(repo).resolve(), None, in_panes=False)
    director = Director(Path(repo).resolve(), Path(cues), draw_at_the_last_stage, patience=60)
    director.perform(None)
    shutil.rmtree(director.records.layout.home)
