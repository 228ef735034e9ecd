"""random_files.py SEED COUNT does random things to the files around it, and prints what it sees."""

import mmap
import os
import random
import shutil
import socket
import sqlite3
import stat
import subprocess
import sys
from pathlib import Path

dice, top = random.Random(sys.argv[1]), os.path.dirname(os.getcwd())


def path():
    names = dice.choices(["a", "b", "c", "d", "e", "f"], k=dice.choice([1, 1, 1, 2, 2, 3]))
    return dice.choice(["", "", "", "./", top + "/work/", top + "/outside/"]) + "/".join(names)


def write(mode):
    with open(path(), mode) as file:
        return file.write(str(dice.random()))


def write_through_memory():
    with open(path(), "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 33


def use_database():
    database = sqlite3.connect(path() + ".db")
    database.execute("create table if not exists runs (step)")
    database.execute("insert into runs values (1)")
    database.commit()
    return database.execute("select count(*) from runs").fetchone()


def use_socket():
    name = path()
    with socket.socket(socket.AF_UNIX) as server, socket.socket(socket.AF_UNIX) as client:
        server.bind(name)
        server.listen()
        client.connect(name)
    os.remove(name)


def run_own_script():
    name = Path(path() + ".sh")
    name.write_text('#!/bin/sh -e\necho "$0" "$1"; ls "$(dirname "$0")"')
    name.chmod(0o755)
    return subprocess.run([name.absolute(), "word"], capture_output=True, text=True).stdout


def work_inside():
    os.chdir(path())
    try:
        Path("e").touch()
        return os.getcwd(), sorted(os.listdir("..")) if os.getcwd() != top else []
    finally:
        os.chdir(top + "/work")


def status(name):
    found = os.lstat(name)
    if stat.S_ISLNK(found.st_mode):
        return os.readlink(name)
    content = Path(name).read_bytes() if stat.S_ISREG(found.st_mode) and not name.endswith(".db") else None
    return stat.filemode(found.st_mode), found.st_mtime == 5, content


ACTIONS = [
    *(lambda mode=mode: write(mode) for mode in ("w", "w", "a", "x", "r+")),
    *[lambda: os.makedirs(path())] * 4,
    *[lambda: os.rename(path(), path())] * 3,
    lambda: os.remove(path()),
    lambda: os.rmdir(path()),
    lambda: shutil.rmtree(path()) if dice.random() < 0.3 else None,
    lambda: shutil.copy2(path(), path()),
    lambda: os.symlink(path(), path()),
    lambda: os.link(path(), path(), follow_symlinks=False),
    lambda: os.truncate(path(), dice.randrange(9)),
    lambda: os.chmod(path(), dice.choice([0o700, 0o755])),
    lambda: os.utime(path(), (5, 5)),
    lambda: os.setxattr(path(), "user.note", b"new"),
    lambda: os.path.realpath(path()),
    lambda: sorted((entry.name, entry.is_dir(follow_symlinks=False)) for entry in os.scandir(path())),
    lambda: status(path()),
    write_through_memory,
    use_database,
    use_socket,
    run_own_script,
    work_inside,
]

for number in range(int(sys.argv[2])):
    try:
        seen = dice.choice(ACTIONS)()
    except (OSError, ValueError, sqlite3.Error) as error:
        seen = getattr(error, "errno", None) or type(error).__name__
    print(number, repr(seen).replace(top, ""), flush=True)
for folder, folders, files in sorted(os.walk(top)):
    for name in sorted(folders + files):
        print(repr((folder, name, status(f"{folder}/{name}"))).replace(top, ""))
