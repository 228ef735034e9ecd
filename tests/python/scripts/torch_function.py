"""Measures a function in its own process, and prints what came of it."""

import json
import sys

import scalecast
import torch

model = torch.nn.Sequential(torch.nn.Linear(20, 30), torch.nn.BatchNorm1d(30), torch.nn.Linear(30, 5))
optimizer = torch.optim.Adam(model.parameters())
samples, backward = torch.randn(32, 20), torch.Tensor.backward
calls = 0


def train_step():
    global calls
    calls += 1
    optimizer.zero_grad()
    model(samples).sum().backward()
    optimizer.step()


measured = scalecast.measure(train_step, batch_size=32, steps=5)
measured.save(sys.argv[1])
restored = torch.Tensor.backward is backward and not model._forward_pre_hooks
found = {"restored": restored, "extra_batches": int(model[1].num_batches_tracked) - calls}
print(json.dumps({**measured.to_dict(), **found, "simulated": scalecast.simulate(measured).samples_per_second}))
