"""Recognises installed dependencies, caches and build output, which can all be made again."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from orchestrator.system import trees
from orchestrator.system.git import Git

_CACHES = frozenset(
    "__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .pnpm-store "  # noqa: SIM905
    ".parcel-cache .turbo .nyc_output .gradle".split()
)
_CACHE_TAG = b"Signature: 8a477f597d28d172789f06886806bc55"
_NODE_SIGNS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml")
_INTERPRETERS = ("bin/python", "bin/python3")
_VENV_ENTRIES = frozenset(
    "bin lib lib64 include share etc man pyvenv.cfg .gitignore .lock CACHEDIR.TAG".split()  # noqa: SIM905
)
_SOURCE_ENDINGS = (".c", ".cc", ".cpp", ".cxx", ".h", ".hpp", ".cu", ".m", ".py", ".sh", ".md")
# Package managers install into these folders, if git does not track them.
_INSTALLED = ("vendor", "deps", "bower_components", "Pods", ".yarn", "__pypackages__")
# These names may also hold source, so they count only beside the manifest of such a build.
_BESIDE = {
    "package.json": ("dist", "build", "out", "coverage", ".next", ".nuxt", ".svelte-kit", ".cache"),
    "pyproject.toml": ("dist", "build", "htmlcov"),
    "setup.py": ("dist", "build", "htmlcov"),
    "Cargo.toml": ("target", "Cargo.lock"),
    "pom.xml": ("target",),
    "build.gradle": ("build",),
    "build.gradle.kts": ("build",),
    "mix.exs": ("_build", "deps"),
    "composer.json": ("vendor",),
    "Package.swift": (".build",),
}
_ENDINGS = (".pyc", ".pyd", ".so", ".dylib", ".o", ".class", ".egg-info", ".tsbuildinfo")
_FILES = (".coverage", ".eslintcache", ".DS_Store", "CMakeCache.txt", "cmake_install.cmake")
_EDITABLE = r'"editable":\s*true'
# The scripts that it spares only set up hooks, apply patches or check the package manager.
_BUILDS_ON_INSTALL = (
    rb'"(prepare|prepublish|(pre|post)?install)"\s*:\s*"(?!(npx )?'
    rb'(husky|lefthook|simple-git-hooks|patch-package|only-allow)[\w ./|-]*")'
)
# An untracked folder is searched this deep, as for `.tox/py312` or `.pixi/envs/default`.
_DEPTH = 2
# A folder with more folders than this holds data or build output.
_MOST_FOLDERS = 50


def is_environment(path: Path) -> bool:
    """Return whether this is a folder of installed dependencies."""
    return path.name == "node_modules" or _is_venv(path) or _is_conda(path)


def is_installed(path: Path) -> bool:
    """Like `is_environment`, but it accepts weaker signs, for the developer's own checkout."""
    if path.name in _INSTALLED or is_environment(path):
        return True
    return os.path.isdir(path) and any(path.glob("*.dist-info"))


def is_never_source(folder: Path) -> bool:
    """Return whether a folder is so plainly a tool's that it is no work, even if not ignored.

    One file's name is no proof, as a test's fixture or a folder of source may have it too.
    """
    if folder.name == "node_modules":
        return _has_any(folder, _NODE_SIGNS) or any(map(os.path.islink, folder.glob(".bin/*")))
    if folder.name == "CMakeFiles":
        return _has_any(folder.parent, ("CMakeCache.txt",))
    signs = (_is_venv, _is_conda, _is_cmake_build, _is_tagged)
    return folder.name in _CACHES or any(sign(folder) for sign in signs)


def is_disposable(path: Path) -> bool:
    """Return whether an untracked file or folder is certainly a tool's, with all that is in it.

    Someone may have put source in a virtual environment or in CMake's folder, so there each entry
    is judged by itself.
    """
    if path.name in (*_CACHES, "node_modules", "CMakeFiles") or _is_conda(path):
        return True
    if path.name in _VENV_ENTRIES and _is_venv(path.parent):
        return True
    if _is_cmake_build(path.parent):
        return not path.name.endswith(_SOURCE_ENDINGS)
    # A test's fixture may have the tag too, but not what Cargo or another tool puts beside it.
    is_a_tools = _has_any(path, (".gitignore", ".rustc_info.json"))
    return is_a_tools and _is_tagged(path) and not _is_venv(path)


def is_build_output(path: Path) -> bool:
    """Return whether an untracked file or folder looks like the output of a build."""
    if path.name in _FILES or path.name.endswith(_ENDINGS):
        return True
    manifests = tuple(manifest for manifest, names in _BESIDE.items() if path.name in names)
    return _has_any(path.parent, manifests) or is_disposable(path)


def is_built_from_source(path: Path, root: Path) -> bool:
    """Return whether something that was installed in the workspace `root` holds its own code."""
    if _is_venv(path) or _is_conda(path):
        notes = path.glob("lib/*/site-packages/*.dist-info/direct_url.json")
        texts = (note.read_text(errors="replace") for note in notes)
        return any('"dir_info"' in text and not re.search(_EDITABLE, text) for text in texts)
    above = (folder for folder in path.parents if folder.is_relative_to(root))
    manifests = b"".join(trees.read_file(folder, "package.json") or b"" for folder in above)
    builds = bool(re.search(_BUILDS_ON_INSTALL, manifests))
    if path.name == "node_modules":
        # npm links a local folder, which the others copy.
        is_npms = _has_any(path, (".package-lock.json",))
        return builds or (b'"file:' in manifests and not is_npms)
    if path.name in ("Cargo.lock", "vendor", "deps") or is_disposable(path):
        return False
    is_harmless = path.name.endswith(".egg-info") or ".husky" in path.relative_to(root).parts
    return not is_harmless and (builds or is_build_output(path))


def interpreter_of(environment: Path) -> Path | None:
    paths = (environment / name for name in _INTERPRETERS)
    return next((path for path in paths if os.path.islink(path) or os.access(path, os.X_OK)), None)


def hide_from_git(path: Path) -> None:
    """Have git ignore a virtual environment, as Python does by itself from 3.13.

    Otherwise an agent's `git add`, `stash` or `clean` takes it for work, and breaks it.
    """
    if trees.is_folder(path) and _is_venv(path) and not _has_any(path, (".gitignore",)):
        trees.write_file(path / ".gitignore", b"*\n")


def _is_venv(folder: Path) -> bool:
    return _has_any(folder, ("pyvenv.cfg",)) and interpreter_of(folder) is not None


def _is_conda(folder: Path) -> bool:
    return _has_any(folder, ("conda-meta/history",))


def _is_cmake_build(folder: Path) -> bool:
    """Return whether CMake builds here, apart from the source."""
    is_configured = all(_has_any(folder, (name,)) for name in ("CMakeCache.txt", "CMakeFiles"))
    return is_configured and not _has_any(folder, ("CMakeLists.txt",))


def _is_tagged(folder: Path) -> bool:
    return (trees.read_file(folder, "CACHEDIR.TAG") or b"").startswith(_CACHE_TAG)


def _has_any(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.lexists(folder / name) for name in names)


def installed_paths(git: Git) -> list[str]:
    """Return the installed dependencies of the checkout at whose root `git` runs."""
    root, found = git.folder, list[Path]()
    for name in git.names("ls-files", "-z", "-o", "--directory"):
        if name != ".dwp/" and os.path.isdir(path := root / name):
            found += [path] if is_installed(path) else _environments_in(path, _DEPTH)
    return [str(path.relative_to(root)) for path in found]


def _environments_in(folder: Path, depth: int) -> Iterator[Path]:
    if not (depth and trees.is_folder(folder)):
        return
    with suppress(OSError), os.scandir(folder) as entries:
        folders = sorted(Path(entry.path) for entry in entries if entry.is_dir())
        for path in folders[:_MOST_FOLDERS]:
            yield from [path] if is_environment(path) else _environments_in(path, depth - 1)
