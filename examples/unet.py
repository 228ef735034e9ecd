"""A U-Net in a plain PyTorch loop, on made-up images."""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def two_convolutions(inputs: int, outputs: int) -> nn.Sequential:
    layers: list[nn.Module] = []
    for channels in (inputs, outputs):
        layers += [nn.Conv2d(channels, outputs, 3, padding=1, bias=False), nn.BatchNorm2d(outputs), nn.ReLU(True)]
    return nn.Sequential(*layers)


class UNet(nn.Module):
    def __init__(self, widths: tuple[int, ...] = (16, 32, 64, 128), classes: int = 4) -> None:
        super().__init__()
        self.down = nn.ModuleList(map(two_convolutions, (3, *widths), widths))
        narrowing = widths[-2::-1]
        self.widen = nn.ModuleList(nn.ConvTranspose2d(2 * width, width, 2, stride=2) for width in narrowing)
        self.up = nn.ModuleList(two_convolutions(2 * width, width) for width in narrowing)
        self.head = nn.Conv2d(widths[0], classes, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        skips: list[torch.Tensor] = []
        for block in self.down:
            x = block(nn.functional.max_pool2d(x, 2) if skips else x)
            skips.append(x)
        for widen, block, skip in zip(self.widen, self.up, skips[-2::-1], strict=True):
            x = block(torch.cat([skip, widen(x)], dim=1))
        return self.head(x)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch-size", type=int, default=4)
    parser.add_argument("--steps", type=int, default=500)
    options = parser.parse_args()
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = UNet().to(device)
    if torch.distributed.is_torchelastic_launched():
        torch.distributed.init_process_group("gloo")
        model = nn.parallel.DistributedDataParallel(model)
    optimizer = torch.optim.Adam(model.parameters())
    data = TensorDataset(torch.randn(64, 3, 48, 48), torch.randint(4, (64, 48, 48)))
    order = torch.randint(len(data), (options.steps * options.batch_size,)).tolist()
    for step, (images, labels) in enumerate(DataLoader(data, options.batch_size, sampler=order)):
        optimizer.zero_grad()
        loss = nn.functional.cross_entropy(model(images.to(device)), labels.to(device))
        loss.backward()
        optimizer.step()
        print(f"step {step} loss {loss.item():.3f} at {time.perf_counter():.4f}")
    torch.save(model.state_dict(), "unet.pt")


if __name__ == "__main__":
    main()
