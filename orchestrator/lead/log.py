"""Logs the problems of a lead or a deputy, as JSON lines."""

import os
from contextlib import suppress
from pathlib import Path

LIMIT = 2**20
_file = Path(os.devnull)


def log_to(path: Path) -> None:
    global _file
    _file = path
    _rotate()


def _rotate() -> None:
    with suppress(OSError):
        if _file.stat().st_size > LIMIT:
            _file.replace(f"{_file}.1")


def log(event: str, **fields: object) -> None:
    # Most leads log nothing, and loading it takes a fifth of a deputy's start.
    import structlog

    processors: list[structlog.typing.Processor] = [
        structlog.processors.TimeStamper(fmt="iso"),
        structlog.processors.JSONRenderer(),
    ]
    _rotate()
    # A full disk is just what may be logged, and must not end the lead.
    with suppress(OSError), _file.open("a", encoding="utf-8") as file:
        structlog.wrap_logger(structlog.WriteLogger(file), processors).warning(event, **fields)
