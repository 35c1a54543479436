from orchestrator.system.git import Git


def in_use_at(git: Git, branch: str) -> str | None:
    return git("for-each-ref", "--format=%(worktreepath)", f"refs/heads/{branch}") or None
