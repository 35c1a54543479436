"""A scriptable interactive agent. It follows the convention in orchestrator/herdr/screens.py.

    python terminal_agent.py FOLDER [--run SNIPPET] [--swallow N] [--dialog-on-paste NAME]

Each submitted message is a turn: `sh -c SNIPPET` runs with the message on stdin and FOLDER in
TERMINAL_AGENT. Messages that come meanwhile wait. FOLDER may name variables, and holds:

    bytes     every byte received
    messages  every submitted message, as JSON lines
    show      while it exists, the screen that it names (see SCREENS), or else its own text
    answered  the dialogs that a key answered, one a line
    deaf      while it exists, input is thrown away, as by a CLI that is starting
    frozen    while it exists, input is left unread
    quit      once it exists, the program exits with the code in it

Ctrl-C exits too.
"""

import argparse
import codecs
import json
import os
import select
import subprocess
import sys
import tempfile
import termios
import tty
from collections import deque
from pathlib import Path

SCREENS = {
    "permission": "Do you want to proceed?\n> 1. Yes\n  2. No",
    "bypass": "Bypass Permissions mode\n> 1. No, exit\n  2. Yes, I accept",
    "login": "Select login method:\n> 1. Subscription\n  2. API key",
    "consent": "Do you accept the terms?\n> 1. Yes\n  2. No",
    "trust": "Do you trust the files in this folder?\n> 1. Yes\n  2. No",
    "payment": "Buy more credits?\n> 1. Yes\n  2. No",
    "usage_limit": "You've hit your usage limit · resets 7pm (UTC)\n\n> ",
    "starting": "Starting",
}
PASTE_START, PASTE_END = "\x1b[200~", "\x1b[201~"
_LONGEST_SHOWN = 400


class Controls:
    """A test's side of FOLDER."""

    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)

    def command(self, *options):
        return [sys.executable, str(Path(__file__).resolve()), str(self.folder), *options]

    def read(self, name):
        try:
            return (self.folder / name).read_bytes()
        except FileNotFoundError:
            return None

    def set(self, name, text=""):
        (self.folder / f"{name}.new").write_text(text, encoding="utf-8")
        (self.folder / f"{name}.new").replace(self.folder / name)

    def clear(self, name):
        (self.folder / name).unlink(missing_ok=True)

    def append(self, name, data):
        with (self.folder / name).open("ab") as log:
            log.write(data)

    @property
    def received(self):
        return self.read("bytes") or b""

    @property
    def messages(self):
        return [json.loads(line) for line in (self.read("messages") or b"").split(b"\n")[:-1]]

    @property
    def answered(self):
        return (self.read("answered") or b"").decode().splitlines()


class Agent:
    def __init__(self, options):
        self.options = options
        self.files = Controls(os.path.expandvars(options.folder))
        self.decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.unread = ""
        # Each paste or key: its text, and how it shows.
        self.draft = []
        self.history = ["Terminal agent"]
        self.waiting = deque()
        self.turn = None
        self.output = None
        self.drawn = None

    def run(self):
        while not (code := self.files.read("quit")):
            if code is not None:
                return 0
            self.work()
            self.draw()
            frozen = self.files.read("frozen") is not None
            ready = select.select([] if frozen else [0], [], [], 0.02)[0]
            if ready and self.files.read("frozen") is None:
                if not (data := os.read(0, 1 << 16)):
                    return 0
                deaf = self.files.read("deaf") is not None
                self.files.append("bytes", data)
                if not deaf:
                    self.take(self.decoder.decode(data))
        return int(code)

    @property
    def shown(self):
        return (self.files.read("show") or b"").decode().removesuffix("\n")

    def take(self, text):
        self.unread += text
        while self.unread:
            if self.unread.startswith(PASTE_START):
                pasted, ended, rest = self.unread.removeprefix(PASTE_START).partition(PASTE_END)
                if not ended:
                    return
                self.unread = rest
                self.paste(pasted)
            elif PASTE_START.startswith(self.unread):
                return
            else:
                key, self.unread = self.unread[0], self.unread[1:]
                self.press(key)

    def paste(self, text):
        if self.shown:
            return
        folded = f"[Pasted Content {len(text)} chars]"
        self.draft.append((text, folded) if len(text) > _LONGEST_SHOWN else (text, None))
        if self.options.dialog_on_paste:
            self.files.set("show", self.options.dialog_on_paste)
            self.options.dialog_on_paste = None

    def press(self, key):
        if key == "\x03":
            sys.exit(130)
        elif self.shown:
            if key in "\r12yn":
                self.files.append("answered", f"{self.shown.splitlines()[0]}\n".encode())
                self.files.clear("show")
        elif key == "\r":
            self.submit()
        elif key != "\x7f":
            self.draft.append((key, None))
        elif self.draft:
            text, folded = self.draft.pop()
            if text[:-1] and not folded:
                self.draft.append((text[:-1], None))

    def submit(self):
        if self.options.swallow:
            self.options.swallow -= 1
        elif message := "".join(text for text, _ in self.draft):
            self.draft = []
            self.files.append("messages", json.dumps(message).encode() + b"\n")
            self.say(message)
            if self.options.run:
                self.waiting.append(message)

    def say(self, text):
        self.history += [f"  {line}" for line in text.splitlines()]

    def work(self):
        if self.turn and self.turn.poll() is not None:
            with self.output:
                self.output.seek(0)
                self.say(self.output.read().decode(errors="replace"))
            self.turn = None
        if self.waiting and not self.turn and not self.shown:
            self.output = tempfile.TemporaryFile()  # noqa: SIM115
            with tempfile.TemporaryFile() as message:
                message.write(self.waiting.popleft().encode())
                message.seek(0)
                self.turn = subprocess.Popen(
                    ["sh", "-c", self.options.run],
                    stdin=message,
                    stdout=self.output,
                    stderr=self.output,
                    env=os.environ | {"TERMINAL_AGENT": str(self.files.folder)},
                )

    def draw(self):
        if shown := self.shown:
            foot = SCREENS.get(shown, shown)
        else:
            draft = "".join(folded or text for text, folded in self.draft).replace("\n", "↵")
            foot = "Working (esc to interrupt)\n" if self.turn else ""
            foot += "> " + (draft or "\x1b[2mType a message\x1b[0m")
        screen = "\n".join([*self.history[-15:], "", foot])
        if screen != self.drawn:
            self.drawn = screen
            _write("\x1b[H\x1b[J" + screen.replace("\n", "\r\n"))


def _write(text):
    sys.stdout.buffer.write(text.encode())
    sys.stdout.buffer.flush()


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("folder")
    parser.add_argument("--run", help="a shell snippet to run for each message")
    parser.add_argument("--swallow", type=int, default=0, help="ignore this many Enters")
    parser.add_argument("--dialog-on-paste", help="show this right after the first paste")
    agent = Agent(parser.parse_args())
    cooked = termios.tcgetattr(0)
    tty.setraw(0)
    _write("\x1b[?2004h")
    try:
        return agent.run()
    finally:
        _write("\x1b[?2004l\r\n")
        termios.tcsetattr(0, termios.TCSANOW, cooked)


if __name__ == "__main__":
    sys.exit(main())
