"""Says which files decide what gets installed."""

import fnmatch
import posixpath
import re
from collections.abc import Iterable

from orchestrator.model.preparation import Preparation

_NAMES = """
    package.json package-lock.json npm-shrinkwrap.json yarn.lock .yarnrc* pnpm-*.yaml .pnpmfile.*
    bun.lock* bunfig.toml deno.json* deno.lock .npmrc .nvmrc .node-version *.patch
    pyproject.toml setup.py setup.cfg uv.lock uv.toml poetry.lock poetry.toml pdm.lock pylock*.toml
    Pipfile* *requirements*.txt *requirements*.in *constraints*.txt environment*.y*ml pixi.*
    .python-version .tool-versions *mise.toml Cargo.toml Cargo.lock rust-toolchain* go.mod go.sum
    go.work Gemfile* *.gemspec composer.json composer.lock mix.exs mix.lock pom.xml *.gradle
    *.gradle.kts Package.swift Package.resolved *.csproj packages.lock.json pubspec.* Podfile*
    conanfile.* vcpkg.json .gitmodules *.tgz *.whl *.prisma
"""
_NAME = re.compile("|".join(map(fnmatch.translate, _NAMES.split())))
_RECIPES = {"make": ("Makefile", "makefile", "GNUmakefile"), "just": ("justfile", "Justfile")}


def any_decides(paths: Iterable[str], preparation: Preparation) -> bool:
    """Return whether one of these is a manifest, a lock file, or a file that the command names."""
    words = re.findall(r"""[^\s'"=;&|<>()]+""", preparation.install or preparation.setup or "")
    words += [name for word in words for name in _RECIPES.get(word, ())]
    # The command may change its folder first, so a name counts anywhere.
    named = {posixpath.basename(word) for word in words}
    for path in paths:
        folder, name = posixpath.split(path)
        if name in named or _NAME.fullmatch(name) or posixpath.basename(folder) == "requirements":
            return True
    return False
