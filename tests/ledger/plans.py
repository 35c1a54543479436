"""Contracts and real repositories for the ledger's tests."""

import io
import json
import shlex
import subprocess
import sys
import time
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass

import psutil

from ledger import Ledger, allocate_plan, cli, materialize

DIGEST = "sha256:" + "ab" * 32
OWN_TRANSPORTS = {"builtin": "headless"}
GRANTS = ["gate_command_exec", "fs_write_repo_scope", "git_operations", "agent_delegation"]
SPEND = {
    "id": "spend",
    "limit": 10,
    "unit": "USD",
    "enforcement": "enforced",
    "metering_source": "the agent's own total",
}
REGRESSION = {"kind": "regression", "rationale": "The bug must be shown first."}
INVARIANT = {"id": "INV-api", "statement": "The public API does not change."}
AUTONOMY = {
    "stall_budget": 5,
    "promptable": ["local:w1:p2", "build-1.lan:w3:p1"],
    "notify": ["dailybot"],
    "brain": True,
    "queue": "prompt-lead",
}


def task(name, check=None, *, needs=(), **fields):
    """`T-<name>`, which by default passes `AC-<name>` once the file `<name>.txt` exists."""
    return {
        "id": f"T-{name}",
        "title": f"Make {name}",
        "prerequisites": [f"T-{other}" for other in needs],
        "touched_surface": [f"{name}.txt"],
        "gate_intent": [{"criterion": f"AC-{name}", "check": check or f"test -f {name}.txt"}],
        "parallel_safe": True,
        **fields,
    }


def contract(
    plan,
    tasks=None,
    *,
    criteria=None,
    grants=GRANTS,
    limits=(SPEND,),
    checkpoints=(),
    generation=7,
    **fields,
):
    """`criteria` maps a criterion's id to the fields that differ from the default."""
    tasks = tasks or [task("a"), task("b", needs=["a"])]
    if generation == 6:
        tasks = [{key: item[key] for key in item if key != "parallel_safe"} for item in tasks]
    names = dict.fromkeys(gate["criterion"] for item in tasks for gate in item["gate_intent"])
    usual = {"statement": "It works.", "observable_check": "The check passes."}
    usual["accepted_evidence"] = ["observed"]
    return {
        "schema": f"https://deepworkplan.com/schema/plan-contract/v{generation}.json",
        "spec_version": f"{generation}.0.0",
        "plan": plan,
        "revision": 1,
        "created_at": "2026-01-01T00:00:00Z",
        "outcome": {"statement": "Files exist.", "success_definition": "All.", "out_of_scope": []},
        "acceptance": {
            "criteria": [{"id": name, **usual, **(criteria or {}).get(name, {})} for name in names]
        },
        "invariants": [],
        "scope": {
            "allowed_paths": ["."],
            "allowed_command_classes": ["test", "sh", "grep", "python3"],
            "forbidden_operations": ["publish"],
        },
        "authorization": {
            "mechanism": "plan_authorship",
            "authority": "developer",
            "timestamp": "2026-01-01T00:00:00Z",
            "boundaries": "This repository only.",
            "consent_checkpoints": list(checkpoints),
        },
        "permissions": {"granted": list(grants), "not_granted": []},
        "dependencies": [],
        "resource_envelope": {"limits": list(limits)},
        "tasks": tasks,
        **fields,
    }


def adaptation(**fields):
    return {
        "kind": "retry",
        "trigger_observation": 1,
        "evidence_artifact": "README.md",
        "hypothesis": "The cache is stale.",
        "action": "Clear the cache.",
        "rationale": "It is cheap.",
        "affected_tasks": ["T-a"],
        "affected_criteria": ["AC-a"],
        "authority": "developer",
        "evidence_invalidated": [],
        "evidence_preserved": [],
        "decision": "authorized",
        **fields,
    }


@dataclass
class Result:
    code: int
    out: str
    err: str

    @property
    def json(self):
        assert self.code == 0, self.err
        return json.loads(self.out)


def run_cli(*words):
    """A dict or list among the words is passed as JSON."""
    argv = [json.dumps(word) if isinstance(word, dict | list) else str(word) for word in words]
    out, err = io.StringIO(), io.StringIO()
    with redirect_stdout(out), redirect_stderr(err):
        code = cli.main(argv)
    return Result(code, out.getvalue(), err.getvalue())


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline, "the condition never held"
        time.sleep(0.005)


def alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def files_of(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


class Plan:
    """An approved plan, in a git repository if `git` is set."""

    def __init__(self, repo, tasks=None, *, git=False, **terms):
        self.repo = repo
        repo.mkdir()
        if git:
            self.git("init", "-q", "-b", "main")
            self.commit({".gitignore": ".dwp/\n"})
        self.folder = allocate_plan(repo, "demo")
        self.journal = self.folder / "journal.ndjson"
        (self.folder / "README.md").write_text("# Demo\n")
        self.draft = contract(self.folder.name, tasks, **terms)
        materialize(self.folder, self.draft)
        self.ledger = self.open()

    def open(self, **options):
        return Ledger(self.folder, own_transports=OWN_TRANSPORTS, **options)

    def git(self, *arguments):
        identity = ["-c", "user.name=Test", "-c", "user.email=test@example.invalid"]
        command = ["git", "-C", self.repo, *identity, *arguments]
        return subprocess.check_output(command, text=True).strip()

    def write(self, files):
        for name, text in files.items():
            (self.repo / name).parent.mkdir(parents=True, exist_ok=True)
            (self.repo / name).write_text(text)

    def commit(self, files):
        self.write(files)
        self.git("add", *files)
        self.git("commit", "-qm", "Change")

    def cli(self, *words):
        return run_cli("--plan", self.folder, *words)

    def command(self, *words):
        return [sys.executable, "-m", "ledger", "--plan", str(self.folder), *words]

    def give(self, need, *more):
        """Run the command that a need prints."""
        words = shlex.split(need.command)
        assert words[:2] == ["swarmlead", "ledger"]
        result = run_cli(*words[2:], *more)
        assert result.code == 0, result

    def human_note(self):
        path = self.repo.parent / "decision.txt"
        path.write_text("I agree.\n")
        return path

    def types(self):
        return [event["type"] for event in self.ledger.events()]

    def last(self):
        return self.ledger.events()[-1]

    def finish(self, name):
        self.ledger.start(f"T-{name}")
        self.write({f"{name}.txt": "done\n"})
        return self.ledger.gate(f"T-{name}", f"AC-{name}")

    def launch(self, task="T-a", **changes):
        request = {"delegation_id": "d1", "transport": "headless", "via": "builtin"}
        request |= {"worktree": "../lane", "prompt_digest": DIGEST}
        return self.ledger.launch(task, **request | changes)

    def amend(self, change):
        draft = self.ledger.contract
        change(draft)
        return self.ledger.amend(draft, authority="developer", reason="The plan changed.")

    def append_bytes(self, data):
        with self.journal.open("ab") as file:
            file.write(data)

    def append_unchecked(self, kind, payload):
        """Add an event as another tool would, past the ledger's checks."""
        last = self.last()
        event = {key: last[key] for key in ("schema", "plan", "contract_id", "ts", "actor")}
        event |= {"type": kind, "seq": last["seq"] + 1, **payload}
        self.append_bytes(json.dumps(event).encode() + b"\n")
        return event
