"""Reads the manual's pages, and runs their blocks."""

import re
import subprocess
from collections import Counter
from functools import cache
from itertools import pairwise
from pathlib import Path

from markdown_it import MarkdownIt

from tests.support.swarm import PATIENCE

ROOT = Path(__file__).resolve().parents[2]
MANUAL = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
_MARKDOWN = MarkdownIt("commonmark").enable("table")


def name_of(page):
    return str(page.relative_to(ROOT))


def blocks(page):
    """The language and the text of each fenced block."""
    return [(each.info.strip(), each.content) for each in _tokens(page) if each.type == "fence"]


def code_spans(page):
    return [each.content for each in _inline(page) if each.type == "code_inline"]


def links(page):
    """Where its links and images lead."""
    targets = (each.attrs.get("href") or each.attrs.get("src") for each in _inline(page))
    return list(filter(None, targets))


def anchors(page):
    """As GitHub makes them from the headings."""
    counts = Counter()
    for opening, heading in pairwise(_tokens(page)):
        if opening.type == "heading_open":
            text = "".join(each.content for each in heading.children)
            counts[re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-")] += 1
    return {*counts, *(f"{name}-{n}" for name, count in counts.items() for n in range(1, count))}


def shell(project, script, folder):
    """Its output, and the folder in which it ends."""
    done = subprocess.run(
        ["sh", "-ec", f"{script}\npwd"],
        cwd=folder,
        env=project.env,
        capture_output=True,
        text=True,
        timeout=2 * PATIENCE,
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout, Path(done.stdout.splitlines()[-1])


@cache
def _tokens(page):
    return _MARKDOWN.parse(page.read_text())


def _inline(page):
    return [child for each in _tokens(page) for child in each.children or ()]
