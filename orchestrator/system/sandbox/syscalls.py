"""The Linux system calls that Python 3.11 has no function for."""

import ctypes
import os

_libc = ctypes.CDLL(None, use_errno=True)


def call(function: str, *arguments: int | bytes | None, about: str = "") -> int:
    values = (ctypes.c_long(each) if isinstance(each, int) else each for each in arguments)
    result: int = getattr(_libc, function)(*values)
    if result < 0:
        number = ctypes.get_errno()
        raise OSError(number, f"{about or function}: {os.strerror(number)}")
    return result


def u64(*values: int) -> bytes:
    """Return a C struct of 64-bit fields."""
    return bytes((ctypes.c_uint64 * len(values))(*values))


def i32(*values: int) -> bytes:
    return bytes((ctypes.c_int32 * len(values))(*values))
