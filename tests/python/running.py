"""Runs the built program, and Pythons that have a framework."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).resolve().parents[2]
EXAMPLES, SCRIPTS = ROOT / "examples", Path(__file__).parent / "scripts"
PROGRAM = os.environ.get("SCALECAST", str(ROOT / "build" / "scalecast"))
# A measured script must not need the package.
BARE = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"} | {"OMP_NUM_THREADS": "1"}


def has(python, module):
    finds = f"import importlib.util, sys; sys.exit(not importlib.util.find_spec('{module}'))"
    return subprocess.run([python, "-c", finds]).returncode == 0


def python_with(module):
    """Skips the whole file if there is none."""
    variable = f"SCALECAST_{module.upper()}_PYTHON"
    if variable not in os.environ and not has(sys.executable, module):
        pytest.skip(f"set {variable} to a Python that has {module}", allow_module_level=True)
    return os.environ.get(variable, sys.executable)


def scalecast(folder, *arguments, **environment):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, cwd=folder, env=BARE | environment, capture_output=True, text=True, timeout=300)


def answer(folder, command, *arguments):
    done = scalecast(folder, command, "--json", *arguments)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout)


def measured(folder, *command, steps=3):
    return answer(folder, "measure", "-o", "job.yaml", "--steps", steps, "--", *command)


def simulated(folder, *settings):
    return answer(folder, "simulate", "job.yaml", "--no-advice", *(f"--set={setting}" for setting in settings))


def operators(folder):
    return json.loads((folder / "job.profile.json").read_text())["script"]["operators"]


def printed_by(python, script, *arguments):
    """The last line of a script that may import the package, as JSON."""
    done = subprocess.run([python, script, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return json.loads(done.stdout.splitlines()[-1])


def number_in(path):
    """Waits for a process to write it."""
    deadline = time.monotonic() + 60
    while not (path.exists() and path.read_text()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return int(path.read_text())
