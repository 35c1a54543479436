"""Confines this process with Landlock, for a Linux that allows no user namespaces."""

import os
import stat

from orchestrator.system.sandbox.syscalls import call, i32, u64

_CREATE_RULESET, _ADD_RULE, _RESTRICT_SELF = 444, 445, 446
_PATH_BENEATH, _ASK_VERSION = 1, 1
# This is the first version that restricts truncation. It came with Linux 6.2.
_OLDEST_VERSION = 3
_EXECUTE, _WRITE_FILE, _READ_FILE, _LIST, _TRUNCATE = 1, 2, 4, 8, 1 << 14
_RIGHTS = {"hide": _LIST, "read": _EXECUTE | _READ_FILE | _LIST, "write": (1 << 15) - 1}
_RIGHTS_OF_FILES = _EXECUTE | _WRITE_FILE | _READ_FILE | _TRUNCATE


def enter(rules: list[tuple[str, str, str]]) -> None:
    """Confine this process. Each rule is an access, a path and a source that is unused here."""
    if call("syscall", _CREATE_RULESET, None, 0, _ASK_VERSION, about="Landlock") < _OLDEST_VERSION:
        raise OSError("Landlock is older than that of Linux 6.2")
    ruleset = call("syscall", _CREATE_RULESET, u64(_RIGHTS["write"]), 8, 0, about="Landlock")
    rights = {path: _RIGHTS[access] for access, path, _ in rules}
    for path, given in rights.items():
        _grant(ruleset, path, given, rights)
    call("syscall", _RESTRICT_SELF, ruleset, 0, about="Landlock")
    os.close(ruleset)


def _grant(ruleset: int, path: str, given: int, rights: dict[str, int]) -> None:
    """Grant a path. Rules only add up, so a folder with an exception is granted entry by entry."""
    prefix, everywhere = os.path.join(path, ""), given
    for other, theirs in rights.items():
        if other.startswith(prefix):
            everywhere &= theirs
    try:
        descriptor = os.open(path, os.O_PATH | os.O_NOFOLLOW)
        names = [] if everywhere == given else os.listdir(path)
    except (FileNotFoundError, PermissionError):
        return
    mode = os.fstat(descriptor).st_mode
    allowed = everywhere if stat.S_ISDIR(mode) else everywhere & _RIGHTS_OF_FILES
    if allowed and not stat.S_ISLNK(mode):
        rule = u64(allowed) + i32(descriptor)
        call("syscall", _ADD_RULE, ruleset, _PATH_BENEATH, rule, 0, about=path)
    os.close(descriptor)
    for name in names:
        if prefix + name not in rights:
            _grant(ruleset, prefix + name, given, rights)
