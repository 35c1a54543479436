"""Stand-ins for the programs that show a desktop notification. They only note their arguments."""

import shlex

from orchestrator.lead.delivery.desktop import OFF


class Desktop:
    def __init__(self, project, then=""):
        """Turn the project's notifications on. Each program runs `then` once it has been noted."""
        self._heard, folder = project.shared / "notified", project.shared / "desktop"
        folder.mkdir()
        note = f"printf '%s\\0' \"$@\" '\n' >> {shlex.quote(str(self._heard))}"
        for name in ("notify-send", "osascript"):
            (folder / name).write_text(f"#!/bin/sh\n{note}\n{then}\n")
            (folder / name).chmod(0o755)
        project.env |= {
            OFF: "",
            "PATH": f"{folder}:{project.env['PATH']}",
            "DBUS_SESSION_BUS_ADDRESS": f"unix:path={folder}/no-bus",
        }

    def shown(self):
        """The title and the body of each notification."""
        calls = self._heard.read_text().split("\0\n\0")[:-1] if self._heard.exists() else []
        return [tuple(call.split("\0")[-2:]) for call in calls]

    def titles(self):
        return [title.removeprefix("swarmlead: ") for title, _ in self.shown()]
