"""Reading `swarm.toml` as TOML, without validating it."""

import re
from pathlib import Path
from typing import Any

from orchestrator.errors import BadInput

SETTINGS_NAME = "swarm.toml"
SETTINGS_LIMIT = 8 * 1024 * 1024


def read_toml(path: Path) -> tuple[str, dict[str, Any]]:
    import tomllib

    if not path.is_file():
        advice = "`swarmlead init` writes one, or name a plan folder with --plan"
        raise BadInput(f"{path} does not exist; {advice}")
    if path.stat().st_size > SETTINGS_LIMIT:
        raise BadInput(f"{path} is over the limit of {SETTINGS_LIMIT >> 20} MiB; split the plan")
    try:
        text = path.read_text(encoding="utf-8-sig")
        return text, tomllib.loads(text)
    except UnicodeDecodeError as error:
        raise BadInput(f"{path} is not UTF-8 (byte {error.start}); save it as UTF-8") from None
    except tomllib.TOMLDecodeError as error:
        raise BadInput(f"{path} is not valid TOML: {error}; {_remedy(text, error)}") from None
    except RecursionError:
        raise BadInput(f"{path} nests too deeply; no setting needs that") from None


def _remedy(text: str, error: Exception) -> str:
    """Say how to fix a syntax error, naming a look-alike such as a curly quote."""
    import unicodedata

    if place := re.search(r"at line (\d+), column (\d+)", str(error)):
        culprit = text.split("\n")[int(place[1]) - 1][int(place[2]) - 1 :][:1]
        if not culprit.isascii() and (name := unicodedata.name(culprit, "")):
            return f"that is a {name.lower()}, and outside its strings TOML takes only ASCII"
    return "correct the syntax there"
