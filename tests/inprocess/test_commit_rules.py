"""A landing follows the repository's rules for commits, and nothing stray lands."""

import subprocess

import pytest

from orchestrator.lead.checks.task_commands import Undecidable
from tests.inprocess.calculator import refusal
from tests.support.forge import executable
from tests.support.swarm import task

KEY = "ghp_" + "a1B2" * 9
FINISH = "echo a > a.txt"
NO_DRAFTS = "#!/bin/sh\n! git diff --cached | grep '^+draft'\n"


def begin(project, gates="test -f a.txt", **settings):
    project.write([task("a", touches=".", gates=gates, title="Add a file")], **settings)
    return project.parts()


def test_a_hooks_refusal_goes_back_to_the_agent_and_it_runs_in_the_sandbox(project):
    decoy = project.repo / "by-the-hook"
    executable(
        project.repo / ".git/hooks/pre-commit", NO_DRAFTS.replace("! ", f"touch {decoy} 2>&-\n! ")
    )
    sandbox = {"allow": f"{project.shared}/"}
    project.write([task("a")], "[ $A = 1 ] && echo draft > a.txt || finish", sandbox=sandbox)
    project.land()
    assert "`pre-commit` hook exited with 1" in project.brief("a", 2)
    assert "+draft" in project.brief("a", 2) and not decoy.exists()


@pytest.mark.parametrize("place", ["tracked", "linked", "called"])
def test_a_change_cannot_turn_its_hook_off(project, place):
    executable(project.repo / "rules/pre-commit", NO_DRAFTS)
    project.commit({"rules/pre-commit": NO_DRAFTS})
    hook = project.repo / ".git/hooks/pre-commit"
    if place == "tracked":
        project.git("config", "core.hooksPath", "rules")
    elif place == "linked":
        hook.symlink_to("../../rules/pre-commit")
    else:
        executable(hook, "#!/bin/sh\nexec sh rules/pre-commit\n")
    parts = begin(project)
    assert "hook" in refusal(project, parts, "echo draft > a.txt; echo > rules/pre-commit").reason
    assert project.landed("rules/pre-commit", project.check(parts, script=FINISH).commit) == "\n"


def test_a_hook_sees_a_file_that_is_only_named_like_its_script(project):
    executable(project.repo / ".git/hooks/pre-commit", NO_DRAFTS.replace("! ", "sh ci/run\n! "))
    project.commit({"ci/run": "", "lib/run": ""})
    assert "hook" in refusal(project, begin(project), f"{FINISH}; echo draft > lib/run").reason


def test_what_a_hook_stages_is_what_is_checked_and_lands(project):
    executable(project.repo / ".git/hooks/pre-commit", "#!/bin/sh\necho A > a.txt; git add a.txt\n")
    intent = project.check(begin(project, "grep A a.txt"), script=FINISH)
    assert project.landed("a.txt", intent.commit) == "A\n"


@pytest.mark.parametrize(
    ("hook", "script", "cause"),
    [
        ("pre-commit", "echo The licence server is down; false", "as it does with no change"),
        ("pre-commit", "git diff --cached --quiet || no-such-linter", "cannot run"),
        ("commit-msg", "no-such-linter", "cannot run"),
    ],
)
def test_a_hook_that_no_change_could_pass_goes_to_the_developer(project, hook, script, cause):
    executable(project.repo / ".git/hooks" / hook, f"#!/bin/sh\n{script}\n")
    with pytest.raises(Undecidable, match=cause):
        project.check(begin(project), script=FINISH)


def test_an_agent_may_word_the_message_that_a_hook_refuses(project):
    hook = '#!/bin/sh\ngrep -q "^ABC-1 " "$1" && echo "Change-Id: I1" >> "$1"\n'
    executable(project.repo / ".git/hooks/commit-msg", hook)
    offer = 'swarmlead notify lead "commit message: ABC-1 Add a file"'
    project.write([task("a")], f"finish; [ $A = 1 ] || {offer}")
    project.land()
    assert "`commit-msg` hook refuses the message 'a'" in project.brief("a", 2)
    message = project.git("log", "-1", "--format=%B", "swarm/demo").strip()
    assert message == "ABC-1 Add a file\n\nTask: T-a\nAgent: local\nChange-Id: I1"


def sign_with_ssh(project, passphrase):
    key = project.root / "key"
    subprocess.run(["ssh-keygen", "-qt", "ed25519", "-N", passphrase, "-f", key], check=True)
    (signers := project.root / "signers").write_text(f"* {key.with_suffix('.pub').read_text()}")
    settings = {"gpg.format": "ssh", "user.signingKey": key, "gpg.ssh.allowedSignersFile": signers}
    settings |= {"user.name": "Developer", "user.email": "developer@localhost"}
    for name, value in {**settings, "commit.gpgSign": "true", "format.signOff": "true"}.items():
        project.git("config", name, value)


def test_the_commit_is_signed_signed_off_and_worded_like_the_recent_ones(project):
    for subject in ("fix: one", "feat(x): two", "docs: three"):
        project.git("commit", "-q", "--allow-empty", "-m", subject)
    sign_with_ssh(project, "")
    commit = project.check(begin(project), script=FINISH).commit
    shown = project.git("log", "-1", "--format=%G? %B", commit).strip()
    assert shown.startswith("G feat: add a file\n")
    assert shown.endswith("\nSigned-off-by: Developer <developer@localhost>")


def test_a_key_that_needs_a_passphrase_is_found_before_the_run(project):
    sign_with_ssh(project, "a passphrase")
    project.write([task("a")])
    assert "cannot sign unattended" in project.cli("run", code=2).stderr and not project.folder


STRAYS = {
    r"printf '<<<<<<< HEAD\na\n=======\nb\n>>>>>>> main\n' > x": "conflict markers are left in x",
    f"echo GITHUB_TOKEN={KEY} > x": "x holds a GitHub token",
    "head -c 6000000 /dev/zero > x": "x is a very large file, of 5.7 MiB",
    "ln -s ../elsewhere x": "x is a link that leaves the repository",
}


def test_nothing_stray_lands(project):
    parts = begin(project)
    for script, reason in STRAYS.items():
        rejection = refusal(project, parts, f"{FINISH}; rm -f x; {script}")
        assert reason in rejection.reason and KEY not in rejection.reason
        assert rejection.waivable == "strays"


def test_exempt_says_that_it_is_meant(project):
    parts = begin(project, exempt="x")
    for script in STRAYS:
        assert project.check(parts, script=f"{FINISH}; rm -f x; {script}").gates


def test_a_file_that_a_gate_regenerates_must_be_up_to_date(project):
    project.commit({"a.txt": "old\n", "copy.txt": "old\n", "stamp.txt": "never\n"})
    parts = begin(project, "cp a.txt copy.txt; date > stamp.txt")
    reason = refusal(project, parts, FINISH).reason
    assert "its checks rewrite copy.txt, so" in reason and "-old\n+a\n" in reason
    assert project.check(parts, script="cp a.txt copy.txt").gates
