"""Measures a function in its own process, and prints what came of it."""

import copy
import gzip
import json
import logging.handlers
import os
import sqlite3
import sys

import numpy
import scalecast
import torch

model = torch.nn.Sequential(torch.nn.Linear(20, 30), torch.nn.BatchNorm1d(30), torch.nn.Linear(30, 5))
optimizer = torch.optim.Adam(model.parameters())
schedule = torch.optim.lr_scheduler.StepLR(optimizer, 2)
average = [weights.detach().clone() for weights in model.parameters()]
samples, backward = torch.randn(32, 20), torch.Tensor.backward
os.chdir(sys.argv[1])
log = open("train.log", "a")
logger, opened_late = logging.Logger("training"), []
logger.addHandler(logging.handlers.RotatingFileHandler("rotating.log", maxBytes=10, backupCount=1, delay=True))


def train_step():
    optimizer.zero_grad()
    model(samples + torch.randn(1)).sum().backward()
    optimizer.step()
    schedule.step()
    average[0].lerp_(model[0].weight.detach(), 0.1)


def saving_step():
    train_step()
    print("a step", file=log)
    logger.error("a step")
    opened_late[:] = opened_late or [open("late.log", "a")]
    print("a step", file=opened_late[0])
    torch.save(model.state_dict(), "last.pt")
    os.system("rm -f best.pt; mkdir -p run")


def batches():
    while True:
        yield from torch.utils.data.DataLoader(samples.repeat(100, 1), batch_size=32, num_workers=1)


def state():
    every = [model.state_dict(), optimizer.state_dict(), schedule.state_dict(), average, torch.get_rng_state()]
    with torch._tensor_str.printoptions(profile="full", precision=9):
        return repr([*every, [weights.grad for weights in model.parameters()]])


def leaves_it_as_it_was(step):
    before = state()
    scalecast.measure(step, steps=3)
    return state() == before


def fails():
    train_step()
    raise KeyError


found = {"untrained": leaves_it_as_it_was(train_step)}
train_step()
print("before", file=log)
found["trained"] = leaves_it_as_it_was(saving_step)
print("after", file=log, flush=True)
print("after", file=opened_late[0], flush=True)
logger.error("after")

found["refused"] = []
for open_it in (
    sqlite3.connect,
    lambda name: gzip.open(name, "wt"),
    lambda name: numpy.memmap(name, mode="w+", shape=1),
):
    held = open_it("held")
    try:
        scalecast.measure(train_step, steps=3)
    except scalecast.InputError as error:
        found["refused"].append("held is open for writing" in str(error))
    scalecast.measure(train_step, steps=3, keep=["held"])
    getattr(held, "_mmap", held).close()
    os.remove("held")

# Its worker starts inside the first measurement, and must still deliver in the second.
loader, twin = batches(), copy.deepcopy(model)
with torch.autocast("cpu", torch.bfloat16):
    for _ in range(2):
        found["precision_around_it"] = scalecast.measure(lambda: twin(next(loader)).sum().backward(), steps=3).precision

before = state()
try:
    scalecast.measure(fails)
except KeyError:
    found["failed"] = state() == before

measured = scalecast.measure(train_step, batch_size=32, steps=5)
measured.save("job.yaml")
found["restored"] = torch.Tensor.backward is backward and not model._forward_pre_hooks
print(json.dumps({**measured.to_dict(), **found, "simulated": scalecast.simulate(measured).samples_per_second}))
