"""The least that an interactive agent needs: an input line that takes pastes and Enter."""

import os
import queue
import threading
import tty

START, END = b"\x1b[200~", b"\x1b[201~"


class Terminal:
    def __init__(self) -> None:
        self.messages: queue.SimpleQueue[str] = queue.SimpleQueue()
        self._status, self._draft = "Scripted agent", ""
        self._lock = threading.Lock()
        tty.setcbreak(0)
        print("\x1b[?2004h", end="")
        self.show(self._status)
        threading.Thread(target=self._read, daemon=True).start()

    def show(self, status: str) -> None:
        with self._lock:
            self._status = status
            draft = f"[Pasted Content {len(self._draft)} chars]" if self._draft else ""
            print(f"\x1b[H\x1b[J{status}\n> {draft}", end="", flush=True)

    def _read(self) -> None:
        unread = b""
        while data := os.read(0, 1 << 16):
            unread += data
            while unread and not START.startswith(unread):
                if not unread.startswith(START):
                    key, unread = unread[:1], unread[1:]
                    if key in b"\r\n" and self._draft:
                        self.messages.put(self._draft)
                        self._draft = ""
                elif END in unread:
                    pasted, _, unread = unread.removeprefix(START).partition(END)
                    self._draft += pasted.decode()
                else:
                    break
            self.show(self._status)
