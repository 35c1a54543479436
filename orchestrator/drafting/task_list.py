"""The tasks that a first `swarm.toml` is drafted from."""

import re
import unicodedata
from dataclasses import dataclass, field


@dataclass
class DraftTask:
    id: str
    brief: str
    title: str | None = None
    needs: list[str] = field(default_factory=list)
    touches: list[str] = field(default_factory=list)
    gates: list[str] = field(default_factory=list)
    may_change_nothing: bool = False


@dataclass
class TaskList:
    tasks: list[DraftTask]
    # All that the file says beside its tasks.
    goal: str = ""
    done: int = 0
    # The lines, from 1, of list items that were taken for notes.
    notes: list[int] = field(default_factory=list)
    # What else the developer should know of how the file was read.
    remarks: list[str] = field(default_factory=list)


def words_of(text: str) -> list[str]:
    """Return the text's words in ASCII, for a name. Words in other scripts are dropped."""
    letters = unicodedata.normalize("NFKD", text.casefold())
    plain = "".join(each for each in letters if not unicodedata.combining(each))
    return [word[:20] for word in re.findall(r"[^\W_]+", plain) if word.isascii()]
