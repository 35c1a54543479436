"""Gives the name of this machine in a plan that several hosts share."""

import os
import re

from orchestrator.errors import BadInput

HOST_NAME = r"[A-Za-z0-9][A-Za-z0-9._-]{0,55}"


def this_host() -> str:
    in_herdr = os.environ.get("HERDR_PEERS_SELF", "").partition(":")[0]
    name = os.environ.get("SWARMLEAD_HOST") or in_herdr or os.uname().nodename.partition(".")[0]
    # Herdr calls each reader's own machine `local`.
    if not re.fullmatch(HOST_NAME, name) or name == "local":
        raise BadInput(
            f"{name[:60]!r} is no name for a host; set SWARMLEAD_HOST to one like `desk`"
        )
    return name
