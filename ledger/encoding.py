"""DWP's JSON encodings and digests, and the limits on what is parsed."""

import hashlib
import json
import math
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from ledger.errors import LedgerError

Json = dict[str, Any]

MAX_DOCUMENT_BYTES = 8 * 2**20
MAX_EVENT_BYTES = 2**20
MAX_NESTING = 32


def canonical(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, separators=(",", ":"), allow_nan=False).encode()


def pretty(value: object) -> bytes:
    return json.dumps(value, sort_keys=True, indent=2, allow_nan=False).encode() + b"\n"


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def timestamp() -> str:
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def plain(value: object, what: str, depth: int = 0) -> Any:
    """A private copy of `value` that holds only JSON data within the nesting limit."""
    if isinstance(value, Mapping | list | tuple) and depth >= MAX_NESTING:
        raise _too_deep(what)
    if isinstance(value, Mapping):
        return {str(key): plain(item, what, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [plain(item, what, depth + 1) for item in value]
    if isinstance(value, float) and not math.isfinite(value):
        raise LedgerError(f"{what} holds {value}, which is not a JSON number")
    if value is None or isinstance(value, str | int | float):
        return value
    raise LedgerError(f"{what} holds a {type(value).__name__}, which is not JSON data")


def parse(text: bytes | str, what: str) -> Any:
    try:
        return plain(json.loads(text), what)
    except RecursionError:
        raise _too_deep(what) from None
    except ValueError as error:
        raise LedgerError(f"{what} is not valid JSON: {error}") from None


def parse_object(text: bytes | str, what: str) -> Json:
    value = parse(text, what)
    if not isinstance(value, dict):
        raise LedgerError(f"{what} must be a JSON object")
    return value


def read_document(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_DOCUMENT_BYTES + 1)
    except OSError as error:
        raise LedgerError(f"cannot read {path}: {error.strerror}") from error
    if len(data) > MAX_DOCUMENT_BYTES:
        raise LedgerError(f"{path} is larger than the limit of {MAX_DOCUMENT_BYTES} bytes")
    return data


def read_object(path: Path) -> Json:
    return parse_object(read_document(path), str(path))


def _too_deep(what: str) -> LedgerError:
    return LedgerError(f"{what} is nested deeper than the limit of {MAX_NESTING} levels")
