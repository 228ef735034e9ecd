"""No command replaces a file that it did not write, or that was edited, without --force."""

import os
import shutil
import sys

import pytest
from profiles import recording, write
from running import scalecast
from trees import fill, snapshot

JOB = """model: resnet50
training: {batch_size: 32}
cluster: {workers: {count: 1, instance: p3.2xlarge}}
goal: {samples: 1M}
observed: [{samples_per_second: 300}]
"""


@pytest.fixture
def folder(tmp_path):
    try:
        os.setxattr(tmp_path, "user.test", b"")
    except OSError:
        pytest.skip("this file system has no extended attributes, so every file counts as the user's")
    return fill(tmp_path, {"job.yaml": JOB})


def expect_refusal(folder, command, cause):
    before = snapshot(folder)
    done = scalecast(folder, *command)
    assert (done.returncode, done.stdout) == (2, "") and cause in done.stderr and "--force" in done.stderr
    assert snapshot(folder) == before


@pytest.mark.parametrize(
    "words",
    [
        "simulate --html",
        "simulate --trace",
        "diagnose --html",
        "choose --keep-cluster --html",
        "choose --keep-cluster --csv",
        "choose --keep-cluster --export slurm -o",
    ],
)
def test_only_an_unedited_file_of_its_own_is_replaced(folder, words):
    name, *options = words.split()
    command, output = [name, "job.yaml", *options, "output"], folder / "output"
    output.write_text("my own launcher")
    expect_refusal(folder, command, "output: already exists")
    assert scalecast(folder, *command, "--force").returncode == 0 and "my own" not in output.read_text()
    assert scalecast(folder, *command, "--set", "training.batch_size=16").returncode == 0
    with open(output, "r+") as file:
        file.write("%")
    expect_refusal(folder, command, "was edited")


@pytest.mark.parametrize("words", ["calibrate -o", "run --trace", "run --save-weights", "node --save-weights"])
def test_a_real_run_is_refused_before_it_starts(folder, words):
    name, option = words.split()
    expect_refusal(fill(folder, {"output": "mine"}), [name, "job.yaml", option, "output"], "already exists")


def test_one_kind_of_output_does_not_replace_another(folder):
    assert scalecast(folder, "simulate", "job.yaml", "--trace", "output").returncode == 0
    expect_refusal(folder, ["simulate", "job.yaml", "--html", "output"], "already exists")


def test_measure_replaces_its_scenario_and_profile_only_while_nothing_would_be_lost(folder):
    (folder / "job.yaml").unlink()
    for steps in (20, 21):
        assert scalecast(folder, *write(folder, recording(steps=steps))).returncode == 0
    again = write(folder, recording(steps=22))
    shutil.copy(folder / "job.yaml", folder / "larger.yaml")
    expect_refusal(folder, again, "larger.yaml needs this profile")
    (folder / "larger.yaml").unlink()
    with open(folder / "job.yaml", "a") as file:
        file.write("# my edits\n")
    expect_refusal(folder, again, "job.yaml: was edited")
    expect_refusal(folder, ["measure", "-o", "job.yaml", "--", sys.executable, "-c", "print('started')"], "was edited")
    assert scalecast(folder, *again, "--force").returncode == 0
    assert sorted(os.listdir(folder)) == ["job.profile.json", "job.yaml", "recorded.json"]
