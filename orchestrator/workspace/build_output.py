"""Recognising installed dependencies, caches and build output, all of which can be made again."""

import os
from pathlib import Path

_CACHES = frozenset(
    "__pycache__ .pytest_cache .mypy_cache .ruff_cache .hypothesis .tox .nox .pnpm-store "  # noqa: SIM905
    ".parcel-cache .turbo .nyc_output .gradle".split()
)
# A folder that has one of these files was made by a tool.
_ENVIRONMENT_SIGNS = ("pyvenv.cfg", "conda-meta")
_CACHE_SIGNS = ("CACHEDIR.TAG", "CMakeCache.txt")
_NODE_SIGNS = (".package-lock.json", ".modules.yaml", ".yarn-integrity", ".yarn-state.yml", ".bin")
# Names that may as well hold source, so they count only beside the manifest of such a build.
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
_FILES = (".coverage", ".eslintcache", ".DS_Store")


def is_environment(path: Path) -> bool:
    """A folder of installed dependencies."""
    return path.name == "node_modules" or _has_any(path, _ENVIRONMENT_SIGNS)


def is_never_source(folder: Path) -> bool:
    """Whether a folder is so plainly a tool's that it is no work, even where git would add it."""
    signs = _NODE_SIGNS if folder.name == "node_modules" else _ENVIRONMENT_SIGNS + _CACHE_SIGNS
    return folder.name in _CACHES or _has_any(folder, signs)


def is_build_output(path: Path) -> bool:
    """For a file or a folder that git does not track."""
    if path.name in _FILES or path.name.endswith(_ENDINGS):
        return True
    manifests = tuple(manifest for manifest, names in _BESIDE.items() if path.name in names)
    return _has_any(path.parent, manifests) or is_environment(path) or is_never_source(path)


def _has_any(folder: Path, names: tuple[str, ...]) -> bool:
    return any(os.path.lexists(folder / name) for name in names)
