"""Lets a database of any encoding hold any text. A character that it lacks is stored escaped."""

import codecs
import json
import re
from typing import Any

import psycopg
from psycopg.abc import Buffer
from psycopg.adapt import Dumper, Loader
from psycopg.types.json import Jsonb
from psycopg.types.string import StrDumperUnknown

# An escape is DEL and a code point. JSON takes that as it is, and no synced file's name has it.
_ESCAPE = re.compile("\x7f([0-9a-f]{6})")
_NOT_PLAIN = re.compile("[^\x00-\x7e]")


def hold_any_text(connection: psycopg.Connection[Any]) -> None:
    """The connection's `client_encoding` must be UTF8."""
    connection.adapters.register_dumper(str, _TextDumper)
    connection.adapters.register_dumper(Jsonb, _JsonDumper)
    connection.adapters.register_loader("text", _TextLoader)
    connection.adapters.register_loader("jsonb", _JsonLoader)


class _TextDumper(StrDumperUnknown):
    def dump(self, obj: str) -> Buffer | None:
        return super().dump(_escaped(obj, self))


class _JsonDumper(Dumper):
    oid = psycopg.adapters.types["jsonb"].oid

    def dump(self, obj: Jsonb) -> bytes:
        # A SQL_ASCII database refuses JSON's own escapes for what is not ASCII.
        return _escaped(json.dumps(obj.obj, ensure_ascii=False), self).encode()


class _TextLoader(Loader):
    def load(self, data: Buffer) -> str:
        return _unescaped(data)


class _JsonLoader(Loader):
    def load(self, data: Buffer) -> Any:
        return json.loads(_unescaped(data))


def _escaped(text: str, dumper: Dumper) -> str:
    def stored(found: re.Match[str]) -> str:
        assert dumper.connection is not None
        codec = _codec(dumper.connection.info.parameter_status("server_encoding") or "")
        fits = found[0] != "\x7f" and found[0].encode(codec, "ignore")
        return found[0] if fits else f"\x7f{ord(found[0]):06x}"

    return _NOT_PLAIN.sub(stored, text)


def _unescaped(data: Buffer) -> str:
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)), str(data, "utf-8"))


def _codec(encoding: str) -> str:
    """Return Python's name for a server's encoding. SQL_ASCII keeps whatever it is given."""
    name = encoding.replace("SQL_ASCII", "utf-8").replace("WIN", "cp").replace("KOI8", "koi8-")
    try:
        return codecs.lookup(name).name
    except LookupError:
        return "ascii"
