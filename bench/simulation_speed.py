#!/usr/bin/env python3
"""Times whole `simulate` and `choose` commands, start-up and child processes included, against their targets.

The baseline in the same run is `scalecast --version`, which is what loading the libraries costs. ASTRA-sim's figure is
quoted, not run: commit 518bd51, congestion-aware back end, 29.4 CPU-seconds for one step at 1,024 ranks.
"""

import json
import os
import statistics
import subprocess
import sys
import time

from real_runs import PROGRAM, Json, markdown_table, scalecast, scenario_file

REPEATS = 7
Cost = tuple[float, float, float]  # CPU seconds with advice and without, and peak MiB.


def measure(*arguments: str, repeats: int = REPEATS) -> tuple[float, float, float]:
    """The median CPU seconds, wall seconds and peak MiB."""
    runs = []
    for _ in range(repeats):
        started = time.monotonic()
        # GNU time, because a child of Python would count Python's own memory in its peak.
        command = ["/usr/bin/time", "-f", "%M", PROGRAM, *arguments]
        with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as child:
            assert child.stderr is not None
            report = child.stderr.read()
            _, status, usage = os.wait4(child.pid, 0)
        if status != 0:
            sys.exit(f"{arguments} failed: {report}")
        runs.append((usage.ru_utime + usage.ru_stime, time.monotonic() - started, int(report.split()[-1]) / 1024))
    cpu, wall, memory = (statistics.median(column) for column in zip(*runs, strict=True))
    return cpu, wall, memory


def simulate(scenario: Json) -> Cost:
    with scenario_file(scenario) as path:
        cpu, _, memory = measure("simulate", str(path), "--json")
        return cpu, measure("simulate", str(path), "--json", "--no-advice")[0], memory


def job(model: object, strategy: str, machines: int, gpus: int = 1, servers: int = 1) -> Json:
    return {
        "model": model,
        "training": {"batch_size": 8, "strategy": strategy},
        "cluster": {"workers": {"count": machines, "gpus": gpus, "gpu": "A100"}, "servers": {"count": servers}},
    }


def astra_workload() -> Json:
    layer = {"parameters": 25 * 2**20 // 4, "forward": "7.5ms", "backward": "15ms"}
    return {
        "model": {"layers": [layer] * 4},
        "training": {"batch_size": 1, "strategy": "allreduce", "framework": "ideal", "bucket_size": "25MiB"},
        "cluster": {"workers": {"count": 1024}, "network": {"bandwidth": "12.5GiB/s", "latency": "5us"}},
    }


def tensors(count: int) -> Json:
    return {"layers": [{"parameters": 25_000_000 // count, "forward": f"{50 / count}ms"}] * count}


def simulation_rows() -> list[list[object]]:
    def row(name: str, target: str, cost: Cost) -> list[object]:
        return [name, f"{1000 * cost[0]:.0f} ms", f"{1000 * cost[1]:.0f} ms", f"{cost[2]:.0f} MiB", target]

    cpu, _, memory = measure("--version")
    rows = [row("Start-up alone", "", (cpu, cpu, memory))]
    rows.append(row("ASTRA-sim's workload, 1,024 ranks", "100 ms", simulate(astra_workload())))
    models = [model["name"] for model in scalecast("list", "models")["models"]]
    for strategy, machines, gpus in (("allreduce", 8, 8), ("fsdp", 8, 8), ("ps_sync", 64, 1), ("ps_async", 64, 1)):
        costs = sorted((simulate(job(name, strategy, machines, gpus, 8)), name) for name in models)
        rows.append(row(f"64 GPUs, {strategy}: the median built-in model", "50 ms", costs[len(costs) // 2][0]))
        rows.append(row(f"64 GPUs, {strategy}: the slowest ({costs[-1][1]})", "50 ms", costs[-1][0]))
    large = "500 ms, 200 MiB"
    rows.append(row("resnet50, all-reduce on 16,384 GPUs", large, simulate(job("resnet50", "allreduce", 2048, 8))))
    for workers in (102, 1024, 10240):
        cost = simulate(job("resnet50", "ps_async", workers, 1, 64))
        rows.append(row(f"resnet50, {workers:,} asynchronous workers, 64 servers", large * (workers == 1024), cost))
    for count in (100, 1000, 10000):
        rows.append(
            row(f"{count:,} tensors, 64 workers, 8 servers", "", simulate(job(tensors(count), "ps_sync", 64, 1, 8)))
        )
    return rows


def search_rows() -> list[list[object]]:
    machines = [i["name"] for i in scalecast("list", "instances")["instances"] if i["gpus"] and not i["retired"]]
    scenario = {
        "model": "resnet50",
        "training": {"batch_size": 64},
        "cluster": {"servers": {"instance": "n1-highcpu-16"}},
        "goal": {"samples": "115M", "deadline": "12h"},
    }
    rows: list[list[object]] = []
    for flags in ([], ["--exhaustive"]):
        search = {
            "cluster.workers.instance": machines[:40],
            "cluster.workers.count": {"from": 2, "to": 50, "step": 2},
            "training.strategy": ["allreduce", "ps_sync", "ps_async"],
            "cluster.servers.count": [2, 8],
            "training.batch_size": [32, 64],
        }
        with scenario_file(scenario | {"search": search}) as path:
            command = [PROGRAM, "choose", str(path), "--json", *flags]
            result = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
            _, wall, _ = measure(*command[1:], repeats=1)
        counts = [result["considered"], result["simulated"]]
        rows.append([" ".join(["choose", *flags]), *counts, f"{wall:.1f} s", f"{result['considered'] / wall:.0f}"])
    return rows


def main() -> None:
    header = ["`simulate --json`", "CPU time", "With `--no-advice`", "Peak memory", "Target"]
    print(markdown_table(header, simulation_rows()), end="\n\n")
    print(markdown_table(["Search", "Candidates", "Simulated", "Wall time", "Candidates a second"], search_rows()))


if __name__ == "__main__":
    main()
