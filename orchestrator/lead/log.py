"""A member's own log, as JSON lines."""

from contextlib import suppress
from pathlib import Path

import structlog


class _Appender:
    def __init__(self, path: Path) -> None:
        self._path = path

    def info(self, line: str) -> None:
        # A full disk is just what may be logged, and must not end the lead.
        with suppress(OSError), self._path.open("a", encoding="utf-8") as log:
            log.write(f"{line}\n")

    warning = error = info


def log_to(path: Path) -> None:
    structlog.configure(
        processors=[
            structlog.processors.add_log_level,
            structlog.processors.TimeStamper(fmt="iso"),
            structlog.processors.format_exc_info,
            structlog.processors.JSONRenderer(),
        ],
        logger_factory=lambda: _Appender(path),
    )
