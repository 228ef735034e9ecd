"""Folders of a user's files, and everything about them that must not change."""

import os
import stat
from pathlib import Path


def fill(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def snapshot(top, but=()):
    """With the inode and the time of its last change, a file that was put back would differ too."""
    found = {}
    for folder, folders, files in os.walk(top):
        for path in (Path(folder, name) for name in folders + files if name not in but):
            status = path.lstat()
            content = path.read_bytes() if stat.S_ISREG(status.st_mode) else None
            found[str(path.relative_to(top))] = (status.st_mode, status.st_ino, status.st_ctime_ns, content)
    return found
