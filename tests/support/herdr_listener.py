"""A program for a pane that records what reaches it: `herdr_listener.py LOG [paste] [TEXT]`.

It appends its raw input to LOG, and the name of each ending signal, which it survives, to
LOG.signals. It shows TEXT, and then `listening`.
"""

import os
import signal
import sys
import tty


def append(path, data):
    with open(path, "ab") as file:
        file.write(data)


def main(log, mode="plain", text=""):
    def note(number, _):
        append(f"{log}.signals", f"{signal.Signals(number).name} ".encode())

    signal.signal(signal.SIGHUP, note)
    signal.signal(signal.SIGTERM, note)
    tty.setraw(0)
    append(log, b"")
    append(f"{log}.pid", str(os.getpid()).encode())
    switch = "\x1b[?2004h" if mode == "paste" else ""
    os.write(1, f"{switch}\x1b[2J\x1b[H{text}\nlistening".replace("\n", "\r\n").encode())
    try:
        while data := os.read(0, 1 << 16):
            append(log, data)
    finally:
        while True:
            signal.pause()


if __name__ == "__main__":
    main(*sys.argv[1:])
