"""Taking secrets out of a stream of output, before any of it is stored."""

import json
import re
from collections.abc import Mapping

from handoff.secrets import redact

_SECRET_NAME = re.compile(
    r"(^|_)(TOKEN|SECRET|SECRETS|CREDENTIALS?|PAT|PASS|PWD(?<!^PWD)|AUTH|DSN)(_|$)"
    r"|PASSWORD|PASSWD|PASSPHRASE|API_?KEY|AUTHTOKEN|_KEY(_ID|_BASE)?$",
    re.IGNORECASE,
)
_URL_LOGIN = re.compile(r"://([^/@\s:]*+):([^/@\s]++)@")
# A log may show secrets whose values we were never given, such as those of a copied `.env`.
# These shapes are too common in briefs for `redact`. Group 1 of each is the part that stays, and
# `$NAME`, `<name>` and `{name}` are not values.
_URL_PASSWORD = re.compile(r"""(://[^/@\s:"]*+:)(?![$<{])[^/@\s"]++(?=@)""")
_ASSIGNMENT = re.compile(
    r"""((?:TOKEN|SECRET|PASSWORD|PASSWD|PASSPHRASE|APIKEY|_KEY)=(?:\\?["'])?+)(?![$<{=])"""
    r"""(?:(?<=")[^"\n]{8,}+|(?<=')[^'\n]{8,}+|[^\s"']{8,}+)"""
)
_KEY_BEGINS = re.compile(r"-----BEGIN [A-Z ]*PRIVATE KEY(?!.*-----END)")
# After a prefix such as a line number, the body of a key is one long word.
_KEY_GOES_ON = re.compile(r"[A-Za-z0-9+/=]{16,}\s*$|^[A-Za-z0-9+/=]*\s*$|^[\w-]+: ")
# A longer line is stored in pieces, of which the end waits for the rest of a secret.
_LONGEST_LINE, _OVERLAP = 4 * 2**20, 4096
_ERRORS = "surrogateescape"


def is_secret_name(name: str) -> bool:
    return bool(_SECRET_NAME.search(name))


def known_secrets(env: Mapping[str, str]) -> dict[str, str]:
    """The secret values among these variables, under names that `redact` takes for secrets."""
    logins = [login for value in env.values() for login in _URL_LOGIN.findall(value)]
    values = {password for _, password in logins}
    # `redact` spares a password that is also the name of a user.
    users = {f"{number}_USER": user for number, (user, _) in enumerate(logins)}
    for name, value in env.items():
        # A path only says where a secret is.
        if is_secret_name(name.rpartition(" ")[2]) and not re.fullmatch(r"(/[\w.@-]+){2,}", value):
            values |= {*value.splitlines(), json.dumps(value)[1:-1]}
    return {**env, **users, **{f"{number}_SECRET": value for number, value in enumerate(values)}}


class Mask:
    """It holds a line back until its end, as a secret may arrive in two pieces."""

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self._secrets = known_secrets(secrets)
        self._waiting = bytearray()
        self._in_key = False

    def feed(self, chunk: bytes) -> bytes:
        ended, newline, rest = chunk.rpartition(b"\n")
        if newline:
            whole, self._waiting = self._waiting + ended + newline, bytearray(rest)
            return self._masked(whole)
        self._waiting += chunk
        if len(self._waiting) <= _LONGEST_LINE:
            return b""
        masked = self.finish()
        self._waiting += masked[-_OVERLAP:]
        return masked[:-_OVERLAP]

    def finish(self) -> bytes:
        whole, self._waiting = self._waiting, bytearray()
        return self._masked(whole)

    def _masked(self, data: bytearray) -> bytes:
        text = data.decode(errors=_ERRORS)
        if self._in_key or self._redact(text) != text:
            text = "\n".join(map(self._line, text.split("\n")))
        return text.encode(errors=_ERRORS)

    def _redact(self, text: str) -> str:
        text = redact(text, self._secrets)
        for shape in (_URL_PASSWORD, _ASSIGNMENT):
            text = shape.sub(r"\1<redacted>", text)
        return text

    def _line(self, line: str) -> str:
        if self._in_key and _KEY_GOES_ON.search(line[-200:]):
            return ""
        self._in_key = bool(_KEY_BEGINS.search(line))
        if (masked := self._redact(line)) == line or not line.startswith("{"):
            return masked
        # An agent's events must stay JSON, so that `logs` can show them.
        try:
            return json.dumps(self._within(json.loads(line)))
        except (ValueError, RecursionError):
            return masked

    def _within(self, value: object, name: str = "") -> object:
        if isinstance(value, dict):
            return {self._redact(key): self._within(each, key) for key, each in value.items()}
        if isinstance(value, list):
            return [self._within(each) for each in value]
        if isinstance(value, str):
            # With its name, which may be all that marks it as a secret.
            named = self._redact(f"{name}={value}")
            return named.removeprefix(f"{name}=")
        return value
