"""Keeps a script that is only being measured from replacing what its real runs have saved."""

from __future__ import annotations

import builtins
import io
import itertools
import os
import shutil
import stat
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

from .patches import Patches

# By module: the functions that write a checkpoint.
SAVERS = {
    "torch": ["save", "jit.ScriptModule.save", "jit.RecursiveScriptModule.save"],
    "torch.distributed.checkpoint": ["save"],
    "safetensors.torch": ["save_file"],
    "transformers.trainer": ["Trainer._save_checkpoint", "Trainer.save_model"],
    "lightning.pytorch": ["Trainer.save_checkpoint"],
    "pytorch_lightning": ["Trainer.save_checkpoint"],
    "keras": ["Model.save", "Model.save_weights", "Model.export", "models.save_model", "saving.save_model"],
    "tf_keras": ["Model.save", "Model.save_weights", "models.save_model"],
    "tensorflow": ["train.Checkpoint.save", "train.Checkpoint.write", "train.CheckpointManager.save"],
}


def _path_of(target: Any) -> str | None:
    return os.path.abspath(os.fsdecode(target)) if isinstance(target, (str, bytes, os.PathLike)) else None


class CheckpointGuard:
    """Once training has begun nothing is saved, and files older than the script are not replaced or removed.

    Until then the script may be preparing its data, so only a save over an older file is skipped. What else it clears
    away in its working folder is moved aside.
    """

    def __init__(self, patches: Patches, training: Callable[[], bool], before_saving: Callable[[], None]) -> None:
        self.skipped = 0
        self._started = time.time()
        self._training, self._before_saving = training, before_saving
        self._unwritten: set[str] = set()
        self._folder, self._move = Path.cwd(), os.rename
        for module, names in SAVERS.items():
            patches.when_imported(module, lambda loaded, names=names: self._watch(patches, loaded, names))  # type: ignore[misc]
        # Before Python 3.11, pathlib keeps the functions that it found when it was imported.
        for owner in (builtins, io, Path):
            patches.wrap(owner, "open", self._open)
        for renamer, name in itertools.product((os, Path), ("rename", "replace")):
            patches.wrap(renamer, name, self._rename)
        for name in ("copy", "copy2", "copyfile", "copytree"):
            patches.wrap(shutil, name, self._copy)
        for remover, name in ((os, "remove"), (os, "unlink"), (Path, "unlink"), (shutil, "rmtree")):
            patches.wrap(remover, name, self._remove)

    def _watch(self, patches: Patches, module: Any, names: list[str]) -> None:
        for dotted in names:
            *owners, name = dotted.split(".")
            owner = module
            for part in owners:
                owner = getattr(owner, part, None)
            patches.wrap(owner, name, self._save)

    def _is_older(self, path: str | None) -> bool:
        """Whether it is a file from before the script started, or a folder that holds one."""
        try:
            status = os.stat(path or "")
        except (OSError, ValueError):
            return False
        if stat.S_ISDIR(status.st_mode):
            return any(self._is_older(os.path.join(at, name)) for at, _, names in os.walk(path or "") for name in names)
        return stat.S_ISREG(status.st_mode) and status.st_mtime < self._started

    def _move_aside(self, path: str | None) -> bool:
        """Returns whether it is gone. Hidden folders hold caches, which are left to their owners."""
        if not path or self._folder not in Path(path).parents or os.path.islink(path) or not self._is_older(path):
            return False
        inside = Path(path).relative_to(self._folder)
        if any(part.startswith(".") for part in inside.parts):
            return False
        kept = self._folder / time.strftime("before-measure-%Y%m%d-%H%M%S", time.localtime(self._started)) / inside
        try:
            kept.parent.mkdir(parents=True, exist_ok=True)
            self._move(path, kept)
        except OSError:  # Another of the job's processes came first, or it lies on another disk.
            return False
        print(f"scalecast: the script clears {inside}, which is kept as {kept}", file=sys.stderr)
        return True

    def _save(self, save: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        given = [*args, *kwargs.values()]
        if any(isinstance(target, io.BytesIO) for target in given):  # That is how objects travel between processes.
            return save(*args, **kwargs)
        paths = [path for path in map(_path_of, given) if path]
        if not self._training() and not any(map(self._is_older, paths)):
            return save(*args, **kwargs)
        self._before_saving()
        self._unwritten.update(paths)
        self.skipped += 1
        return None

    def _open(self, open_file: Callable[..., Any], file: Any, mode: str = "r", *args: Any, **kwargs: Any) -> Any:
        if "w" in mode and self._training() and self._is_older(_path_of(file)):
            self.skipped += 1
            file = Path(os.devnull)
        elif "w" in mode and os.path.isfile(_path_of(file) or ""):
            self._move_aside(_path_of(file))
        return open_file(file, mode, *args, **kwargs)

    def _copy(self, copy: Callable[..., Any], src: Any, dst: Any, *args: Any, **kwargs: Any) -> Any:
        if _path_of(src) not in self._unwritten:
            return copy(src, dst, *args, **kwargs)
        self._unwritten.add(_path_of(dst) or "")
        return dst

    def _rename(self, rename: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        src, dst = [*args, *(kwargs[name] for name in ("src", "dst", "target") if name in kwargs)][:2]
        source, target = _path_of(src), _path_of(dst)
        never_written = source in self._unwritten and not os.path.lexists(src)
        if never_written or (self._training() and (self._is_older(source) or self._is_older(target))):
            self._unwritten.add(target or "")
            return Path(os.fsdecode(dst))
        if source != target and os.path.isfile(target or ""):
            self._move_aside(target)
        return rename(*args, **kwargs)

    def _remove(self, remove: Callable[..., Any], path: Any, *args: Any, **kwargs: Any) -> None:
        whole = None if kwargs.get("dir_fd") is not None else _path_of(path)
        never_written = whole in self._unwritten and not os.path.lexists(path)
        if not never_written and not (self._training() and self._is_older(whole)) and not self._move_aside(whole):
            remove(path, *args, **kwargs)
