"""Builds the program for `pip install`, and puts it in the wheel with every library that it needs."""

from __future__ import annotations

import os
import platform
import subprocess
import tempfile
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class ProgramHook(BuildHookInterface):
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        build = Path(self.root, os.environ.get("SCALECAST_BUILD", "build"))
        self._stage = tempfile.TemporaryDirectory()
        if not (build / "build.ninja").exists():
            self._run("bash", "scripts/install-packages", "--check", "scripts/packages.txt")
            self._run("cmake", "--preset", "release", "-B", build, "-DBUILD_TESTING=OFF", "-DSCALECAST_WERROR=OFF")
        self._run("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)), "--target", "programs")
        self._run("bash", "scripts/stage", build, self._stage.name)
        # An editable install reads the package from the checkout, which then needs the files too.
        if version == "editable":
            self._run("cp", "-rT", "--remove-destination", self._stage.name, "python/scalecast/_files")
        else:
            build_data["force_include"][self._stage.name] = "scalecast/_files"
        # It carries a C library for hosts whose own is older than the builder's.
        build_data.update(pure_python=False, tag=f"py3-none-manylinux2014_{platform.machine()}")

    def finalize(self, *_: Any) -> None:
        self._stage.cleanup()

    def _run(self, *words: object) -> None:
        subprocess.run([str(word) for word in words], cwd=self.root, check=True)
