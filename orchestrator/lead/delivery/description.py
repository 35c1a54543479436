"""Writes the body of a pull request: the repository's template, with our parts marked in it."""

import re
from collections.abc import Mapping

from orchestrator.system.git import Git

# GitHub takes 65,536 characters.
_LONGEST_PART, _LONGEST_TEMPLATE = 45_000, 10_000
_TEMPLATE = re.compile(r"(\.github/|docs/)?pull_request_template(\.md|\.txt)?", re.I)
_HEADING = re.compile(r"#{1,6} +(.*)|\*\*(.+)\*\*:?")
# Each part goes at the end of the first section with such a heading.
_PLACES = {
    "summary": re.compile(r"summary|descri|what|change|overview|purpose|solution", re.I),
    "testing": re.compile(r"test|verif|validat", re.I),
}
_NO_PLACE = re.compile(r"checklist|type|kind|breaking|changelog", re.I)


def template_in(git: Git, commit: str) -> str:
    names = git.names("ls-tree", "-z", "--name-only", commit, "--", ".", ".github/", "docs/")
    found = sorted(filter(_TEMPLATE.fullmatch, names), key=lambda n: (n[0] != ".", "/" in n))
    text = git.ask("cat-file", "blob", f"{commit}:{found[0]}") if found else None
    return (text or "").removeprefix("\ufeff").replace("\r\n", "\n")[:_LONGEST_TEMPLATE]


def first_body(template: str, parts: Mapping[str, str]) -> str:
    """Return the template, in which no box is ticked, with the parts that fit and the report."""
    lines, places = template.rstrip().split("\n") if template.strip() else [], dict(_PLACES)
    body, due, is_hidden = list[str](), list[str](), False
    for line in lines:
        if not is_hidden and (heading := _HEADING.fullmatch(line.strip())):
            body += due
            title = "" if _NO_PLACE.search(heading[0]) else heading[0]
            name = next((n for n in reversed(places) if places[n].search(title)), None)
            due = ["", _marked(name, parts[name]), ""] if name and places.pop(name) else []
        is_hidden = _is_hidden_after(line, is_hidden)
        body.append(line)
    return "\n".join([*body, *due, "", _marked("report", parts["report"]), ""]).lstrip("\n")


def updated_body(body: str, parts: Mapping[str, str]) -> str:
    """Return the body with our parts written anew. What people have written there stays."""
    pattern = r"<!-- swarmlead (\w+) -->.*?<!-- /swarmlead -->"
    return re.sub(
        pattern, lambda m: _marked(m[1], parts[m[1]]) if m[1] in parts else m[0], body, flags=re.S
    )


def _marked(name: str, text: str) -> str:
    if len(text) > _LONGEST_PART:
        start = text[:_LONGEST_PART].rpartition("\n")[0]
        text = f"{start}\n\n`swarmlead report` has the rest."
    text = re.sub(r"<!--(?= /?swarmlead)", "<!-", text)
    return f"<!-- swarmlead {name} -->\n{text.strip()}\n<!-- /swarmlead -->"


def _is_hidden_after(line: str, is_hidden: bool) -> bool:
    """Return whether a comment or a block of code is open at the end of this line."""
    if line.lstrip().startswith("```"):
        return not is_hidden
    opened, closed = line.rfind("<!--"), line.rfind("-->")
    return is_hidden if opened == closed else opened > closed
