"""Claude Code runs this file before each edit. It allows only what a command could write too."""

import json
import os
import sys
from pathlib import Path
from typing import Any


def may_edit(paths_file: Path, arguments: dict[str, Any]) -> bool:
    name = arguments.get("notebook_path") or arguments.get("file_path")
    # Claude Code has made the path absolute by now.
    if not isinstance(name, str) or not os.path.isabs(name) or "\0" in name:
        return False
    paths, file = json.loads(paths_file.read_bytes()), Path(os.path.realpath(name))
    access = (paths.get(str(each)) for each in (file, *file.parents))
    return bool(next(filter(None, access), None) == "write")


def main() -> None:
    decision = {"hookEventName": "PreToolUse", "permissionDecision": "allow"}
    if not may_edit(Path(sys.argv[1]), json.load(sys.stdin.buffer)["tool_input"]):
        decision["permissionDecision"] = "deny"
        decision["permissionDecisionReason"] = "Not granted: edit only your worktree and $TMPDIR."
    print(json.dumps({"hookSpecificOutput": decision}))


if __name__ == "__main__":
    main()
