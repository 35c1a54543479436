"""A scripted GitHub for the real `gh`, which reaches it through a socket file and nothing else."""

import json
import re
import shutil
import socketserver
import subprocess
import sys
import tempfile
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import pytest

from tests.support.forge import add_remote

GH = shutil.which("gh", path=Path(__file__).parents[2] / ".gh/bin") or shutil.which("gh")
HOST, REPO = "forge.invalid", "team/demo"
PULL_REQUEST = f"https://{HOST}/{REPO}/pull/7"
LOG = """\
2026-01-01T10:00:00.0000000Z ##[group]Run make lint
2026-01-01T10:00:01.0000000Z \x1b[31m{}\x1b[0m
2026-01-01T10:00:01.1000000Z ##[error]Process completed with exit code 1.
2026-01-01T10:00:02.0000000Z Cleaning up orphan processes
"""


class GitHub:
    """`ci` is given a commit and the attempt of its run. It returns a failure's text, or None."""

    def __init__(self, project, remote):
        self.project, self.remote = project, remote
        self.ci = lambda commit, attempt: None
        self.pulls, self.comments, self.line_comments, self.reviews = [], [], [], []
        self.permissions = {"maintainer": "write", "stranger": "read"}
        # Each run is a commit with its attempt. Its number is also that of its one job.
        self.runs, self.requests = [], []
        # These are listed for every commit, beside those of `ci`.
        self.other_workflows, self.other_checks = [], []
        # A status and a message, for each request whose path has `refused` in it.
        self.refusal, self.refused = None, ""
        self.hosts, self.repositories = set(), set()

    def git(self, *arguments):
        return self.project.git(*arguments, cwd=self.remote).strip()

    def has(self, commit, path):
        command = ["git", "cat-file", "-e", f"{commit}:{path}"]
        return not subprocess.run(command, cwd=self.remote, capture_output=True).returncode

    def say(self, login, body, among=None, **fields):
        among = self.comments if among is None else among
        user = {"login": login, "type": "Bot" if login.endswith("[bot]") else "User"}
        among.append({"id": len(among) + 1, "user": user, "body": body, **fields})

    def answer(self, method, path, body):
        self.requests.append(f"{method} {path}")
        if path.endswith("/graphql"):
            return {"data": self._graphql(body["query"], body.get("variables", {}))}
        match path.partition(f"/repos/{REPO}/")[2].partition("?")[0].split("/"):
            case ["pulls", "7"]:
                self.pulls[-1].update(body or {})
                is_open = self.pulls[-1]["state"] == "open"
                head = {"sha": self.git("rev-parse", "swarm/demo") if is_open else ""}
                return {"head": head, "base": {"ref": "main"}, **self.pulls[-1]}
            case ["pulls", "7", "reviews" | "comments" as kind]:
                return self.reviews if kind == "reviews" else self.line_comments
            case ["issues", "7", "comments"]:
                return self.comments
            case ["collaborators", login, "permission"] if login in self.permissions:
                return {"permission": self.permissions[login]}
            case ["commits", *revision, "check-runs"]:
                check = self._check(self.git("rev-parse", "/".join(revision)))
                return {"check_runs": [check, *self.other_checks]}
            case ["actions", "runs"]:
                return {"workflow_runs": self.other_workflows}
            case ["commits", *_, "status"]:
                return {"statuses": []}
            case ["actions", "jobs", job]:
                return {"run_id": int(job)}
            case ["actions", "jobs", job, "logs"]:
                return LOG.format(self.ci(*self.runs[int(job) - 1]))
            case ["actions", "runs", run]:
                return {"status": "completed", "run_attempt": self.runs[int(run) - 1][1]}
            case ["actions", "runs", run, "jobs"]:
                return {"jobs": [{"id": int(run)}]}
            case ["actions", "runs", run, "rerun-failed-jobs"]:
                self.runs[int(run) - 1][1] += 1
                return {}
        return None

    def _check(self, commit):
        is_new = commit not in dict(self.runs)
        self.runs += [[commit, 1]] * is_new
        number = list(dict(self.runs)).index(commit) + 1
        failure = self.ci(*self.runs[number - 1])
        # The first look at the plan's commit finds it running.
        is_running = is_new and commit != self.git("rev-parse", "main")
        conclusion = None if is_running else "failure" if failure else "success"
        made_by = {"app": {"slug": "github-actions"}, "check_suite": {"id": number}}
        return {"id": number, "name": "lint", "conclusion": conclusion, **made_by}

    def _graphql(self, query, variables):
        if "owner" in variables:
            name = variables.get("repo") or variables.get("name")
            self.repositories.add(f"{variables['owner']}/{name}")
        if "IssueByNumber" in query:
            issue = {"__typename": "Issue", "title": "A title", "body": "A body"}
            return {"repository": {"hasIssuesEnabled": True, "issue": issue}}
        if "createPullRequest" in query:
            given = variables["input"]
            self.pulls.append({**given, "state": "open", "merged": False, "mergeable": True})
            return {"createPullRequest": {"pullRequest": {"id": "P", "url": PULL_REQUEST}}}
        if "pullRequests(" in query:
            head = self.git("rev-parse", "swarm/demo")
            common = {"url": PULL_REQUEST, "isCrossRepository": False, "headRefName": "swarm/demo"}
            nodes = [
                {**common, "state": "OPEN", "headRefOid": head, "baseRefName": "main"}
                for each in self.pulls
                if each["state"] == "open"
            ]
            return {"repository": {"pullRequests": {"nodes": nodes, "totalCount": len(nodes)}}}
        if re.search(r"RepositoryInfo|RepositoryNetwork", query):
            repository = {"id": "R", "name": "demo", "owner": {"login": "team"}}
            repository |= {"defaultBranchRef": {"name": "main"}, "viewerPermission": "WRITE"}
            return {"repository": repository, "repo_000": repository}
        return {}


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        content = self.rfile.read(int(self.headers.get("Content-Length") or 0))
        while "Transfer-Encoding" in self.headers and (size := int(self.rfile.readline(), 16)):
            content += self.rfile.read(size + 2)[:-2]
        body = json.loads(content or "null")
        with self.server.lock:
            github = self.server.github
            github.hosts.add(self.headers["Host"])
            refusal = github.refused in self.path and github.refusal
            answer = None if refusal else github.answer(self.command, self.path, body)
        status, message = refusal or (404, "No")
        is_text, found = isinstance(answer, str), {"message": message} if answer is None else answer
        content = found if is_text else json.dumps(found)
        self.send_response(status if answer is None else 200)
        self.send_header("Content-Type", "text/plain" if is_text else "application/json")
        self.send_header("Content-Length", str(len(content.encode())))
        self.end_headers()
        self.wfile.write(content.encode())

    do_POST = do_PATCH = do_GET

    def log_message(self, *_):
        pass


class _Server(socketserver.ThreadingUnixStreamServer):
    daemon_threads = True

    def handle_error(self, *arguments):
        # A lead that is killed takes its `gh` with it.
        if not isinstance(sys.exception(), ConnectionError):
            super().handle_error(*arguments)


@contextmanager
def github_for(project):
    """Give the project a remote, whose pushes go to a bare repository beside it."""
    if GH is None:
        pytest.skip("`gh` is not installed")
    remote = add_remote(project)
    (project.root / "bin/gh").unlink()
    (project.root / "bin/gh").symlink_to(GH)
    project.git("remote", "set-url", "origin", f"https://{HOST}/{REPO}.git")
    project.git("remote", "set-url", "--push", "origin", remote)
    with tempfile.TemporaryDirectory(dir="/tmp") as folder:
        Path(folder, "config.yml").write_text(f'version: "1"\nhttp_unix_socket: {folder}/socket\n')
        project.env |= {"GH_CONFIG_DIR": folder, "GH_HOST": HOST, "GH_ENTERPRISE_TOKEN": "dummy"}
        project.env |= {"GH_TELEMETRY": "false", "DO_NOT_TRACK": "1"}
        with _Server(f"{folder}/socket", _Handler) as server:
            server.github, server.lock = GitHub(project, remote), threading.Lock()
            threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
            try:
                yield server.github
            finally:
                server.shutdown()
