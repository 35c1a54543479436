"""The real `gh`, in the surroundings that developers give it, with a scripted GitHub."""

import os
from pathlib import Path

import pytest

from orchestrator.core import commands
from orchestrator.drafting.planner.request import read_request
from orchestrator.errors import Unavailable
from orchestrator.lead.delivery.forge import Forge, look
from orchestrator.lead.delivery.repository import repository_of
from orchestrator.system.gh import Gh, GhLoggedOut
from orchestrator.system.git import Git
from tests.support.forge import executable
from tests.support.github import HOST, PULL_REQUEST, REPO, github_for
from tests.support.swarm import task

# It asks the real ssh about names, and runs git's commands here.
SSH = """\
#!/bin/sh
[ "$1" = -G ] && exec ssh -F {root}/ssh_config "$@"
for last; do :; done
cd {root} && exec sh -c "$last"
"""
SSH_CONFIG = f"""\
Host work
    HostName {HOST}
Host github.com personal
    HostName ssh.github.com
Host ghe.invalid
    HostName gateway.invalid
Match originalhost shared user second
    HostName ghe.invalid
"""


@pytest.fixture
def github(project):
    with github_for(project) as found:
        os.environ.update(project.env)
        (project.root / "ssh_config").write_text(SSH_CONFIG)
        executable(project.root / "bin/own-ssh", SSH.format(root=project.root))
        project.git("config", "core.sshCommand", "own-ssh")
        (project.root / "team").mkdir()
        (project.root / f"{REPO}.git").symlink_to(found.remote)
        yield found


def publishing(project):
    project.write([task("a")], finish={"pull_request": True})
    parts = project.parts()
    return parts, commands.Publish(parts.local.workspaces.head())


def test_the_repository_is_named_by_the_host_that_gh_knows(project, github):
    login = "ghe.invalid:\n  user: me\n  oauth_token: dummy\n"
    Path(os.environ["GH_CONFIG_DIR"], "hosts.yml").write_text(login)
    project.git("config", "--unset", "remote.origin.pushurl")

    def named(url):
        project.git("remote", "set-url", "origin", url)
        return repository_of("origin", Git(project.repo), Gh(project.repo))

    expected = {
        "work:o/r": f"{HOST}/o/r",
        "ssh://git@work:2222/o/r.git/": f"{HOST}/o/r",
        "git@personal:o/r.js.git": "github.com/o/r.js",
        "git@github.com:o/r.git": "github.com/o/r",
        "git@ghe.invalid:o/r.git": "ghe.invalid/o/r",
        "second@shared:o/r.git": "ghe.invalid/o/r",
        "firm@firm.ghe.com:o/r.git": "firm.ghe.com/o/r",
        "https://me:secret@GHE.invalid:8443/o/r": "ghe.invalid/o/r",
        # With a token in a variable, `gh` would send that to any host that it is given.
        "https://work/o/r": None,
        "/srv/r.git": None,
    }
    assert {url: named(url) for url in expected} == expected


@pytest.mark.parametrize("has_upstream", [False, True])
def test_a_pull_request_through_an_ssh_alias_in_a_shell_made_for_people(
    project, github, has_upstream
):
    project.git("remote", "set-url", "origin", f"git@work:{REPO}.git")
    project.git("config", "--unset", "remote.origin.pushurl")
    if has_upstream:
        project.git("remote", "add", "upstream", f"https://{HOST}/theirs/demo.git")
    os.environ.update(CLICOLOR_FORCE="1", GH_FORCE_TTY="80", GH_DEBUG="api", GH_PAGER="rev")
    os.environ["GH_REPO"] = "ghe.invalid/another/one"
    parts, asked = publishing(project)
    os.utime(project.repo / "README.md", (1, 1))
    index = (project.repo / ".git/index").read_bytes()

    assert parts.publish(asked).pull_request == PULL_REQUEST
    seen = look(parts.local, commands.LookAtPullRequest(PULL_REQUEST, asked.commit, frozenset()))
    assert seen.found.state == "open"
    assert github.hosts == {HOST} and github.repositories == {REPO}
    assert (project.repo / ".git/index").read_bytes() == index
    del os.environ["GH_REPO"]
    project.git("remote", "set-url", "origin", f"https://{HOST}/{REPO}.git")
    assert read_request(project.repo, None, None, 3).issue == "Issue 3: A title\n\nA body"


@pytest.mark.parametrize(
    ("refusal", "words"),
    [
        ((401, "Bad credentials"), "renew GH_ENTERPRISE_TOKEN, or unset it and run: gh auth login"),
        ((403, "Resource protected by organization SAML enforcement."), "SAML"),
    ],
)
def test_a_token_that_is_refused_needs_a_person_at_once(project, github, refusal, words):
    os.environ["GH_DEBUG"], github.refusal = "api", refusal
    parts, asked = publishing(project)
    outcome = parts.publish(asked)
    assert outcome.escalation == "C2" and words in outcome.reason and len(outcome.reason) < 300
    seen = look(parts.local, commands.LookAtPullRequest(PULL_REQUEST, asked.commit, frozenset()))
    assert seen.needs_login and words in seen.problem
    with pytest.raises(GhLoggedOut, match=words):
        read_request(project.repo, None, None, 3)


def test_an_outage_is_worth_another_try_and_no_token_is_not(project, github):
    parts, asked = publishing(project)
    github.refusal = 502, "Bad gateway"
    assert parts.publish(asked).escalation is None
    del os.environ["GH_ENTERPRISE_TOKEN"], os.environ["GH_HOST"]
    assert parts.publish(asked).escalation == "C2"


def test_a_rate_limit_is_not_taken_for_actions_that_are_turned_off(project, github):
    project.git("push", "-q", "origin", "main:swarm/demo")
    github.pulls.append({"state": "open", "mergeable": True})
    forge = Forge(Gh(project.repo), PULL_REQUEST.replace(HOST, f"{HOST}:8443"))
    github.refused, github.refusal = "actions/runs", (403, "Actions are turned off")
    assert forge.read(github.git("rev-parse", "main"), ()).checks
    github.refusal = 403, "You have exceeded a secondary rate limit"
    with pytest.raises(Unavailable, match="rate limit"):
        forge.read(github.git("rev-parse", "main"), ())
