#!/usr/bin/env python3
"""Measures the CPU time of whole `simulate` commands for Llama 3.1 405B on 16,384 GPUs, and how it grows.

Each figure is the best of three, in user and system time. The baseline is the program's start-up alone.
"""

import resource
import subprocess
import sys

from real_runs import PROGRAM, Json, markdown_table, scenario_file

REPEATS = 3
MOST_SECONDS = 0.25
MOST_GROWTH = 3  # For ten times the micro-batches or layers.
MICRO_BATCHES, LAYERS = 64, 126
SHAPE = {"hidden": 16384, "heads": 128, "kv_heads": 8, "ffn": 53248, "vocabulary": 128256, "gated": True}


def job(model: object = "llama3.1-405b", micro_batches: int = MICRO_BATCHES, virtual_stages: int = 1) -> Json:
    return {
        "model": model,
        "training": {
            "batch_size": 1,
            "sequence_length": 8192,
            "accumulation": micro_batches,
            "precision": "bf16",
            "optimizer": "adam",
            "framework": "megatron",
            "zero": 1,
            "parallel": {"tensor": 8, "sequence": True, "pipeline": 16, "virtual_stages": virtual_stages},
        },
        "cluster": {
            "workers": {"count": 2048, "gpus": 8, "gpu": "H100"},
            "network": {"bandwidth": "3200Gbps", "transport": "rdma"},
        },
    }


def command_seconds(*arguments: str) -> float:
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([PROGRAM, *arguments], stdout=subprocess.DEVNULL, check=True, timeout=120)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def best_seconds(*arguments: str) -> float:
    return min(command_seconds(*arguments) for _ in range(REPEATS))


def simulate_seconds(scenario: Json) -> list[float]:
    """With advice, and without."""
    with scenario_file(scenario) as path:
        return [best_seconds("simulate", str(path), *flags) for flags in ([], ["--no-advice"])]


def main() -> None:
    start_up = f"{best_seconds('--version'):.3f}"
    rows: list[list[str]] = [["Baseline: `scalecast --version`", start_up, start_up, "", ""]]

    def add(name: str, cells: list[str], target: str, met: bool) -> None:
        rows.append([name, *cells, target, "yes" if met else "no"])

    plain = simulate_seconds(job())
    timed = {"405B, 16 stages": plain, "8 virtual stages": simulate_seconds(job(virtual_stages=8))}
    for name, seconds in timed.items():
        add(name, [f"{one:.3f}" for one in seconds], f"{MOST_SECONDS} s", max(seconds) <= MOST_SECONDS)
    larger = {
        "Ten times the micro-batches": job(micro_batches=10 * MICRO_BATCHES),
        "Ten times the layers": job({"transformer": {"layers": 10 * LAYERS, **SHAPE}}),
    }
    for name, scenario in larger.items():
        pairs = [(one, one / base) for one, base in zip(simulate_seconds(scenario), plain, strict=True)]
        cells = [f"{one:.3f} ({growth:.1f} x)" for one, growth in pairs]
        add(name, cells, f"{MOST_GROWTH} x", all(growth <= MOST_GROWTH for _, growth in pairs))
    print(markdown_table(["Job", "CPU seconds", "With `--no-advice`", "Target", "Met"], rows))
    sys.exit(any(row[-1] == "no" for row in rows))


if __name__ == "__main__":
    main()
