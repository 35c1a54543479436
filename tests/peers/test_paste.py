import os
import random
import signal
import subprocess
import sys
import termios
import tracemalloc

import pytest

from orchestrator.herdr.peers.paste import Dropped, PasteReader, listening
from orchestrator.model.wire import MAX_BYTES

OPEN, CLOSE = b"\x1b[200~", b"\x1b[201~"


def pasted(text):
    return OPEN + text.encode() + CLOSE


def test_pastes_are_the_same_however_the_reads_fall():
    stream = b"ls\x1b[A\x1b" + pasted("één\nline") + pasted("a\r\x1b[20") + b"\r\r" + CLOSE
    stream += OPEN + b"cut sho" + OPEN + b"\xff" + CLOSE + pasted("")
    expected = [
        "één\nline",
        "a\r\x1b[20",
        Dropped("it never ended"),
        Dropped("it is not UTF-8"),
        "",
    ]
    for size in range(1, len(stream) + 1):
        pastes = PasteReader()
        reads = [stream[at : at + size] for at in range(0, len(stream), size)]
        assert [one for read in reads for one in pastes.feed(read)] == expected


def test_a_paste_is_given_without_waiting_for_enter():
    assert PasteReader().feed(pasted("x" * MAX_BYTES)) == ["x" * MAX_BYTES]


def test_an_oversized_paste_is_dropped_in_bounded_memory():
    pastes, read = PasteReader(), b"x" * 10_000
    tracemalloc.start()
    try:
        found = [one for data in [OPEN, *[read] * 1000] for one in pastes.feed(data)]
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    found += pastes.feed(CLOSE + pasted("next"))
    assert found == [Dropped("it has 10000000 bytes, and the limit is 16384"), "next"]
    assert peak < 200_000


def test_no_noise_spoils_the_next_paste():
    rng, pastes = random.Random(3), PasteReader()
    for _ in range(2000):
        noise = rng.choices([OPEN, CLOSE, OPEN[:4], CLOSE[:5], b"\x1b", b"~", b"\xc3", b"\r"], k=4)
        pastes.feed(b"".join(noise))
        assert pastes.feed(pasted("whole"))[-1] == "whole"


@pytest.fixture
def terminal():
    outside, inside = os.openpty()
    with open(outside, "r+b", buffering=0) as keyboard, open(inside, "r+b", buffering=0) as tty:
        yield keyboard, tty.fileno()


def read_until(keyboard, ending):
    shown = b""
    while not shown.endswith(ending):
        shown += keyboard.read(1)
    return shown


def test_a_long_line_arrives_whole_and_unechoed(terminal):
    keyboard, tty = terminal
    text, pastes, found = "x" * 6000 + "\r\x13\x16\x04\nend", PasteReader(), []
    data = pasted(text)
    with listening(tty):
        for at in range(0, len(data), 500):
            waiting = keyboard.write(data[at : at + 500])
            while waiting:
                read = os.read(tty, waiting)
                waiting -= len(read)
                found += pastes.feed(read)
        os.write(tty, b"board\n")
    assert found == [text]
    assert read_until(keyboard, b"2004l") == b"\x1b[?2004hboard\r\n\x1b[?2004l"


def test_the_terminal_is_restored_and_the_shell_gets_no_unread_message(terminal):
    keyboard, tty = terminal
    before = termios.tcgetattr(tty)
    with pytest.raises(KeyError), listening(tty):
        keyboard.write(pasted("make clean\n"))
        os.read(tty, 1)
        raise KeyError
    assert termios.tcgetattr(tty) == before
    keyboard.write(b"typed\n")
    assert os.read(tty, 100) == b"typed\n"


def test_ctrl_c_interrupts_a_listener_whose_input_is_read_only(terminal):
    keyboard, tty = terminal
    code = (
        "import fcntl, os, signal, termios; from orchestrator.herdr.peers.paste import listening\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "fcntl.ioctl(0, termios.TIOCSCTTY, 0)\n"
        "with listening(0): os.read(0, 1)"
    )
    with open(os.open(os.ttyname(tty), os.O_RDONLY | os.O_NOCTTY)) as stdin:
        child = subprocess.Popen([sys.executable, "-c", code], stdin=stdin, start_new_session=True)
    try:
        read_until(keyboard, b"2004h")
        keyboard.write(b"\x03")
        assert read_until(keyboard, b"2004l") == b"\x1b[?2004l"
        assert child.wait() == -signal.SIGINT
    finally:
        child.kill()
        child.wait()


def test_a_closed_pane_does_not_hide_the_reason_for_leaving(terminal):
    keyboard, tty = terminal
    with pytest.raises(KeyError), listening(tty):
        keyboard.close()
        raise KeyError


def test_only_a_terminal_can_be_listened_to():
    with open(os.devnull) as nothing, pytest.raises(OSError), listening(nothing.fileno()):
        pytest.fail("it listened")


@pytest.mark.parametrize(
    ("reads", "presses"),
    [
        ([b"\x03"], 1),
        ([pasted("text") + b"\r\x03"], 1),
        ([OPEN + b"never ended", b"\x03"], 1),
        ([OPEN + b"a\x03", b"\x03b" + CLOSE], 0),
    ],
)
def test_ctrl_c_counts_at_once_unless_it_is_pasted(reads, presses):
    pressed = []
    pastes = PasteReader(on_ctrl_c=lambda: pressed.append(True))
    for data in reads:
        pastes.feed(data)
    assert len(pressed) == presses
