"""How a repository is tested and prepared, as far as its files tell. Nothing is run."""

import json
import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Guess(NamedTuple):
    command: str
    # The file that suggests it.
    source: str


_RECIPES = {
    "GNUmakefile": "make",
    "Makefile": "make",
    "makefile": "make",
    "justfile": "just",
    "Justfile": "just",
}
_NODE_MANAGERS = {
    "pnpm-lock.yaml": ("pnpm test", "pnpm install --frozen-lockfile"),
    "yarn.lock": ("yarn test", "yarn install --frozen-lockfile"),
    "bun.lock": ("bun run test", "bun install --frozen-lockfile"),
    "bun.lockb": ("bun run test", "bun install --frozen-lockfile"),
    "package-lock.json": ("npm test", "npm ci"),
}
_PYTHON_RUNNERS = {"uv.lock": "uv run python", "poetry.lock": "poetry run python"}
_PYTEST_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "requirements*.txt")
_BY_MANIFEST = {
    "Cargo.toml": "cargo test",
    "go.mod": "go test ./...",
    "gradlew": "./gradlew test",
    "build.gradle*": "gradle test",
    "mvnw": "./mvnw test",
    "pom.xml": "mvn test",
    "mix.exs": "mix test",
    ".rspec": "bundle exec rspec",
    "phpunit.xml*": "vendor/bin/phpunit",
    "Package.swift": "swift test",
    "*.sln": "dotnet test",
}
_INSTALLERS = {
    "poetry.lock": "poetry install",
    "mix.lock": "mix deps.get",
    "composer.lock": "composer install",
}


def find_test_command(repo: Path) -> Guess | None:
    """A recipe that the developer wrote comes before a language's habit."""
    finders = (_recipes, _node_tests, _manifest_tests, _python_tests)
    return next((guess for finder in finders for guess in finder(repo)), None)


def find_setup(repo: Path) -> Guess | None:
    """What installs the dependencies that a fresh checkout lacks."""
    found = [Guess(command, name) for name, command in _INSTALLERS.items() if _has(repo, name)]
    if lock := _node_lock(repo):
        found.insert(0, Guess(_NODE_MANAGERS[lock][1], lock))
    elif _package(repo).keys() & {"dependencies", "devDependencies"}:
        found.insert(0, Guess("npm install --no-package-lock", "package.json"))
    if not found:
        return None
    commands, sources = zip(*found, strict=True)
    return Guess(" && ".join(commands), ", ".join(sources))


def _recipes(repo: Path) -> Iterator[Guess]:
    for target in ("test", "check"):
        for name, program in _RECIPES.items():
            if re.search(rf"^@?{target}( [^:=\n]*)?:(?!:?=)", _text(repo / name), re.M):
                yield Guess(f"{program} {target}", name)


def _node_tests(repo: Path) -> Iterator[Guess]:
    scripts = _package(repo).get("scripts")
    script = scripts.get("test") if isinstance(scripts, dict) else None
    # `npm init` writes a script that only fails.
    if isinstance(script, str) and "no test specified" not in script:
        yield Guess(_NODE_MANAGERS[_node_lock(repo) or "package-lock.json"][0], "package.json")


def _manifest_tests(repo: Path) -> Iterator[Guess]:
    for pattern, command in _BY_MANIFEST.items():
        yield from (Guess(command, path.name) for path in sorted(repo.glob(pattern)))


def _python_tests(repo: Path) -> Iterator[Guess]:
    python = next((run for lock, run in _PYTHON_RUNNERS.items() if _has(repo, lock)), "python3")
    settings = (path for pattern in _PYTEST_SETTINGS for path in sorted(repo.glob(pattern)))
    signs = [
        name for name in ("pytest.ini", "conftest.py", "tests/conftest.py") if _has(repo, name)
    ]
    signs += [path.name for path in settings if "pytest" in _text(path)]
    yield from (Guess(f"{python} -m pytest", sign) for sign in signs)
    if _has(repo, "manage.py"):
        yield Guess(f"{python} manage.py test", "manage.py")
    for folder in ("tests", "test", "."):
        for path in sorted((repo / folder).glob("test_*.py")):
            command = "unittest" if "TestCase" in _text(path) else "pytest"
            # By itself, unittest looks only into packages.
            if command == "unittest" and folder != "." and not _has(repo / folder, "__init__.py"):
                command += f" discover -s {folder}"
            yield Guess(f"{python} -m {command}", str(path.relative_to(repo)))


def _node_lock(repo: Path) -> str | None:
    return next((name for name in _NODE_MANAGERS if _has(repo, name)), None)


def _package(repo: Path) -> dict[str, object]:
    try:
        package = json.loads(_text(repo / "package.json"))
    except ValueError:
        return {}
    return package if isinstance(package, dict) else {}


def _has(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
