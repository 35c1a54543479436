"""Says why a program cannot be executed, before anything tries to."""

import os
import shutil
from pathlib import Path

_HEAD_BYTES = 256


def find_program(program: str, folder: Path, search_path: str | None) -> Path | None:
    """Return the file that `program` stands for, for a process that starts in `folder`."""
    if os.sep in program:
        return folder / program if (folder / program).exists() else None
    found = shutil.which(program, path=search_path)
    found = found or shutil.which(program, os.F_OK, search_path)
    return Path(found) if found else None


def why_not_executable(program: str, folder: Path, search_path: str | None) -> str | None:
    """Return the cause and the remedy, or None if the system would start the program."""
    file = find_program(program, folder, search_path)
    if file is None:
        where = "does not exist" if os.sep in program else "is not on PATH"
        return f"{program} {where}; install it, or correct its name"
    if not file.is_file():
        return f"{program} is not a file; name the program itself"
    if not os.access(file, os.X_OK):
        return f"{program} is not executable; run `chmod +x` on it"
    if not os.access(file, os.R_OK):
        return None
    with file.open("rb") as opened:
        head = opened.read(_HEAD_BYTES)
    if not head.startswith(b"#!"):
        # Every binary format has a NUL near its start, and no script has.
        problem = f"{program} does not start with `#!`; make its first line `#!/bin/sh` or the like"
        return None if b"\0" in head else problem
    line = head[2:].partition(b"\n")[0]
    if line.endswith(b"\r"):
        return f"the `#!` line of {program} ends in a carriage return; save it with LF line ends"
    interpreter, *arguments = os.fsdecode(line).split() or [""]
    if not os.path.isfile(folder / interpreter):
        return f"{program} needs the interpreter {interpreter!r}, which does not exist"
    is_plain_env = interpreter.endswith("/env") and len(arguments) == 1
    if is_plain_env and not shutil.which(arguments[0], path=search_path):
        return f"{program} needs the interpreter {arguments[0]!r}, which is not on PATH"
    return None
