"""A small PyTorch classifier that waits for its data, as if each sample came from a slow disk."""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset

SECONDS_FOR_A_SAMPLE = 0.005


class SlowFiles(Dataset):
    def __len__(self) -> int:
        return 20_000

    def __getitem__(self, index: int) -> tuple[torch.Tensor, int]:
        time.sleep(SECONDS_FOR_A_SAMPLE)
        return torch.randn(256), index % 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=0, help="processes that load in the background")
    options = parser.parse_args()
    model = nn.Sequential(nn.Linear(256, 512), nn.ReLU(), nn.Linear(512, 10))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01, momentum=0.9)
    for step, (samples, labels) in enumerate(DataLoader(SlowFiles(), 16, num_workers=options.workers)):
        optimizer.zero_grad()
        nn.functional.cross_entropy(model(samples), labels).backward()
        optimizer.step()
        print(f"step {step} at {time.perf_counter():.4f}")


if __name__ == "__main__":
    main()
