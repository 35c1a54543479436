"""Pushes exactly the refs that are named, and tells a refusal from an outage."""

from dataclasses import replace

from orchestrator.system.git import Git, GitError

_FLAGS = ("--porcelain", "--no-follow-tags", "--recurse-submodules=no")


class PushRefused(GitError):
    """The remote, a hook or the signing key has said no, and would again."""


class NotAtomic(PushRefused):
    """The remote cannot change several refs as one. Nothing was pushed."""


class NotSigned(PushRefused):
    """The developer's key has not signed the push."""


_REFUSALS = {
    "does not support --atomic": NotAtomic,
    "failed to sign the push certificate": NotSigned,
    "failed to get the ssh fingerprint": NotSigned,
    "the receiving end does not support": PushRefused,
    "failed to push some refs": PushRefused,
}


def push(git: Git, remote: str, *refspecs: str, options: tuple[str, ...] = ()) -> None:
    """Push all of these refs or none."""
    # A server without atomic pushes refuses the flag even for one ref.
    flags = (*_FLAGS, "--atomic" if len(refspecs) > 1 else "--no-atomic", *options)
    # To a mirror git pushes every ref by force, and takes no refspec.
    git = replace(git, settings=(*git.settings, f"remote.{remote}.mirror=false"))
    try:
        git("push", *flags, "--", remote, *refspecs)
    except GitError as error:
        said = str(error).removeprefix("git push failed: ")
        for words, kind in _REFUSALS.items():
            if words in said:
                raise kind(("push",), said, error.status, error.output) from None
        raise
