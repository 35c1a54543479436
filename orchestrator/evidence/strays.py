"""Finds in a changed file what should not land unless the developer says that it is meant."""

import posixpath
import re
from collections.abc import Iterable, Mapping

from handoff.secrets import find_secret, redact

LARGEST_FILE = 5 * 2**20
_MARKER = re.compile(r"^(?:<{7}|>{7}) \S.*", re.M)
_TOKEN = re.compile(r"[\w.-]{20,}")
# Encoded data holds the shape of a short key by chance.
_DATA = re.compile(r"[A-Za-z0-9+/]{400,}")
_PRIVATE_KEY = re.compile(r"PRIVATE KEY(?: BLOCK)?-----(?:\\[nr]|[\s\"'+]|\S+: .*)*([\w+/]{40,})")
_ENV_FILE = re.compile(r"(\.env(\..+)?|.+\.env|\.envrc)(?<!example)(?<!sample)(?<!template)")
_RANDOM_VALUE = re.compile(r"(?=.*[0-9])(?=.*[A-Za-z])\S{16,}")


def has_new_markers(old: str, new: str) -> bool:
    return not set(_MARKER.findall(new)) <= set(_MARKER.findall(old))


def new_secret(path: str, text: str, before: Iterable[str], own: Mapping[str, str]) -> str | None:
    """Return the kind of a secret that `text` has, and that none of the files `before` had.

    `own` has the variables of the developer's secrets.
    """
    found = dict.fromkeys(_PRIVATE_KEY.findall(text), "a private key")
    for token in set(_TOKEN.findall(_DATA.sub("", text))):
        if redact(token).startswith("<"):
            found[token.rstrip(".")] = find_secret(token) or ""
    for value in filter(text.__contains__, own.values()):
        if _RANDOM_VALUE.fullmatch(value) and find_secret(value, own):
            found.setdefault(value, "a secret from your variables")
    # In code, a secret's name is mostly given another variable or a dummy.
    for line in text.splitlines() if _ENV_FILE.fullmatch(posixpath.basename(path)) else ():
        if _RANDOM_VALUE.fullmatch(line.partition("=")[2].strip()) and (kind := find_secret(line)):
            found[line] = kind
    earlier = list(before) if found else []
    fresh = (kind for key, kind in sorted(found.items()) if not any(key in old for old in earlier))
    return next(fresh, None)


def leaves_repository(link: str, target: str) -> bool:
    reached = posixpath.normpath(posixpath.join(posixpath.dirname(link), target))
    return reached.split("/")[0] in ("", "..", ".git")
