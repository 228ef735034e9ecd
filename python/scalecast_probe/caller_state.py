"""Puts back what measuring a function changes in its caller's process."""

from __future__ import annotations

import contextlib
import fcntl
import gc
import io
import os
import random
import shutil
import stat
import sys
import tempfile
from collections.abc import Iterator, Sequence
from typing import Any


def _flush(files: Sequence[Any]) -> None:
    for file in files:
        with contextlib.suppress(ValueError):  # It is closed.
            file.flush()


@contextlib.contextmanager
def _writing_to_a_copy(file: io.FileIO) -> Iterator[None]:
    number = file.fileno()
    with tempfile.TemporaryFile(buffering=0) as copy, open(os.dup(number), "wb", buffering=0) as original:
        if file.readable():
            with open(f"/proc/self/fd/{number}", "rb") as content:
                shutil.copyfileobj(content, copy)
        fcntl.fcntl(copy, fcntl.F_SETFL, fcntl.fcntl(number, fcntl.F_GETFL) & os.O_APPEND)
        copy.seek(file.tell())
        inheritable = os.get_inheritable(number)
        os.dup2(copy.fileno(), number, inheritable)
        try:
            yield
        finally:
            if not file.closed:
                os.dup2(original.fileno(), number, inheritable)


def _is_a_users_file(file: io.FileIO) -> bool:
    """What the process prints still goes where it was sent."""
    if file.closed or not file.writable() or not isinstance(file.name, (str, bytes, os.PathLike)):
        return False
    status = os.fstat(file.fileno())
    return stat.S_ISREG(status.st_mode) and status.st_nlink > 0


@contextlib.contextmanager
def _sparing_open_files(objects: Sequence[Any]) -> Iterator[None]:
    """The view of the files sees only those that are opened under it, and a log is often open already."""
    spared = [each for each in objects if type(each) is io.FileIO and _is_a_users_file(each)]
    buffers = [each for each in objects if type(each) in (io.BufferedWriter, io.BufferedRandom) and each.raw in spared]
    texts = [each for each in objects if type(each) is io.TextIOWrapper and each.buffer in buffers]
    with contextlib.ExitStack() as stack:
        _flush([*texts, *buffers])
        for file in spared:
            stack.enter_context(_writing_to_a_copy(file))
        stack.callback(_flush, [*texts, *buffers])
        yield


@contextlib.contextmanager
def as_it_was(with_open_files: bool) -> Iterator[None]:
    """The weights, the optimizers, the random generators and the working folder."""
    gc.collect()
    objects = gc.get_objects()
    with contextlib.ExitStack() as stack:
        if "torch" in sys.modules:
            from .torch_state import TorchState

            stack.callback(TorchState(objects).restore)
        if "tensorflow" in sys.modules:
            from .keras_state import KerasState

            stack.callback(KerasState(objects).restore)
        if "numpy.random" in sys.modules:
            stack.callback(sys.modules["numpy.random"].set_state, sys.modules["numpy.random"].get_state())
        stack.callback(random.setstate, random.getstate())
        stack.callback(os.chdir, os.getcwd())
        if with_open_files:
            stack.enter_context(_sparing_open_files(objects))
        del objects  # It would keep everything alive, the last step's activations too.
        yield
