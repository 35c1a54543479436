"""Builds the command that shows a notification on this machine's desktop."""

import html
import os
import shutil
import sys
from collections.abc import Callable, Mapping
from functools import partial

# It does not start with SWARMLEAD_, so that child plans and rehearsals inherit it.
OFF = "NO_DESKTOP_NOTIFY"
_APP = "swarmlead"
_BUS_NAME = "org.freedesktop.Notifications"
_APPLESCRIPT = (
    "on run argv",
    "display notification (item 2 of argv) with title (item 1 of argv)",
    "end run",
)

# It takes a title and a body, and returns a program with its arguments.
Notifier = Callable[[str, str], list[str]]


def find_notifier(env: Mapping[str, str], platform: str = sys.platform) -> Notifier | None:
    """Return None if there is no desktop, or no program to reach it with."""
    if env.get(OFF):
        return None
    if platform == "darwin":
        choices = {"osascript": _osascript}
    else:
        choices = {"notify-send": _notify_send, "gdbus": _gdbus} if _has_bus(env) else {}
    for name, command in choices.items():
        if program := shutil.which(name, path=env.get("PATH", os.defpath)):
            return partial(command, os.path.abspath(program))
    return None


def _has_bus(env: Mapping[str, str]) -> bool:
    """Without one, these programs may start a session bus of their own, which would stay."""
    runtime = env.get("XDG_RUNTIME_DIR")
    return bool(
        env.get("DBUS_SESSION_BUS_ADDRESS") or (runtime and os.path.exists(f"{runtime}/bus"))
    )


def _osascript(program: str, title: str, body: str) -> list[str]:
    script = (word for line in _APPLESCRIPT for word in ("-e", line))
    return [program, *script, "--", _utf8(title), _utf8(body)]


def _notify_send(program: str, title: str, body: str) -> list[str]:
    # It expands backslash escapes in the body.
    body = _without_markup(body).replace("\\", "\\\\")
    return [program, f"--app-name={_APP}", "--", _utf8(title), _utf8(body)]


def _gdbus(program: str, title: str, body: str) -> list[str]:
    target = ["--dest", _BUS_NAME, "--object-path", "/org/freedesktop/Notifications"]
    app, icon, title, body = map(_gvariant, (_APP, "", title, _without_markup(body)))
    # The types are spelled out, as a server need not describe its methods.
    values = [app, "uint32 0", icon, title, body, "@as []", "@a{sv} {}", "int32 -1"]
    return [program, "call", "--session", *target, "--method", f"{_BUS_NAME}.Notify", *values]


def _without_markup(body: str) -> str:
    """A desktop reads tags, links and images in the body, though not in the title."""
    return html.escape(body, quote=False)


def _gvariant(text: str) -> str:
    plain = (c if " " <= c <= "~" and c not in '"\\' else f"\\U{ord(c):08x}" for c in text)
    return f'"{"".join(plain)}"'


def _utf8(text: str) -> str:
    """Return an argument that reaches the program as UTF-8 in any locale."""
    return os.fsdecode(text.encode(errors="replace"))
