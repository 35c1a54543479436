"""What the developer's settings say about preparing a workspace, and merging its work."""

from collections.abc import Sequence
from typing import NamedTuple


class Preparation(NamedTuple):
    install: str | None = None
    setup: str | None = None
    workdir: str = "."
    # These are copied from the developer's checkout, and these stay when the tree is switched.
    copied: Sequence[str] = ()
    keep: Sequence[str] = ()
    # With None, the usual changelogs and lock files are shared.
    shared: Sequence[str] | None = None
