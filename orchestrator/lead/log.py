"""A member's own log of trouble, as JSON lines."""

import os
from contextlib import suppress
from pathlib import Path

_file = Path(os.devnull)


def log_to(path: Path) -> None:
    global _file
    _file = path


def log(event: str, **fields: object) -> None:
    # Most leads log nothing, and loading it takes a fifth of a deputy's start.
    import structlog

    processors: list[structlog.typing.Processor] = [
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ]
    # A full disk is just what may be logged, and must not end the lead.
    with suppress(OSError), _file.open("a", encoding="utf-8") as file:
        structlog.wrap_logger(structlog.WriteLogger(file), processors).warning(event, **fields)
