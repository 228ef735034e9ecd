"""`scalecast measure` around scripts that need no framework."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from running import BARE, PROGRAM, scalecast

STARTS_A_WORKER = """
import subprocess, sys, time
worker = subprocess.Popen([sys.executable, "-c", "import time; time.sleep(100)"], start_new_session=True)
print(worker.pid, flush=True)
time.sleep(float(sys.argv[1]))
"""


def measure(folder, *command, **environment):
    return scalecast(folder, "measure", "-o", "job.yaml", "--", *command, **environment)


def test_a_failing_script_shows_its_own_error_and_nothing_is_written(tmp_path):
    (tmp_path / "job.yaml").write_text("mine")
    script = "raise KeyError('no such column')"
    done = scalecast(tmp_path, "measure", "-o", "job.yaml", "--force", "--", sys.executable, "-c", script)
    assert done.returncode == 1 and "KeyError: 'no such column'" in done.stderr
    assert [(path.name, path.read_text()) for path in tmp_path.iterdir()] == [("job.yaml", "mine")]


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ([sys.executable, "-c", "pass"], 1, "without a training step"),
        ([sys.executable, "-I", "-c", "pass"], 1, "PYTHONPATH"),
        (["absent.py"], 2, "put `python` before it"),
        ([], 2, "give either a command"),
        ([sys.executable, "train.py", "job.yaml"], 2, "already uses that file"),
    ],
)
def test_what_cannot_be_measured_is_told_why(tmp_path, command, status, cause):
    done = measure(tmp_path, *command)
    assert (done.returncode, done.stdout) == (status, "") and cause in done.stderr


def test_the_script_gets_its_own_arguments_path_and_sitecustomize(tmp_path):
    (tmp_path / "sitecustomize.py").write_text("print('customised')")
    words = ["[a,b]", "--json", "-o", "two words", "", "--", "simulate"]
    done = measure(tmp_path, sys.executable, "-c", "import sys; print(sys.argv[1:])", *words, PYTHONPATH=str(tmp_path))
    assert done.stderr.splitlines()[:2] == ["customised", str(words)]


def test_no_process_outlives_the_script(tmp_path):
    done = measure(tmp_path, sys.executable, "-c", STARTS_A_WORKER, 0)
    assert not Path(f"/proc/{int(done.stderr.split()[0])}").exists()


def test_an_interruption_ends_every_process_and_leaves_no_file(tmp_path):
    command = [PROGRAM, "measure", "-o", "job.yaml", "--", sys.executable, "-c", STARTS_A_WORKER, "100"]
    with subprocess.Popen(
        command, cwd=tmp_path, env=BARE | {"TMPDIR": str(tmp_path)}, stderr=subprocess.PIPE
    ) as process:
        worker = int(process.stderr.readline())
        process.terminate()
    assert process.returncode == -signal.SIGTERM and not Path(f"/proc/{worker}").exists()
    assert not list(tmp_path.iterdir())
