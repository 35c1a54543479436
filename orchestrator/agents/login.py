"""The types that say where an agent keeps its login, and what a check of that login found."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal, NamedTuple

Payment = Literal["subscription", "key"]


class Credentials(NamedTuple):
    # The variable that moves the login to another folder, and its places below HOME otherwise.
    folder_variable: str = ""
    default_places: tuple[str, ...] = ()
    # Variables that start with one of these could choose who pays, so no lane inherits them.
    prefixes: tuple[str, ...] = ()
    # The variables that hold a key or token, each with the profile name that `init` offers for it.
    keys: Mapping[str, str] = {}
    # Regular expressions for any other variables that select a login.
    selectors: tuple[str, ...] = ()
    # `init` offers a folder as an account if it holds one of these files.
    login_files: tuple[str, ...] = ()

    def places(self, env: Mapping[str, str]) -> list[Path]:
        """Return where the login is in this environment, with its main folder first."""
        if moved := env.get(self.folder_variable):
            return [Path(moved)]
        return [Path(env.get("HOME") or Path.home(), name) for name in self.default_places]


class Login(NamedTuple):
    """What a login check found, with None for unknown. A revoked login still reads as valid."""

    installed: bool = True
    version: str | None = None
    logged_in: bool | None = None
    pays: Payment | None = None
    problem: str | None = None
    fix: str | None = None


def logged_out(fix: str) -> Login:
    return Login(logged_in=False, problem="not logged in", fix=fix)


def login_unknown(status_command: str) -> Login:
    problem = "could not tell whether it is logged in"
    return Login(problem=problem, fix=f"see what this says: {status_command}")
