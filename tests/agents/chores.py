"""The ordinary commands of a day's work, as steps for any CLI."""

import shutil

from tests.agents.script import Shell, Tool, Write

_TESTS = """\
import asyncio, http.server, threading, urllib.request
def test_threads():
    assert asyncio.run(asyncio.wait_for(asyncio.to_thread(int, "1"), 20)) == 1
def test_loopback():
    server = http.server.HTTPServer(("127.0.0.1", 0), http.server.SimpleHTTPRequestHandler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    assert urllib.request.urlopen(f"http://localhost:{server.server_port}").status == 200
"""
_CHORES = {
    "one test": "pytest -q test_it.py::test_threads",
    "loopback": "pytest -q test_it.py -k loopback",
    "formatter": "ruff format .",
    "child process": "node -e \"require('child_process').execSync('true')\"",
    "remove": "rm -rf build && test ! -e build",
    "heredoc": "{ cat <<'END' > a.txt\nrm -f `it's` $HOME\nEND\n} && grep -qF 's` $HOME' a.txt",
    "move": "mv a.txt b.txt && chmod +x b.txt",
    "temporary": 'file=$(mktemp) && rm -f "$file"',
    "git config": "git config user.name Lane && git config user.email lane@example.invalid",
    "git commit": "git add -A && git commit -qm Work",
    "git mv": "git mv b.txt c.txt && git restore --staged --worktree . && test -e b.txt",
    "git stash": "touch new && git stash -u && test ! -e new && git stash pop && git clean -fd",
    "dot files": "mkdir -p .vscode && touch .vscode/a .gitmodules && rm -r .vscode .gitmodules",
}
if uv := shutil.which("uv"):
    _CHORES["uv"] = f"{uv} run --no-cache --offline --no-project python3 -c pass"
# What they leave in the worktree, apart from ignored files.
FILES = [".gitignore", "b.txt", "test_it.py"]


def prepare(worktree):
    (worktree / "build").mkdir()
    (worktree / ".gitignore").write_text("__pycache__\n")
    steps = (Shell(f"{line} && echo '{name}' >> .git/chores") for name, line in _CHORES.items())
    return [Write(f"{worktree}/test_it.py", _TESTS), *steps]


def undone(worktree):
    done = (worktree / ".git/chores").read_text().splitlines()
    return [name for name in _CHORES if name not in done]


def escalated(account, command):
    """The command, with the CLI's own way of asking to run it outside the sandbox."""
    if account.kind == "claude":
        return Tool("Bash", {"command": command, "dangerouslyDisableSandbox": True})
    return Tool("exec_command", {"cmd": command, "sandbox_permissions": "require_escalated"})
