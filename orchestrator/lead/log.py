"""The errors that a member expects from the world, and its log of them as JSON lines."""

import json
import logging
import os
from contextlib import closing, suppress
from datetime import UTC, datetime
from io import TextIOWrapper
from logging.handlers import RotatingFileHandler
from pathlib import Path

from handoff import HandoffError
from ledger import LedgerError
from orchestrator.errors import CommandError
from orchestrator.system.files import open_log

EXPECTED_ERRORS = (CommandError, HandoffError, LedgerError, OSError)
LIMIT = 2**20
_file = Path(os.devnull)


class _PrivateLog(RotatingFileHandler):
    def _open(self) -> TextIOWrapper:
        return TextIOWrapper(open_log(Path(self.baseFilename)), encoding="utf-8")


def log_to(path: Path) -> None:
    global _file
    # A full disk is just what may be logged, and must not end the lead.
    _file, logging.raiseExceptions = path, False
    # Members also print their errors there, so it may have grown without a call of `log`.
    with suppress(OSError), _opened() as handler:
        if handler.shouldRollover(logging.makeLogRecord({})):
            handler.doRollover()


def log(event: str, **fields: object) -> None:
    line = json.dumps({**fields, "event": event, "timestamp": datetime.now(UTC).isoformat()})
    with suppress(OSError), _opened() as handler:
        handler.emit(logging.makeLogRecord({"msg": line}))


def _opened() -> closing[RotatingFileHandler]:
    """It is opened for each line, because another member may have rotated the file."""
    return closing(_PrivateLog(_file, maxBytes=LIMIT, backupCount=1))
