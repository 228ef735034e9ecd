"""torch_savers.py NAME trains, and treats the files of an earlier run as real scripts do."""

import json
import os
import shutil
import sys
import zipfile
from pathlib import Path

import numpy
import torch

model = torch.nn.Linear(16, 4)
optimizer = torch.optim.SGD(model.parameters(), lr=0.01)


def train(steps=1):
    for _ in range(steps):
        optimizer.zero_grad()
        model(torch.randn(8, 16)).square().mean().backward()
        optimizer.step()


def clears_as_it_starts():
    shutil.rmtree("run/tensorboard")
    shutil.rmtree("run")
    shutil.rmtree("../out/run")
    Path("../out/args.json").write_text("{}")
    shutil.rmtree(".out")


def keeps_the_newest():
    for epoch in (4, 5):
        train()
        with open(f"run/epoch{epoch}.pt", "wb") as file:
            torch.save(model.state_dict(), file)
        assert os.system(f"rm run/epoch{epoch - 1}.pt") == 0
        model.load_state_dict(torch.load(f"run/epoch{epoch}.pt"))


def saves_a_state_to_resume_from():
    from accelerate import Accelerator

    accelerator = Accelerator(cpu=True)
    accelerator.prepare(model)
    train()
    accelerator.save_state("run/step_200")
    accelerator.load_state("run/step_200")


def relies_on_its_own_writes():
    train()
    numpy.savez("history.npz", loss=numpy.zeros(3))
    assert numpy.load("history.npz")["loss"].shape == (3,)
    os.remove("latest.pt")
    os.symlink("history.npz", "latest.pt")
    shutil.rmtree("run")
    shutil.copytree("../out", "run")


def saves_through_libraries():
    import safetensors.numpy

    train()
    torch.jit.script(torch.nn.Linear(2, 2)).save("run/model.pt")
    assert zipfile.is_zipfile("run/model.pt")
    safetensors.numpy.save_file({"weights": numpy.zeros(3)}, "run/epoch3.pt")
    torch.serialization.save(model.state_dict(), "history.npz")
    with open("../out/args.json", "r+") as file:
        json.dump({}, file)
        file.truncate()
    with open("history.csv", "a") as file:
        file.write("1\n")
    os.remove("history.csv")
    os.close(os.open(".out/model.pt", os.O_RDONLY | os.O_TRUNC))


globals()[sys.argv[1]]()
train(10**6)
