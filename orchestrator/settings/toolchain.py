"""How a package is tested and prepared, as far as its files tell. Nothing is run."""

import json
import os
import re
import shlex
import tomllib
from collections.abc import Iterator
from fnmatch import fnmatchcase
from itertools import chain
from pathlib import Path
from typing import Any, NamedTuple


class Guess(NamedTuple):
    command: str
    # The file that suggests it.
    source: str


class Package(NamedTuple):
    repo: Path
    # The repository's root, or a folder in it.
    folder: Path

    @property
    def workdir(self) -> str:
        return self.folder.relative_to(self.repo).as_posix()

    def above(self) -> list[Path]:
        """The folders up to the root, nearest first."""
        return [each for each in self.folder.parents if each.is_relative_to(self.repo)]

    def path_to(self, path: Path) -> str:
        return os.path.relpath(path, self.folder)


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
    "pnpm-workspace.yaml": ("pnpm test", "pnpm install --no-lockfile"),
}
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
_WRAPPERS = {"gradle": "gradlew", "mvn": "mvnw"}
_INSTALLERS = {
    "poetry.lock": "poetry install",
    "mix.lock": "mix deps.get",
    "composer.lock": "composer install",
}
# Each file that makes its folder a package, and what in it declares a dependency.
_MANIFESTS = {
    "Cargo.toml": r"^\[.*dependencies(\.|\]\s*(#.*\n\s*)*[\w\"'])",
    "go.mod": r"^require\b",
    "setup.py": r"_requires?\b",
    "Pipfile": r"packages\]\s*[\w\"']",
    "Gemfile": r"^\s*gem(spec)?\b",
    "pom.xml": r"<dependency>",
    "build.gradle*": r"\bdependencies\s*\{",
    "mix.exs": r"\{:\w+,",
    "composer.json": r'"require(-dev)?"',
    "Package.swift": r"\.package\(",
    "*.sln": r"^Project\(",
}
# These do not make a package: `docs/` and `tests/` often have their own.
_REQUIREMENTS = {"requirements*.txt": r"^\s*[\w-]", "setup.cfg": r"_requires?\b"}
_FOR_TESTS = r"((dev|tests?)[-_])?requirements([-_](dev|tests?|testing))?\.txt"
_NODE_DEPENDENCIES = {"dependencies", "devDependencies"}


def is_package(folder: Path) -> bool:
    """Whether the folder is a package. A manifest that only configures a tool is not enough."""
    python = _pyproject(folder)
    return bool(
        _package(folder).keys() & {"name", "scripts", "workspaces", *_NODE_DEPENDENCIES}
        or python.keys() & {"project", "build-system"}
        or _table(python, "tool").keys() & {"poetry", "uv"}
        or _has(folder, "pnpm-workspace.yaml")
        or any(any(folder.glob(pattern)) for pattern in _MANIFESTS)
    )


def find_test_command(package: Package) -> Guess | None:
    """Guess the test command. A make or just recipe wins over a language's usual command."""
    finders = (_recipes, _node_tests, _manifest_tests, _python_tests)
    return next((guess for finder in finders for guess in finder(package)), None)


def find_install(package: Package) -> Guess | None:
    """What installs the dependencies that a fresh checkout lacks."""
    found = [*_node_install(package)]
    if (uv := _uv(package)) and uv.locked:
        # Not --locked, which refuses a lock file that names another index than this machine's.
        found.append(Guess(f"uv sync --frozen{uv.options}", package.path_to(uv.root / "uv.lock")))
    found += [Guess(how, name) for name, how in _INSTALLERS.items() if _has(package.folder, name)]
    if not found:
        return None
    commands, sources = zip(*found, strict=True)
    return Guess(" && ".join(commands), ", ".join(sources))


def find_environment(package: Package) -> Guess | None:
    """What gives a Python package that has no installer of its own a virtual environment."""
    folder, pyproject = package.folder, _pyproject(package.folder)
    if _uv(package) or _has(folder, "poetry.lock"):
        return None
    found = sorted(path.name for path in folder.glob("*requirements*.txt"))
    files = [name for name in found if re.fullmatch(_FOR_TESTS, name)]
    files = [name for name in files if re.search(r"(?m)^\s*[\w-]", _text(folder / name))]
    is_declared = any(_python_requirements(pyproject).values()) or any(
        re.search(r"_requires?\b", _text(folder / name)) for name in ("setup.py", "setup.cfg")
    )
    if not (files or is_declared):
        return None
    wanted = [f"-r {name}" for name in files]
    option = _pytest_option(pyproject)
    kind, name = shlex.split(option) if option else ("", "")
    if is_declared and ("project" in pyproject or _has(folder, "setup.py")):
        wanted.append(f"-e {shlex.quote(f'.[{name}]' if kind == '--extra' else '.')}")
    groups = _table(pyproject, "dependency-groups")
    group = name if kind == "--group" else "dev" if option == "" and "dev" in groups else None
    wanted += [f"--group {shlex.quote(group)}"] if group else []
    wanted += ["pytest"] * any("-m pytest" in each.command for each in _python_tests(package))
    # Only a recent pip knows groups.
    steps = [*["--upgrade pip"] * bool(group), " ".join(wanted)]
    command = "".join(f" && .venv/bin/pip install {step}" for step in steps)
    manifest = next((n for n in ("pyproject.toml", "setup.py") if _has(folder, n)), "setup.cfg")
    return (
        Guess(f"python3 -m venv .venv{command}", ", ".join(files or [manifest])) if wanted else None
    )


def find_commands(package: Package) -> tuple[Guess | None, Guess | None]:
    """Return `test` and `install`, as `init` drafts them."""
    test, install = find_test_command(package), find_install(package)
    may_run_python = test is None or test.command.startswith(("python3", "make", "just"))
    if not (may_run_python and (environment := find_environment(package))):
        return test, install
    if install:
        environment = Guess(
            f"{install.command} && {environment.command}", f"{install.source}, {environment.source}"
        )
    return test and test._replace(command=f". .venv/bin/activate && {test.command}"), environment


def has_dependencies(package: Package) -> bool:
    """Whether the package has dependencies, even ones that its test command fetches itself."""
    folder = package.folder
    cargo = _strings(_table(_parsed(folder / "Cargo.toml"), "workspace").get("members"))
    # A folder that only holds packages has their dependencies.
    inner = cargo if is_package(folder) else ["[!.]*", "[!.]*/*"]
    below = (each for pattern in inner for each in _folders(folder, pattern) if is_package(each))
    return bool(find_install(package)) or any(map(_declares_dependencies, chain([folder], below)))


def _declares_dependencies(folder: Path) -> bool:
    python = _pyproject(folder)
    return (
        any(_package(folder).get(key) for key in _NODE_DEPENDENCIES)
        or any(_python_requirements(python).values())
        or bool(_table(python, "tool", "poetry", "dependencies").keys() - {"python"})
        or any(
            re.search(sign, _text(path), re.M)
            for pattern, sign in (_MANIFESTS | _REQUIREMENTS).items()
            for path in folder.glob(pattern)
        )
    )


def _recipes(package: Package) -> Iterator[Guess]:
    for target in ("test", "check"):
        for name, program in _RECIPES.items():
            if re.search(rf"^@?{target}( [^:=\n]*)?:(?!:?=)", _text(package.folder / name), re.M):
                yield Guess(f"{program} {target}", name)


def _node_tests(package: Package) -> Iterator[Guess]:
    script = _table(_package(package.folder), "scripts").get("test")
    # `npm init` writes a script that only fails.
    if isinstance(script, str) and "no test specified" not in script:
        sign = _node_sign(_node_root(package)) or "package-lock.json"
        yield Guess(_NODE_MANAGERS[sign][0], "package.json")


def _node_install(package: Package) -> Iterator[Guess]:
    root = _node_root(package)
    manifest = _package(root)
    if sign := _node_sign(root):
        command = _NODE_MANAGERS[sign][1]
    elif manifest.keys() & {"workspaces", *_NODE_DEPENDENCIES}:
        sign, command = "package.json", "npm install --no-package-lock"
    else:
        return
    # In a member, npm would leave out the tools that the root declares.
    if root != package.folder:
        command = f"(cd {package.path_to(root)} && {command})"
    yield Guess(command, package.path_to(root / sign))


def _node_root(package: Package) -> Path:
    """The workspace that the package is a member of, or else its own folder."""
    if _node_sign(package.folder) or not _has(package.folder, "package.json"):
        return package.folder
    for above in package.above():
        declared = _package(above).get("workspaces")
        patterns = _strings(declared.get("packages") if isinstance(declared, dict) else declared)
        if _is_member(package.folder, above, patterns + _pnpm_members(above)):
            return above
    return package.folder


def _node_sign(folder: Path) -> str | None:
    return next((name for name in _NODE_MANAGERS if _has(folder, name)), None)


def _pnpm_members(folder: Path) -> list[str]:
    """The list under `packages`, in either of YAML's forms."""
    text = re.sub(r"(?m)(^|\s)#.*", "", _text(folder / "pnpm-workspace.yaml"))
    found = re.search(r"(?ms)^packages:(.*?)(?=^\w|\Z)", text)
    words = re.findall(r"""[^\s,'"\[\]]+""", found[1] if found else "")
    return [word for word in words if word != "-"]


def _manifest_tests(package: Package) -> Iterator[Guess]:
    for pattern, command in _BY_MANIFEST.items():
        for path in sorted(package.folder.glob(pattern)):
            program, _, arguments = command.partition(" ")
            # The modules of a build share its wrapper.
            name = _WRAPPERS.get(program)
            wrappers = (each / name for each in package.above() if name and _has(each, name))
            wrapper = next(map(package.path_to, wrappers), program)
            yield Guess(f"{wrapper} {arguments}", path.name)


def _python_tests(package: Package) -> Iterator[Guess]:
    folder = package.folder
    if uv := _uv(package):
        python = f"uv run{uv.options} python"
    else:
        python = "poetry run python" if _has(folder, "poetry.lock") else "python3"
    settings = (path for pattern in _PYTEST_SETTINGS for path in sorted(folder.glob(pattern)))
    own_files = ("pytest.ini", "conftest.py", "tests/conftest.py")
    signs = [name for name in own_files if _has(folder, name)]
    signs += [path.name for path in settings if "pytest" in _text(path)]
    yield from (Guess(f"{python} -m pytest", sign) for sign in signs)
    if _has(folder, "manage.py"):
        yield Guess(f"{python} manage.py test", "manage.py")
    for tests in ("tests", "test", "."):
        for path in sorted((folder / tests).glob("test_*.py")):
            command = "unittest" if "TestCase" in _text(path) else "pytest"
            # By itself, unittest looks only into packages.
            if command == "unittest" and tests != "." and not _has(folder / tests, "__init__.py"):
                command += f" discover -s {tests}"
            yield Guess(f"{python} -m {command}", str(path.relative_to(folder)))


class _Uv(NamedTuple):
    root: Path
    locked: bool
    # What `uv sync` and `uv run` need to install pytest, with a space before each.
    options: str


def _uv(package: Package) -> _Uv | None:
    own = _pytest_option(_pyproject(package.folder))
    if _has(package.folder, "uv.lock"):
        return _Uv(package.folder, True, own or "")
    for above in package.above() if _has(package.folder, "pyproject.toml") else ():
        workspace = _table(_pyproject(above), "tool", "uv", "workspace")
        excluded = [f"!{pattern}" for pattern in _strings(workspace.get("exclude"))]
        if _is_member(package.folder, above, _strings(workspace.get("members")) + excluded):
            # By itself a member does not get the root's groups.
            of_root = f" --all-packages{_pytest_option(_pyproject(above)) or ''}"
            return _Uv(above, _has(above, "uv.lock"), of_root if own is None else own)
    return None


def _pytest_option(pyproject: dict[str, Any]) -> str | None:
    """Return uv's option that installs pytest: empty if none is needed, None if none does."""
    options = _python_requirements(pyproject).items()
    having = [option for option, names in options if any(re.match(r"pytest\b", n) for n in names)]
    defaults = _table(pyproject, "tool", "uv").get("default-groups", ["dev"])
    groups = _table(pyproject, "dependency-groups") if defaults == "all" else _strings(defaults)
    unasked = {"", *(f" --group {shlex.quote(name)}" for name in groups)}
    return "" if unasked.intersection(having) else next(iter(having), None)


def _python_requirements(pyproject: dict[str, Any]) -> dict[str, list[str]]:
    """Return the requirements, keyed by the option of uv that selects them."""
    always = _strings(_table(pyproject, "project").get("dependencies"))
    found = {"": always + _strings(_table(pyproject, "tool", "uv").get("dev-dependencies"))}
    for option, table in (
        ("group", _table(pyproject, "dependency-groups")),
        ("extra", _table(pyproject, "project", "optional-dependencies")),
    ):
        found |= {f" --{option} {shlex.quote(key)}": _strings(each) for key, each in table.items()}
    return found


def _is_member(folder: Path, root: Path, patterns: list[str]) -> bool:
    """Whether the folder matches a workspace's patterns. One that starts with `!` excludes."""
    parts = folder.relative_to(root).parts
    matching = [each for each in patterns if _matches(parts, Path(each.removeprefix("!")).parts)]
    return bool(matching) and not any(each.startswith("!") for each in matching)


def _matches(parts: tuple[str, ...], pattern: tuple[str, ...]) -> bool:
    if not pattern:
        return not parts
    if pattern[0] == "**":
        return any(_matches(parts[start:], pattern[1:]) for start in range(len(parts) + 1))
    return bool(parts) and fnmatchcase(parts[0], pattern[0]) and _matches(parts[1:], pattern[1:])


def _folders(folder: Path, pattern: str) -> list[Path]:
    try:
        return [each for each in folder.glob(pattern) if os.path.isdir(each)]
    except (OSError, ValueError, IndexError, NotImplementedError):
        # What pathlib raises for a pattern such as "." or "/x".
        return []


def _package(folder: Path) -> dict[str, Any]:
    return _parsed(folder / "package.json")


def _pyproject(folder: Path) -> dict[str, Any]:
    return _parsed(folder / "pyproject.toml")


def _parsed(path: Path) -> dict[str, Any]:
    """Return the content of a JSON or TOML file, or nothing if it is missing or invalid."""
    try:
        return _table((json if path.suffix == ".json" else tomllib).loads(_text(path)))
    except ValueError:
        return {}


def _table(document: object, *keys: str) -> dict[str, Any]:
    if not isinstance(document, dict):
        return {}
    return _table(document.get(keys[0]), *keys[1:]) if keys else document


def _strings(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []


def _has(folder: Path, name: str) -> bool:
    return os.path.isfile(folder / name)


def _text(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8-sig", errors="replace")
    except OSError:
        return ""
