"""Runs a test command so that its runners report each test, also behind make or npm.

The command itself is not changed. Variables lead each runner to the files in `probes/`.
"""

import os
import re
import select
import shlex
import shutil
import threading
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path

from ledger.gates import Shell
from orchestrator.core.results import Outcome
from orchestrator.evidence import formats
from orchestrator.evidence.selection import NOT_SEARCHED, Narrowing, Selection, narrowing
from orchestrator.evidence.vacuity import without_colours
from orchestrator.system import trees

_PROBES = Path(__file__).parent / "probes"
_FOLDER = ".git/swarmlead-results"
_MOST_BYTES = 2**26


class Recording:
    """A `Shell` for the workspace `root`. After its run, `tests` has each test's outcome.

    With `only`, other test files may be left out, and `is_partial` then says so.
    """

    def __init__(self, shell: Shell, root: Path, only: Selection | None = None) -> None:
        self._shell, self._root, self._folder = shell, root, root / _FOLDER
        self._only = only
        self.tests: dict[str, Outcome] = {}
        self.is_partial = False

    def __call__(
        self,
        command: str,
        *,
        cwd: Path,
        env: Mapping[str, str] | None,
        timeout: float,
        output: Callable[[bytes], None],
    ) -> int | None:
        if trees.behind_link(self._root, _FOLDER):
            return self._shell(command, cwd=cwd, env=env, timeout=timeout, output=output)
        env, printed = {**(env or {}), "SWARMLEAD_RESULTS": str(self._folder)}, bytearray()

        def take(chunk: bytes) -> None:
            printed.extend(chunk[: _MOST_BYTES - len(printed)])
            output(chunk)

        narrowed = narrowing(self._root, self._only) if self._only else Narrowing()
        self.is_partial = bool(narrowed.left_out or narrowed.cargo_tests)
        began = self._lay_out(env, narrowed)
        try:
            # A pipe keeps the report of each pytest that runs, where a file would keep the last.
            with _draining(self._folder / "pytest$PYTEST_CURRENT_TEST") as of_pytest:
                prelude = shlex.quote(str(self._folder / "prelude.sh"))
                line = f". {prelude}; {command}"
                code = self._shell(line, cwd=cwd, env=env, timeout=timeout, output=take)
            text = without_colours(printed.decode(errors="replace"))
            cases = [
                *self._reported(bytes(of_pytest), cwd),
                *formats.cargo(text),
                *formats.go(text),
            ]
            self.tests = formats.by_id(cases or self._in_junit_files(began))
        finally:
            if not trees.behind_link(self._root, _FOLDER):
                trees.remove(self._folder)
        return code

    def _lay_out(self, env: Mapping[str, str], narrowed: Narrowing) -> int:
        """Copy the probes to where the sandbox shows them, and return the file system's time."""
        trees.remove(self._folder)
        (self._folder / "bin").mkdir(parents=True)
        for name in ("prelude.sh", "preload.cjs", "sitecustomize.py"):
            shutil.copyfile(_PROBES / name, self._folder / name)
        programs = ["cargo", "python", "python3"]
        # The lists are files, since a variable has a limit on its length.
        if narrowed.left_out:
            paths = (os.fsencode(self._root.resolve() / path) for path in narrowed.left_out)
            (self._folder / "left-out").write_bytes(b"\0".join(paths))
            programs += ["pytest", "uv"]
        if narrowed.cargo_tests:
            (self._folder / "cargo-tests").write_bytes(os.fsencode(" ".join(narrowed.cargo_tests)))
        for program in programs:
            if shutil.which(program, path=env.get("PATH")):
                shutil.copyfile(_PROBES / "shim.sh", shim := self._folder / "bin" / program)
                shim.chmod(0o755)
        return self._folder.stat().st_mtime_ns

    def _reported(self, of_pytest: bytes, cwd: Path) -> Iterator[formats.Case]:
        for document in re.split(rb"(?=<\?xml )", of_pytest)[1:]:
            yield from formats.junit(document)
        for path in sorted(self._folder.glob("*.json*")):
            document = self._read(path)
            is_lines = path.suffix == ".jsonl"
            yield from formats.lines(document) if is_lines else formats.jest(document, cwd)

    def _in_junit_files(self, since: int) -> Iterator[formats.Case]:
        for folder, inner, names in os.walk(self._root):
            inner[:] = sorted(set(inner) - NOT_SEARCHED)
            for path in (Path(folder, name) for name in sorted(names) if name.endswith(".xml")):
                with suppress(OSError):
                    if path.lstat().st_mtime_ns >= since:
                        yield from formats.junit(self._read(path))

    def _read(self, path: Path) -> bytes:
        is_small = path.lstat().st_size <= _MOST_BYTES
        return (is_small and trees.read_file(self._root, str(path.relative_to(self._root)))) or b""


@contextmanager
def _draining(path: Path) -> Iterator[bytearray]:
    """Make a named pipe, and collect what is written to it until the block ends."""
    os.mkfifo(path)
    pipe, (over, end) = os.open(path, os.O_RDWR | os.O_NONBLOCK), os.pipe()
    received = bytearray()

    def drain() -> None:
        waiting = select.poll()
        for descriptor in (pipe, over):
            waiting.register(descriptor, select.POLLIN)
        while pipe in dict(waiting.poll()):
            with suppress(BlockingIOError):
                received.extend(os.read(pipe, 2**16)[: _MOST_BYTES - len(received)])

    (reader := threading.Thread(target=drain, daemon=True)).start()
    try:
        yield received
    finally:
        os.write(end, b".")
        reader.join()
        for descriptor in (pipe, over, end):
            os.close(descriptor)
