#!/usr/bin/env python3
"""Holds `scalecast measure` to each example script's own step, at its batch size and at three times that.

It takes about a minute for each script, on one thread. The targets are 5% and 10%.
"""

import argparse
import contextlib
import functools
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from real_runs import background, markdown_table, scalecast
from stolen_time import undisturbed

EXAMPLES = Path(__file__).resolve().parent.parent / "examples"
ONE_THREAD = {"OMP_NUM_THREADS": "1", "TF_NUM_INTRAOP_THREADS": "1", "TF_NUM_INTEROP_THREADS": "1"}
WARM_UP_STEPS, LEAST_STEPS = 5, 10
GROWTH = 3  # `measure` tries twice and four times the batch by itself.


@contextlib.contextmanager
def in_scratch_folder() -> Iterator[None]:
    """Scripts write their checkpoints where they run."""
    os.environ.update(ONE_THREAD, PYTHONUNBUFFERED="1")
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        yield


def own_step(command: Sequence[str], seconds: float) -> float:
    """The median time between the script's lines "step N ... at SECONDS"."""
    ends: list[float] = []
    with background(command, stdout=subprocess.PIPE, text=True) as script:
        for line in script.stdout or ():
            ends += [float(line.split()[-1])] if line.startswith("step ") else []
            if len(ends) > WARM_UP_STEPS + LEAST_STEPS and ends[-1] - ends[WARM_UP_STEPS] > seconds:
                break
    if len(ends) <= WARM_UP_STEPS + LEAST_STEPS:
        raise SystemExit(f"{' '.join(command)} ended after {len(ends)} steps")
    return statistics.median(end - start for start, end in zip(ends[WARM_UP_STEPS:], ends[WARM_UP_STEPS + 1 :]))


def compared(predicted: float, real: float) -> list[str]:
    return [f"{1000 * predicted:.1f}", f"{1000 * real:.1f}", f"{predicted / real - 1:+.1%}"]


def row(command: list[str], seconds: float) -> list[str]:
    job = scalecast("measure", "-o", "job.yaml", "--", *command)
    own = own_step(command, seconds)
    batch = GROWTH * job["batch_size"]
    predicted = scalecast("simulate", "job.yaml", "--no-advice", f"--set=training.batch_size={batch}")["step_seconds"]
    larger = own_step([*command, f"--batch-size={batch}"], seconds)
    return [Path(command[1]).stem, *compared(job["step_seconds"], own), str(batch), *compared(predicted, larger)]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--torch", help="a Python that has PyTorch, Transformers and PEFT")
    parser.add_argument("--tensorflow", help="a Python that has TensorFlow")
    parser.add_argument("--only", nargs="+", help="the names of the scripts to run")
    parser.add_argument("--seconds", type=float, default=5, help="the length of a script's own run")
    options = parser.parse_args()
    pythons = dict.fromkeys(["unet", "lora_trainer", "recommender"], options.torch)
    pythons["keras_classifier"] = options.tensorflow
    commands = [
        [os.path.abspath(python), str(EXAMPLES / f"{name}.py")]
        for name, python in pythons.items()
        if python and name in (options.only or pythons)
    ]
    rows = []
    with in_scratch_folder():
        for command in commands:
            rows.append(undisturbed(functools.partial(row, command, options.seconds)).result)
            print(*rows[-1], file=sys.stderr)
    header = ["Script", "Measured, ms", "Its own", "Error", "Other batch", "Predicted, ms", "Its own", "Error"]
    print(markdown_table(header, rows))


if __name__ == "__main__":
    main()
