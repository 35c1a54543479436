"""What a sandboxed command may reach."""

from collections.abc import Mapping
from pathlib import PurePath
from typing import Any, Literal, NamedTuple

Access = Literal["hide", "read", "write"]


class Policy(NamedTuple):
    # The keys are real paths. The longest one that contains a file decides its access.
    paths: Mapping[str, Access]
    # This is the command's own temporary folder. Without one it shares the machine's.
    tmp: str | None = None
    network: bool = True
    # These are the variables to set, and the names of those to remove.
    variables: Mapping[str, str] = {}
    withheld: tuple[str, ...] = ()
    # A sandbox with mounts shows these folders in another place, and adds these links there.
    mounts: Mapping[str, str] = {}
    links: Mapping[str, str] = {}

    @classmethod
    def from_json(cls, stored: Mapping[str, Any]) -> "Policy":
        return cls(**{**stored, "withheld": tuple(stored["withheld"])})

    def access(self, path: PurePath) -> Access:
        found = (self.paths.get(str(each)) for each in (path, *path.parents))
        return next(filter(None, found), "read")

    def having(self, access: Access) -> list[str]:
        return [path for path, given in self.paths.items() if given == access]

    def environment(self, env: Mapping[str, str]) -> dict[str, str]:
        kept = {name: value for name, value in env.items() if name not in self.withheld}
        return {**kept, **self.variables}
