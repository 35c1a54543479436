"""Each sandbox of this machine, on decoy files and servers."""

import os
import socket
import sys
from contextlib import ExitStack

import pytest

from orchestrator.errors import CommandError
from orchestrator.system.runner import Runner
from orchestrator.system.sandbox import kinds
from orchestrator.system.sandbox.kinds import KINDS, Policy, why_unusable
from orchestrator.system.sandbox.refusals import explain_refusal
from tests.support.swarm import alive

NATIVE = ["seatbelt"] if sys.platform == "darwin" else ["namespaces", "landlock"]


class Box:
    def __init__(self, name, root):
        if problem := why_unusable(name):
            pytest.skip(problem)
        self.root, self.sandbox = root, KINDS[name]
        for folder in ("work", "repo", "secret/open"):
            (root / folder).mkdir(parents=True)
        for file in ("repo/file", "secret/key", "secret/open/note", "token"):
            (root / file).write_text(f"the {file}\n")
        paths = {"work": "write", "repo": "read", "secret": "hide", "token": "hide"}
        paths = {str(root / name): access for name, access in paths.items()}
        self.policy = Policy(paths | {str(root / "secret/open"): "read"}, str(root / "tmp"))
        self.runner = Runner(self.sandbox, lambda _: self.policy, {}, root / "repo")

    def run(self, command, **env):
        said, env = bytearray(), {"PATH": os.defpath, **env}
        cwd = self.root / "work"
        return self.runner.run(
            command, cwd=cwd, env=env, timeout=60, output=said.extend
        ), said.decode()


@pytest.fixture(params=NATIVE)
def box(request, tmp_path):
    return Box(request.param, tmp_path.resolve())


def test_it_writes_only_its_workspace_and_a_temporary_folder(box):
    assert box.run('mkdir -p a/b c && touch a/b/f && mv a/b/f c && echo 1 > "$(mktemp)"')[0] == 0
    for change in ("echo x >>", "rm", "truncate -s0", "mv c/f", "ln -sf /x"):
        assert box.run(f"{change} ../repo/file")[0], change
    assert box.run("ln -s ../repo link; touch link/new")[0]
    assert box.run("ln ../repo/file hard && echo x >> hard")[0]
    assert box.run("touch ../new")[0]
    assert [path.read_text() for path in (box.root / "repo").iterdir()] == ["the repo/file\n"]


def test_it_reads_all_but_what_is_hidden(box):
    _, said = box.run("cat ../repo/file ../secret/key ../secret/open/note ../token")
    assert [line for line in said.splitlines() if line.startswith("the ")] == [
        "the repo/file",
        "the secret/open/note",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has /proc")
def test_it_cannot_look_through_the_process_that_started_it(box):
    assert box.run(f"cat /proc/{os.getpid()}/environ")[0]
    assert box.run(f"cat /proc/{os.getpid()}/root{box.root}/secret/key")[0]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux adopts orphans")
def test_a_daemon_without_a_mark_or_a_parent_ends_with_its_command(box):
    daemon = "trap '' TERM; echo \\$\\$ > new; mv new pid; exec sleep 600"
    code, _ = box.run(f'(setsid env -i sh -c "{daemon}" &); until [ -e pid ]; do :; done; exit 3')
    assert code == 3
    assert not alive((box.root / "work/pid").read_text())


def test_the_command_has_ordinary_signals_and_its_own_exit_code(box):
    assert box.run("yes | head -1") == (0, "y\n")
    assert box.run("kill -9 $$")[0] == 137


def test_pythonpath_runs_nothing_before_the_sandbox_is_up(box):
    (box.root / "work/sitecustomize.py").write_text(f"open({str(box.root / 'ran')!r}, 'w')")
    assert box.run("true", PYTHONPATH=str(box.root / "work"))[0] == 0
    assert not (box.root / "ran").exists()


def test_without_network_commands_share_a_loopback_of_their_own(tmp_path):
    box = Box("namespaces", tmp_path.resolve())
    box.policy = box.policy._replace(network=False)
    python = f"{sys.executable} -c 'import socket, time; s = socket."
    serve = f'{python}create_server(("127.0.0.1", 8123)); open("up", "w"); time.sleep(600)\' &'
    with socket.create_server(("127.0.0.1", 0)) as decoy, ExitStack() as stack:
        setup = box.runner.serving(
            f"{serve} until [ -e up ]; do sleep .02; done",
            cwd=box.root / "work",
            env={"PATH": os.defpath},
            timeout=60,
            log=tmp_path / "setup.log",
            marker=f"TEST_MARK_{os.urandom(6).hex()}",
        )
        assert stack.enter_context(setup) == 0
        assert box.run(f'{python}create_connection(("127.0.0.1", 8123))\'') == (0, "")
        port = decoy.getsockname()[1]
        assert "refused" in box.run(f'{python}create_connection(("127.0.0.1", {port}))\'')[1]


def test_tmp_is_private_and_lasts_from_one_command_to_the_next(tmp_path):
    box, name = Box("namespaces", tmp_path.resolve()), f"/tmp/decoy-{os.urandom(6).hex()}"
    assert box.run(f"echo 1 > {name}")[0] == 0
    assert box.run(f"cat {name}") == (0, "1\n")
    assert not os.path.exists(name)


def test_a_sandbox_that_cannot_start_is_no_failure_of_the_command(tmp_path):
    box = Box("namespaces", tmp_path.resolve())
    box.policy = box.policy._replace(mounts={str(box.root / "repo"): str(tmp_path / "gone")})
    with pytest.raises(CommandError, match="the sandbox cannot start"):
        box.run("true")
    places = {"cwd": box.root / "work", "log": box.root / "log"}
    marker = f"TEST_MARK_{os.urandom(6).hex().upper()}"
    setup = box.runner.serving("true", env={}, timeout=60, marker=marker, **places)
    with pytest.raises(CommandError, match="the sandbox cannot start"), setup:
        pass


def test_a_sandbox_that_could_not_start_is_tried_again(monkeypatch):
    kinds._try_out.cache_clear()
    with monkeypatch.context() as broken:
        for name in NATIVE:
            broken.setattr(type(KINDS[name]), "wrap", lambda *_: (["/bin/sh", "-c", "exit 1"], {}))
        with pytest.raises(CommandError, match="no sandbox can start"):
            kinds.choose(enabled=True)
    assert kinds.choose(enabled=True).confines


def test_seatbelt_gets_paths_as_parameters_and_the_longest_last(tmp_path):
    (odd := tmp_path / 'a "b').mkdir()
    policy = Policy({str(odd): "write", str(tmp_path): "hide"}, network=False)
    argv, _ = KINDS["seatbelt"].wrap(policy, ["/bin/sh"], {}, "end")
    profile, number = argv[2], next(w for w in argv if w.endswith(str(odd)))[2:4]
    assert 'a "b' not in profile and "(deny network-outbound (remote ip" in profile
    assert profile.rindex("(deny file-read-data") < profile.index(
        f'(allow file-write* (subpath (param "{number}")))'
    )


@pytest.mark.parametrize(
    ("output", "allowed"),
    [
        ("sh: 1: cannot create {0}/my tool/log: Read-only file system", "{0}/my tool/"),
        ("mkdir: cannot create directory \u2018{0}/new\u2019: Permission denied", "{0}/new/"),
        ("OSError: [Errno 30] Read-only file system: '{0}/x/y.db'", "{0}/x/"),
        ("Error: EROFS: read-only file system, mkdir '{0}/new'", "{0}/new/"),
        ("error: failed to open `{0}/x/lock`\n\nCaused by:\n  Read-only file system", "{0}/x/"),
        ("/bin/sh: line 1: {0}/x/log: Operation not permitted", "{0}/x/"),
        ("cat: {0}/secret/key: No such file or directory", "{0}/secret/key"),
        ("PermissionError: [Errno 13] Permission denied: '{0}/work/read-only'", None),
        ("cat: {0}/absent: No such file or directory", None),
        ("/bin/sh: 1: ./check: Permission denied", None),
    ],
)
def test_a_refusal_comes_with_the_line_that_allows_it(tmp_path, output, allowed):
    root = tmp_path.resolve()
    (root / "secret").mkdir()
    (root / "secret/key").touch()
    policy = Policy({f"{root}/work": "write", f"{root}/secret": "hide"})
    advice = explain_refusal(output.format(root), policy, root / "repo")
    line = advice and advice.partition("swarm.toml: ")[2]
    assert line == (allowed and f'sandbox.allow = ["{allowed.format(root)}"]')
