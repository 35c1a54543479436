"""Finding and removing credentials in text. Standard library only, and linear in the text."""

import re
from collections.abc import Iterator, Mapping

__all__ = ["find_secret", "redact", "redact_code"]

# Starts with "<", which no assigned value may, so redacted text passes `find_secret`.
_MARK = "<redacted>"
_SHORTEST_VALUE = 8
_NAME_ENDINGS = ("_API_KEY", "_TOKEN", "_SECRET", "_SECRET_KEY", "_ACCESS_KEY", "_PASSWORD")
# Development set-ups use these as passwords, and text has them for other reasons too.
_STOCK_PASSWORDS = frozenset(
    "postgres postgresql rabbitmq minioadmin keycloak localstack localhost wordpress "  # noqa: SIM905
    "password changeme changeit development 12345678".split()
)
_PUBLIC_NAME_ENDINGS = ("USER", "USERNAME", "_DB", "DB_NAME", "DATABASE")

# Words such as "task-" end in "sk-" too. In logs a key may follow an escape or a colour code.
_SK = r"sk-(?:(?<![A-Za-z0-9]sk-)|(?<=\\[nrt]sk-)|(?<=[0-9]msk-))"
# `$NAME`, `<name>` and `{name}` stand for a value without giving it.
_VALUE = r"""(?<=")[^"\n$<{]{8,}+(?=")|(?<=')[^'\n$<{]{8,}+(?=')|[^\s"'$<{]{8}[^\s"']*"""

# Group 1 of each pattern is the part to remove.
_SHAPES = {
    "a private key": (
        r"(?s)(-----BEGIN [A-Z ]{0,40}PRIVATE KEY(?: BLOCK)?-----"
        r".*?(?:-----END [A-Z ]{0,60}-----|\Z))"
    ),
    "a GitHub token": r"(gh[oprsu]_[A-Za-z0-9]{36,}|github_pat_[A-Za-z0-9_]{40,})",
    "an Anthropic key": rf"({_SK}ant-[A-Za-z0-9_-]{{20,}})",
    "an OpenAI key": rf"({_SK}(?:(?:proj|svcacct|admin)-[A-Za-z0-9_-]{{20,}}|[A-Za-z0-9]{{32,}}))",
    "a Slack token": r"(xox[aboprs]-[A-Za-z0-9-]{10,})",
    "an AWS access key": r"(AKIA[A-Z0-9]{16}[A-Za-z0-9]*)",
    "a Google API key": r"(AIza[A-Za-z0-9_-]{35})",
    "a GitLab token": r"(glpat-[A-Za-z0-9_-]{20,})",
    "an npm or PyPI token": r"(npm_[A-Za-z0-9]{36}|pypi-AgE[A-Za-z0-9_-]{50,})",
    "a Stripe key": r"(k_live_(?<=[sr]k_live_)[A-Za-z0-9]{20,})",
    "a signed web token": r"(eyJ(?<![\w-]eyJ)[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]{16,})",
    "a value assigned to a secret's name": (
        rf"""(?:{"|".join(_NAME_ENDINGS)})["']?\s*+[=:]\s*+["']?({_VALUE})"""
    ),
}

# In code, a name is often given a call or another name, and a key's header is often only named.
_CODE = r"[\w.]*+[(\[]|[A-Za-z_]\w*+(?:\.[A-Za-z_]++)++(?!\w)"
_SHAPES_IN_CODE = {kind: shape for kind, shape in _SHAPES.items() if kind != "a private key"} | {
    "a value assigned to a secret's name": (
        rf"""(?:{"|".join(_NAME_ENDINGS)})["']?[ \t]*+[=:][ \t]*+(?!{_CODE})["']?({_VALUE})"""
    )
}
_KEY_DATA = r"[A-Za-z0-9/][A-Za-z0-9+/]{39,}=*"


def find_secret(text: str, env: Mapping[str, str] | None = None) -> str | None:
    """The kind of a secret in `text`, such as "a GitHub token", or None. Never its value."""
    return next((kind for kind, _, _ in _secrets(text, env)), None)


def redact(text: str, env: Mapping[str, str] | None = None) -> str:
    """`text` with `<redacted>` in place of everything that `find_secret` would report."""
    redacted = _without_secrets(text, env)
    # Cutting one secret out can lay bare the edge of another that touched it.
    return text if redacted == text else _without_secrets(redacted, env)


def redact_code(text: str, env: Mapping[str, str] | None = None) -> str:
    """As `redact`, for code or a patch that someone must still be able to judge line by line."""
    text = re.sub(_SHAPES["a private key"], lambda key: re.sub(_KEY_DATA, _MARK, key[0]), text)
    return _without_secrets(_without_secrets(text, env, _SHAPES_IN_CODE), env, _SHAPES_IN_CODE)


def _without_secrets(
    text: str, env: Mapping[str, str] | None, shapes: Mapping[str, str] = _SHAPES
) -> str:
    pieces: list[str] = []
    position = 0
    for start, end in sorted((start, end) for _, start, end in _secrets(text, env, shapes)):
        if start >= position:
            pieces += text[position:start], _MARK
        position = max(position, end)
    return "".join([*pieces, text[position:]])


def _secrets(
    text: str, env: Mapping[str, str] | None, shapes: Mapping[str, str] = _SHAPES
) -> Iterator[tuple[str, int, int]]:
    for kind, pattern in shapes.items():
        for match in re.finditer(pattern, text):
            yield kind, *match.span(1)
    for name, padded in (env or {}).items():
        value = padded.strip()
        is_secret = name.endswith(_NAME_ENDINGS) and len(value) >= _SHORTEST_VALUE
        if is_secret and value not in _MARK and not _is_public(value, env or {}):
            for match in re.finditer(re.escape(value), text):
                yield f"the value of {name}", *match.span()


def _is_public(value: str, env: Mapping[str, str]) -> bool:
    """Whether a password is a stock one, or also the name of a user or a database."""
    names = (each for name, each in env.items() if name.endswith(_PUBLIC_NAME_ENDINGS))
    return value.lower() in _STOCK_PASSWORDS or value in names
