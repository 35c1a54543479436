"""The variables of a replay: your toolchains, and none of your agents."""

import os
from pathlib import Path

_OWN_AGENTS = {"claude", "codex", "ak", "herdr"}
_OF_A_SESSION = ("SWARMLEAD_", "AGENTKIT_", "HERDR_")


def without_agents(folder: Path) -> str:
    """Your PATH, with links in `folder` standing in for each entry that has an agent.

    `init` starts any that it finds, to ask for its login.
    """
    entries = []
    for number, entry in enumerate(os.get_exec_path()):
        if any(os.path.lexists(Path(entry, name)) for name in _OWN_AGENTS):
            links = folder / str(number)
            links.mkdir(parents=True)
            for name in set(os.listdir(entry)) - _OWN_AGENTS:
                (links / name).symlink_to(Path(entry, name).absolute())
            entry = str(links)
        entries.append(entry)
    return os.pathsep.join(entries)


def own_variables() -> dict[str, str]:
    return {name: value for name, value in os.environ.items() if not name.startswith(_OF_A_SESSION)}


def offline_variables() -> dict[str, str]:
    """For a throw-away HOME with no network: the package managers use your caches."""
    home = Path.home()
    places = {
        "npm_config_cache": home / ".npm",
        "UV_CACHE_DIR": Path(os.environ.get("XDG_CACHE_HOME") or home / ".cache") / "uv",
        "CARGO_HOME": home / ".cargo",
        "RUSTUP_HOME": home / ".rustup",
    }
    return {name: os.environ.get(name) or str(path) for name, path in places.items()} | {
        "LANG": "C.UTF-8",
        "npm_config_offline": "true",
        "UV_OFFLINE": "1",
        "CARGO_NET_OFFLINE": "true",
    }
