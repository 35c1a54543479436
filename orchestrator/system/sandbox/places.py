"""Where common tools keep their caches and their credentials."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path
from string import Template

# For each program, what it must be able to write. Where a variable may move a place, that comes
# first. Only downloads and build products are here: no folder of programs, and no configuration.
_CACHES = {
    "pip pip3": ["$PIP_CACHE_DIR/|$cache/pip/"],
    "uv": ["$UV_CACHE_DIR/|$XDG_CACHE_HOME/uv/", "$UV_PYTHON_INSTALL_DIR/|$data/uv/python/"],
    "poetry": ["$POETRY_CACHE_DIR/|$cache/pypoetry/"],
    "pdm": ["$cache/pdm/"],
    "hatch": ["$cache/hatch/", "$data/hatch/env/"],
    "pipenv": ["$cache/pipenv/", "$data/virtualenvs/"],
    "tox nox virtualenv": ["$cache/virtualenv/", "$data/virtualenv/"],
    "pre-commit": ["$PRE_COMMIT_HOME/|$XDG_CACHE_HOME/pre-commit/"],
    "npm": ["$npm_config_cache/|$NPM_CONFIG_CACHE/|$HOME/.npm/", "$cache/node-gyp/"],
    "corepack": ["$COREPACK_HOME/|$XDG_CACHE_HOME/node/corepack/"],
    "yarn": ["$YARN_CACHE_FOLDER/|$cache/yarn/", "$HOME/.yarn/berry/"],
    "pnpm": ["$PNPM_HOME/store/|$data/pnpm/store/", "$cache/pnpm/"],
    "bun": ["$HOME/.bun/install/cache/"],
    "deno": ["$DENO_DIR/|$cache/deno/"],
    "playwright": ["$cache/ms-playwright/", "$cache/puppeteer/", "$cache/Cypress/"],
    "cargo": [
        "$CARGO_HOME/registry/",
        "$CARGO_HOME/git/",
        "$CARGO_HOME/.package-cache",
        "$CARGO_HOME/.package-cache-mutate",
    ],
    "sccache": ["$SCCACHE_DIR/|$cache/sccache/"],
    "ccache": ["$CCACHE_DIR/|$cache/ccache/"],
    "go": ["$GOCACHE/|$cache/go-build/", "$GOMODCACHE/|$GOPATH/pkg/|$HOME/go/pkg/"],
    "golangci-lint": ["$cache/golangci-lint/"],
    "mvn": ["$HOME/.m2/repository/", "$HOME/.m2/wrapper/"],
    "gradle": [
        f"$GRADLE_USER_HOME/{name}/"
        for name in ("caches", "daemon", "jdks", "native", "notifications", "wrapper", ".tmp")
    ],
    "dotnet": ["$NUGET_PACKAGES/|$HOME/.nuget/packages/", "$data/NuGet/"],
    "composer": ["$COMPOSER_CACHE_DIR/|$cache/composer/"],
    "bundle": ["$HOME/.bundle/cache/"],
    "mix": ["$HOME/.hex/packages/"],
    "swift": ["$cache/org.swift.swiftpm/", "$cache/clang/"],
    "zig": ["$XDG_CACHE_HOME/zig/"],
}
# A wrapper in the repository stands for a program that is not installed.
_WRAPPERS = {"mvn": "mvnw", "gradle": "gradlew"}
_BROWSERS = ("google-chrome", "chromium", "BraveSoftware", "microsoft-edge", "vivaldi", "mozilla")
_BROWSERS_OF_MACOS = ("Google/Chrome", "Chromium", "BraveSoftware", "Microsoft Edge", "Firefox")
_BROWSERS_OF_FLATPAK = ("org.mozilla.firefox", "com.google.Chrome", "org.chromium.Chromium")
_CREDENTIALS = [
    *(f"$HOME/.{name}" for name in ("ssh", "gnupg", "aws", "azure", "kube", "oci", "netrc")),
    *(f"$HOME/.{name}" for name in ("git-credentials", "pgpass", "pypirc", "vault-token")),
    *(f"$HOME/.{name}" for name in ("password-store", "docker/config.json", "gem/credentials")),
    *(f"$XDG_CONFIG_HOME/{name}" for name in ("gh", "hub", "glab-cli", "gcloud", "doctl", "op")),
    *(f"$XDG_CONFIG_HOME/{name}" for name in ("git/credentials", "github-copilot", "rclone")),
    "$HOME/.terraform.d/credentials.tfrc.json",
    "$HOME/.local/share/keyrings",
    "$HOME/Library/Keychains",
    # A browser keeps cookies and passwords, and the address of `swarmlead web` with its token.
    *(f"$XDG_CONFIG_HOME/{name}" for name in _BROWSERS),
    *(f"$HOME/Library/Application Support/{name}" for name in _BROWSERS_OF_MACOS),
    *(f"$HOME/{name}" for name in (".mozilla", "Library/Safari", "snap/firefox", "snap/chromium")),
    *(f"$HOME/.var/app/{name}" for name in _BROWSERS_OF_FLATPAK),
    "$XDG_CACHE_HOME/huggingface/token",
    "$CARGO_HOME/credentials",
    "$CARGO_HOME/credentials.toml",
    "$GH_CONFIG_DIR",
    "$GNUPGHOME",
    "$KUBECONFIG",
    "$CLOUDSDK_CONFIG",
    "$AZURE_CONFIG_DIR",
    "$PGPASSFILE",
    "$AWS_SHARED_CREDENTIALS_FILE",
    "$GOOGLE_APPLICATION_CREDENTIALS",
    # Through these sockets a command could act with all of the developer's rights.
    "$SSH_AUTH_SOCK",
    "$HERDR_SOCKET_PATH",
    *(f"$XDG_RUNTIME_DIR/{name}" for name in ("bus", "systemd", "gnupg", "keyring", "podman")),
    "$XDG_RUNTIME_DIR/docker.sock",
    "$HOME/.docker/run",
    "/var/run/docker.sock",
]
# A name with an extension, or one such as `.toolrc` or `.tool_history`.
_FILE_NAME = re.compile(r".+\.[A-Za-z]\w+|\..+(rc|history)")


def caches(env: Mapping[str, str], repository: Path) -> list[Path]:
    """Return the caches, and create an installed tool's, as it could not in the sandbox."""
    found = []
    for programs, places in _CACHES.items():
        installed = any(shutil.which(name, path=env.get("PATH")) for name in programs.split())
        used = installed or (programs in _WRAPPERS and (repository / _WRAPPERS[programs]).exists())
        for choices in places:
            place = next(expanded([choices], env), None)
            if place and (os.path.exists(place) or (used and make(place))):
                found.append(Path(place))
    return found


def credentials(env: Mapping[str, str]) -> list[Path]:
    return list(map(Path, expanded(_CREDENTIALS, env)))


def make(place: str) -> bool:
    """Make a folder if the name ends in a slash, and otherwise a file. True if it is there."""
    with suppress(OSError):
        os.makedirs(os.path.dirname(place), exist_ok=True)
        if not os.path.lexists(place):
            Path(place).touch()
    return os.path.exists(place)


def make_allowed(entry: str) -> bool:
    """Like `make`, for an entry of `sandbox.allow`, where a folder may lack its slash."""
    if os.path.lexists(entry) or entry.endswith((".sock", ".socket")):
        # A file in a socket's place would keep its server from starting.
        return os.path.exists(entry)
    return make(entry if is_named_as_file(entry) else os.path.join(entry, ""))


def is_named_as_file(path: str) -> bool:
    return bool(_FILE_NAME.fullmatch(os.path.basename(path)))


def expanded(templates: Iterable[str], env: Mapping[str, str]) -> Iterator[str]:
    """Yield the paths with variables filled in. Of `a|b`, it is the first whose variable is set."""
    home = env.get("HOME") or str(Path.home())
    values = {
        "HOME": home,
        "XDG_CACHE_HOME": f"{home}/.cache",
        "XDG_CONFIG_HOME": f"{home}/.config",
        "XDG_DATA_HOME": f"{home}/.local/share",
        "XDG_STATE_HOME": f"{home}/.local/state",
        "CARGO_HOME": f"{home}/.cargo",
        "GRADLE_USER_HOME": f"{home}/.gradle",
    } | {name: value for name, value in env.items() if value.startswith("/")}
    on_mac = sys.platform == "darwin"
    values["cache"] = f"{home}/Library/Caches" if on_mac else values["XDG_CACHE_HOME"]
    values["data"] = values["XDG_DATA_HOME"]
    for template in templates:
        for choice in template.split("|"):
            with suppress(KeyError):
                yield Template(choice).substitute(values)
                break
