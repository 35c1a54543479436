"""Finds what makes programs load the developer's checkout, and points it at a workspace."""

import json
import os
import shutil
import subprocess
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import unquote, urlparse

from orchestrator.system.git import Git
from orchestrator.workspace.build_output import installed_paths, interpreter_of

SEARCH_PATHS = ("PYTHONPATH", "NODE_PATH", "RUBYLIB", "PERL5LIB")
_PATIENCE_SECONDS = 30
# An editable install is a line in a `.pth` file, or an import hook of setuptools with a mapping.
_ASK_PYTHON = """
import os, sys
sys.path.remove("") if "" in sys.path else None
import json
hooks = [module for name, module in list(sys.modules.items()) if name.startswith("__editable__")]
mapped = [item for hook in hooks for item in getattr(hook, "MAPPING", {}).items()]
roots = [os.path.dirname(path) for name, path in mapped if os.path.basename(path) == name]
print(json.dumps(sys.path + roots))
"""


class Imports:
    def __init__(self, git: Git, env: Mapping[str, str]) -> None:
        """`git` is at the root of the developer's checkout."""
        self._git, self._root, self._env = git, git.folder.resolve(), env

    def variables(self, workspace: Path) -> dict[str, str]:
        """Return the search paths under which a command imports the workspace's code."""
        found = {}
        for name in SEARCH_PATHS:
            given = self._env[name].split(os.pathsep) if self._env.get(name) else []
            entries = [*given, *(self._editable_roots if name == "PYTHONPATH" else ())]
            moved = [self._moved(entry, workspace) for entry in entries]
            if moved != given:
                found[name] = os.pathsep.join(dict.fromkeys(moved))
        return found

    def needing_mounts(self) -> Iterator[str]:
        """Yield what points into the checkout and no variable can redirect, with its remedy."""
        for python, entries in self._python_paths.items():
            if any(map(self._source_folder, entries)):
                continue
            records = (Path(each).glob("*.dist-info/direct_url.json") for each in entries)
            for record in (record for found in records for record in found):
                if self._is_editable_here(record):
                    name = record.parent.name.partition("-")[0]
                    yield f"the editable install of {name}; run `{python} -m pip uninstall {name}`"
        uses_npm = self._tracks("package.json", "*/package.json")
        if uses_npm and (root := self._ask("npm", "root", "-g")):
            for link in (*Path(root).glob("*"), *Path(root).glob("@*/*")):
                if link.is_symlink() and link.resolve().is_relative_to(self._root):
                    name = str(link.relative_to(root))
                    yield f"the `npm link` of {name}; run `npm unlink --global {name}`"

    @cached_property
    def _python_paths(self) -> dict[str, list[str]]:
        """Return the search path of `python3`, and that of each environment in the checkout."""
        if not self._tracks("*.py"):
            return {}
        on_path = shutil.which("python3", path=self._env.get("PATH"))
        in_checkout = (interpreter_of(self._root / name) for name in installed_paths(self._git))
        pythons = dict.fromkeys(str(each) for each in (on_path, *in_checkout) if each)
        return {python: self._python_path(python) for python in pythons}

    def _python_path(self, python: str) -> list[str]:
        answer = self._ask(python, "-E", "-c", _ASK_PYTHON)
        with suppress(ValueError):
            return list(filter(None, json.loads((answer or "").rpartition("\n")[2])))
        return []

    @cached_property
    def _editable_roots(self) -> list[str]:
        entries = (entry for path in self._python_paths.values() for entry in path)
        return list(filter(self._source_folder, dict.fromkeys(entries)))

    def _is_editable_here(self, record: Path) -> bool:
        with suppress(ValueError, KeyError, TypeError, OSError):
            about = json.loads(record.read_bytes())
            folder = Path(unquote(urlparse(about["url"]).path)).resolve()
            return bool(about["dir_info"]["editable"]) and folder.is_relative_to(self._root)
        return False

    def _moved(self, entry: str, workspace: Path) -> str:
        name = self._source_folder(entry)
        return str(workspace / name) if name else entry

    def _source_folder(self, entry: str) -> str | None:
        """Return the entry's path in the checkout, or None if it is outside or git ignores it."""
        path = Path(entry).resolve()
        if not (os.path.isabs(entry) and path.is_relative_to(self._root)):
            return None
        name = str(path.relative_to(self._root))
        is_source = "site-packages" not in path.parts and self._tracks(f":(literal){name}")
        return name if is_source else None

    def _tracks(self, *patterns: str) -> bool:
        return bool(self._git("ls-files", "--", *patterns))

    def _ask(self, *argv: str) -> str | None:
        with suppress(OSError, subprocess.SubprocessError):
            return subprocess.run(
                argv,
                # It runs in the checkout, as a version manager may choose Python by the folder.
                cwd=self._root,
                env={**self._env, "PYTHONDONTWRITEBYTECODE": "1"},
                stdin=subprocess.DEVNULL,
                capture_output=True,
                errors="surrogateescape",
                timeout=_PATIENCE_SECONDS,
                check=True,
            ).stdout.strip()
        return None
