"""Changing folders that untrusted code has been in. Nothing here follows a link."""

import os
import shutil
import stat
from pathlib import Path


def is_folder(path: Path) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def behind_link(root: Path, name: str) -> bool:
    """Whether one of the folders on the way from `root` to `name` is a link."""
    return any(os.path.islink(root / folder) for folder in Path(name).parents)


def read_file(root: Path, name: str) -> bytes | None:
    """Read a regular file. Return None for anything else, as reading a pipe may never end."""
    path = root / name
    try:
        is_plain = stat.S_ISREG(path.lstat().st_mode) and not behind_link(root, name)
        return path.read_bytes() if is_plain else None
    except OSError:
        return None


def remove(path: Path) -> None:
    """Remove whatever is there, read-only folders included."""
    if not is_folder(path):
        path.unlink(missing_ok=True)
        return
    try:
        shutil.rmtree(path)
    except PermissionError:
        make_writable(path)
        shutil.rmtree(path)


def make_writable(folder: Path) -> None:
    """Give the owner every right to this folder and to those in it."""
    if (mode := folder.lstat().st_mode) & stat.S_IRWXU != stat.S_IRWXU:
        folder.chmod(stat.S_IMODE(mode) | stat.S_IRWXU)
    with os.scandir(folder) as entries:
        inner = [Path(each.path) for each in entries if each.is_dir(follow_symlinks=False)]
    for each in inner:
        make_writable(each)


def write_file(path: Path, content: bytes) -> None:
    """Write a file, first removing whatever has that name."""
    remove(path)
    with path.open("xb") as file:
        file.write(content)
