"""A recommender whose table has sparse gradients, in PyTorch, on made-up clicks."""

import argparse
import time

import torch
from torch import nn

ITEMS, WIDTH, HISTORY = 200_000, 32, 20


class Recommender(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.items = nn.Embedding(ITEMS, WIDTH, sparse=True)
        self.tower = nn.Sequential(
            nn.Linear(HISTORY * WIDTH, 512), nn.ReLU(), nn.Linear(512, 256), nn.ReLU(), nn.Linear(256, 1)
        )

    def forward(self, history: torch.Tensor) -> torch.Tensor:
        return self.tower(self.items(history).flatten(1)).squeeze(1)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=1024)
    parser.add_argument("--steps", type=int, default=2000)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = Recommender().to(device)
    sparse, dense = torch.optim.SparseAdam(model.items.parameters()), torch.optim.Adam(model.tower.parameters())
    for step in range(options.steps):
        history = torch.randint(ITEMS, (options.batch_size, HISTORY), device=device)
        loss = nn.functional.binary_cross_entropy_with_logits(model(history), (history[:, 0] % 2).float())
        model.zero_grad()
        loss.backward()
        sparse.step()
        dense.step()
        print(f"step {step} loss {loss.item():.3f} at {time.perf_counter():.4f}")


if __name__ == "__main__":
    main()
