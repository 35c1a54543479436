"""Writes the message of a task's commit, in the style of the repository's recent subjects."""

import re
import textwrap
from collections import Counter
from collections.abc import Collection, Iterable, Sequence

from orchestrator.text import one_line, printable

_WIDTH, _LONGEST_BODY = 72, 1000
_TYPES = "feat|fix|docs|style|refactor|perf|test|build|ci|chore|revert"
_CONVENTIONAL = re.compile(rf"({_TYPES})(\([^)]*\))?!?: ")
_PREFIX = re.compile(r"[\w./-]+(\([^)]*\))?!?: ")
_BY_VERB = {
    "fix": "fix|repair|correct|prevent|handle|avoid|stop",
    "docs": "document|describe|explain",
    "refactor": "refactor|rename|move|split|extract|simplify|remove|delete",
    "test": "test|cover",
    "perf": "speed|optimi[sz]e",
    "chore": "bump|upgrade|release",
}


def words(task: str, title: str, brief: str) -> tuple[str, str]:
    """Return a subject and a body in the developer's words, as nobody has checked an agent's."""
    blocks = re.split(r"\n\s*\n", printable(brief).strip())
    prose = (block for block in blocks if not re.match(r"#|Task id: |```|\||---", block))
    body = " ".join(next(prose, "").split())
    subject = one_line(title, 200)
    if body and title == task.removeprefix("T-"):
        # The id stood in for a title, and says less than the brief's first sentence.
        subject = one_line(re.split(r"(?<=[.!?]) ", body)[0].removesuffix("."), _WIDTH)
    return subject, "" if body.removesuffix(".") == subject else body


def inert(text: str) -> str:
    """Return an agent's words without what would skip CI, close an issue or mention someone."""
    return one_line(re.sub(r"[][#@*:]|(?<=GH)-", " ", text, flags=re.I)) or "Further work"


def message(subject: str, body: str, trailers: Iterable[str]) -> str:
    body = one_line(body, _LONGEST_BODY)
    wrapped = textwrap.fill(body, _WIDTH, break_long_words=False, break_on_hyphens=False)
    return "\n\n".join(filter(None, [one_line(subject), wrapped, "\n".join(trailers)])) + "\n"


def styled(subject: str, recent: Sequence[str], paths: Collection[str]) -> str:
    """Return the subject with the prefix, the case and the full stop that most recent ones have."""

    def is_usual(cases: Iterable[object]) -> bool:
        return len(recent) >= 3 and sum(map(bool, cases)) >= 0.6 * len(recent)

    if _PREFIX.match(subject):
        return subject
    texts, prefix = [_PREFIX.sub("", each, count=1) for each in recent], ""
    if is_usual(map(_CONVENTIONAL.match, recent)):
        prefix = f"{_type(subject, paths)}: "
    elif is_usual(map(_PREFIX.match, recent)):
        prefix = f"{_area(recent, paths)}: "
    # A first word such as "README" or "getUser" is a name.
    if re.match(r"[A-Za-z][a-z]*( |$)", subject):
        if is_usual(text[:1].islower() for text in texts):
            subject = subject[0].lower() + subject[1:]
        elif is_usual(text[:1].isupper() for text in texts):
            subject = subject[0].upper() + subject[1:]
    if is_usual(text.endswith(".") for text in texts):
        return f"{prefix}{subject.removesuffix('.')}."
    has_no_stop = is_usual(not text.endswith(".") for text in texts)
    return prefix + (subject.removesuffix(".") if has_no_stop else subject)


def is_prose(path: str) -> bool:
    return path.lower().endswith((".md", ".rst", ".adoc")) or path.startswith(("docs/", "doc/"))


def _type(subject: str, paths: Collection[str]) -> str:
    if all(map(is_prose, paths)):
        return "docs"
    fitting = (kind for kind, verbs in _BY_VERB.items() if re.match(rf"(?i)({verbs})\b", subject))
    return next(fitting, "feat")


def _area(recent: Sequence[str], paths: Collection[str]) -> str:
    """Return a prefix in use that names a changed path, or else the name of the first such file."""
    parts = {part.partition(".")[0] for path in paths for part in path.split("/")}
    used = Counter(each.partition(": ")[0] for each in recent if _PREFIX.match(each))
    known = (area for area, _ in used.most_common() if parts.issuperset(area.split("/")))
    first = min(paths, key=lambda path: "test" in path).rpartition("/")[2]
    return next(known, one_line(first.lstrip(".").partition(".")[0], 30))
