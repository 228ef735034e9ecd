"""Compares a CPU training step with PyTorch's, and with the step that calibration predicts.

Usage: cpu_step.py build/bench/cpu_step [THREADS]    needs torch, torchvision and transformers
       cpu_step.py build/bench/cpu_step all          one step of every built-in model
"""

import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

# Model, batch size, sequence length, steps.
CASES = [("resnet18", 16, 0, 9), ("bert-base", 4, 128, 6), ("lstm", 20, 35, 15)]


def scalecast_step(program: str, *arguments: object) -> dict[str, Any]:
    done = subprocess.run([program, *map(str, arguments)], capture_output=True, text=True, check=False)
    if done.returncode not in (0, 2):
        sys.exit(done.stderr)
    return json.loads(done.stdout) if done.returncode == 0 else {"refused": done.stderr.strip()}


def torch_model(name: str, batch: int, length: int) -> tuple[Any, Callable[[], Any]]:
    """The same layers as the built-in model, and a function that gives its logits as rows."""
    import torch
    from torch import nn

    if name == "resnet18":
        from torchvision.models import resnet18

        # Channels last is the faster of PyTorch's two layouts on a CPU.
        resnet = resnet18().to(memory_format=torch.channels_last)
        images = torch.randn(batch, 3, 224, 224).to(memory_format=torch.channels_last)
        return resnet, lambda: resnet(images)
    ids = torch.randint(10000, (batch, length))
    if name == "bert-base":
        from transformers import BertConfig, BertModel

        bert = BertModel(BertConfig(attention_probs_dropout_prob=0))
        return bert, lambda: bert(ids).pooler_output
    parts = nn.ModuleList([nn.Embedding(10000, 650), nn.LSTM(650, 650, 2, dropout=0.5), nn.Linear(650, 10000)])
    drop = nn.Dropout(0.5)
    return parts, lambda: parts[2](drop(parts[1](drop(parts[0](ids.T)))[0])).flatten(0, 1)


def torch_step(name: str, batch: int, length: int, threads: int, steps: int) -> tuple[float, int]:
    import torch

    torch.set_num_threads(threads)
    model, logits = torch_model(name, batch, length)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.001)
    times = []
    for _ in range(steps):
        start = time.perf_counter()
        optimizer.zero_grad()
        rows = logits()
        torch.nn.functional.cross_entropy(rows, torch.arange(len(rows)) % 10).backward()
        optimizer.step()
        times.append(time.perf_counter() - start)
    return statistics.median(times[1:]), sum(p.numel() for p in model.parameters())


def compare(program: str, threads: int) -> int:
    print(f"{'model':<11}{'batch':>6}{'PyTorch':>10}{'measured':>10}{'ratio':>7}{'predicted':>11}{'error':>8}")
    missed = False
    for name, batch, length, steps in CASES:
        ours = scalecast_step(program, name, batch, length, threads, steps, "15s")
        theirs, parameters = torch_step(name, batch, length, threads, steps)
        if parameters != ours["parameters"]:
            sys.exit(f"{name}: PyTorch has {parameters} parameters, scalecast {ours['parameters']}")
        measured, predicted = ours["measured"], ours["predicted"]
        ratio, error = measured / theirs, predicted / measured - 1
        missed |= ratio > 1.15 or abs(error) > 0.05
        print(f"{name:<11}{batch:>6}{theirs:>9.3f}s{measured:>9.3f}s{ratio:>7.2f}{predicted:>10.3f}s{error:>+8.1%}")
    return int(missed)


def train_all(program: str) -> None:
    listing = subprocess.check_output([Path(program).parent.parent / "scalecast", "list", "models", "--json"])
    for model in json.loads(listing)["models"]:
        step = scalecast_step(program, model["name"], 2, 64, 0, 1, 0)
        print(f"{model['name']:<15}" + (step.get("refused") or f"{step['measured']:7.2f}s  loss {step['loss']:.3f}"))


if __name__ == "__main__":
    choice = sys.argv[2] if len(sys.argv) > 2 else str(len(os.sched_getaffinity(0)))
    if choice == "all":
        train_all(sys.argv[1])
    else:
        sys.exit(compare(sys.argv[1], int(choice)))
