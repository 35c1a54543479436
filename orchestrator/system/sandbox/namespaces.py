"""Confines this process with Linux's user, mount and network namespaces."""

import os

from orchestrator.system.sandbox.syscalls import call, u64

_NEW_MOUNTS, _NEW_USER, _NEW_NETWORK = 0x20000, 0x10000000, 0x40000000
# These numbers are the same on every architecture. They need Linux 5.12.
_OPEN_TREE, _MOVE_MOUNT, _MOUNT_SETATTR = 428, 429, 442
_CWD, _RECURSIVE, _EMPTY_PATH, _CLONE, _FROM_DESCRIPTOR = -100, 0x8000, 0x1000, 1, 4
_RECURSIVE_SLAVE = 0x4000 | 0x80000


def enter(rules: list[tuple[str, str, str]], network: bool, neighbour: int | None) -> None:
    """Each rule is an access, a path and a source. They come with the shortest path first.

    Without `network`, the process shares the private network of `neighbour`, or gets a new one.
    """
    folder = os.getcwd()
    if neighbour:
        _join(neighbour)
    _unshare(_NEW_MOUNTS | (0 if network or neighbour else _NEW_NETWORK))
    if not network and not neighbour:
        _raise_loopback()
    call("mount", None, b"/", None, _RECURSIVE_SLAVE, None)
    _mount(rules)
    os.chdir(folder)


def _join(pid: int) -> None:
    for kind in ("user", "net"):
        theirs = f"/proc/{pid}/ns/{kind}"
        if not os.path.samefile(theirs, f"/proc/self/ns/{kind}"):
            call("setns", os.open(theirs, os.O_RDONLY), 0)


def _unshare(flags: int) -> None:
    user, group = os.geteuid(), os.getegid()
    try:
        # Root needs no user namespace, in which it would lose the files of other users.
        call("unshare", flags)
    except PermissionError:
        call("unshare", flags | _NEW_USER)
        maps = {"setgroups": "deny", "uid_map": f"{user} {user} 1", "gid_map": f"{group} {group} 1"}
        for name, text in maps.items():
            with open(f"/proc/self/{name}", "wb") as file:
                file.write(text.encode())


def _raise_loopback() -> None:
    import fcntl
    import socket
    import struct

    set_flags, up = 0x8914, 1
    with socket.socket() as any_socket:
        fcntl.ioctl(any_socket, set_flags, struct.pack("16sH22x", b"lo", up))


def _mount(rules: list[tuple[str, str, str]]) -> None:
    # They are copied first, because a mount may cover the source of a later one.
    copies = {
        path: _copy(source, read_only=access == "read")
        for access, path, source in rules
        if access != "link" and path != "/" and not (access == "hide" and os.path.isdir(path))
    }
    if ("write", "/", "/") not in rules:
        _make_read_only(_CWD, "/", _RECURSIVE)
    emptied = []
    for access, path, source in rules:
        if access == "link":
            os.makedirs(os.path.dirname(path), exist_ok=True)
            os.symlink(source, path)
        elif path in copies:
            _make_mount_point(path, is_folder=os.path.isdir(f"/proc/self/fd/{copies[path]}"))
            target = (_CWD, os.fsencode(path), _FROM_DESCRIPTOR)
            call("syscall", _MOVE_MOUNT, copies[path], b"", *target, about=f"mounting {path}")
        elif path != "/":
            _make_mount_point(path, is_folder=True)
            call("mount", b"tmpfs", os.fsencode(path), b"tmpfs", 0, b"mode=755", about=path)
            emptied.append(path)
    for path in emptied:
        _make_read_only(_CWD, path, 0)


def _copy(source: str, *, read_only: bool) -> int:
    flags = _CLONE | _RECURSIVE | os.O_CLOEXEC
    copy = call("syscall", _OPEN_TREE, _CWD, os.fsencode(source), flags, about=source)
    if read_only:
        _make_read_only(copy, "", _RECURSIVE | _EMPTY_PATH)
    return copy


def _make_read_only(folder: int, path: str, flags: int) -> None:
    attributes = u64(1, 0, 0, 0)
    arguments = (folder, os.fsencode(path), flags, attributes, len(attributes))
    call("syscall", _MOUNT_SETATTR, *arguments, about="mount_setattr")


def _make_mount_point(path: str, *, is_folder: bool) -> None:
    if not os.path.lexists(path):
        os.makedirs(path if is_folder else os.path.dirname(path), exist_ok=True)
        if not is_folder:
            os.close(os.open(path, os.O_CREAT, 0o600))
