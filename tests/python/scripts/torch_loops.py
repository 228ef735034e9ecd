"""Ways to write a PyTorch loop. Usage: torch_loops.py NAME."""

import copy
import importlib
import itertools
import pathlib
import shutil
import sys
import time

import torch
from torch import nn
from torch.utils.checkpoint import checkpoint


def mlp():
    return nn.Sequential(nn.Linear(20, 30), nn.ReLU(), nn.Linear(30, 5))


def train(model, loss, steps=100_000, after=lambda step: None, kind=torch.optim.SGD):
    optimizer = kind(model.parameters(), lr=0.01)
    for step in range(steps):
        optimizer.zero_grad()
        loss().backward()
        optimizer.step()
        after(step)


class Sleep(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        time.sleep(0.05)
        return x * 2

    @staticmethod
    def backward(context, gradient):
        time.sleep(0.1)
        return gradient * 2


class Sleeper(nn.Module):
    def forward(self, x):
        return Sleep.apply(x)


def sleeps():
    model = nn.Sequential(nn.Linear(20, 30), Sleeper(), nn.Linear(30, 5))
    train(model, lambda: model(torch.randn(8, 20)).sum())


def saves():
    model = mlp()

    def save(step):
        torch.save(model.state_dict(), "draft.pt")
        pathlib.Path("draft.pt").replace("best.pt")
        pathlib.Path("metrics.txt").write_text(str(step))
        shutil.rmtree("old", ignore_errors=True)

    train(model, lambda: model(torch.randn(8, 20)).sum(), after=save)


def fails():
    model = mlp()
    train(model, lambda: model(torch.randn(8, 20)).sum(), after=lambda step: 1 / (step - 4))


def ends_early():
    model = mlp()
    train(model, lambda: model(torch.randn(8, 20)).sum(), steps=5)


def autocasts():
    model = mlp()

    def loss():
        with torch.autocast("cpu", torch.bfloat16):
            return model(torch.randn(8, 20)).float().sum()

    train(model, loss, kind=torch.optim.RMSprop)


class Odd(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.gru = nn.Embedding(50, 16), nn.GRU(16, 16, batch_first=True)
        self.encoder = nn.TransformerEncoderLayer(16, 2, 32, batch_first=True)
        self.filter, self.unused = nn.Parameter(torch.randn(9, 2)), nn.Linear(3, 3)

    def forward(self, ids):
        x = self.encoder(self.gru(self.words(ids))[0])
        x = torch.fft.irfft(torch.fft.rfft(x) * torch.view_as_complex(self.filter))
        return torch.einsum("bsw,vw->bsv", x.sort(1).values.cumsum(1), self.words.weight)


def odd_operators():
    model = Odd()
    train(model, lambda: model(torch.randint(50, (6, 11))).logsumexp(-1).mean())


class Recomputing(nn.Module):
    def __init__(self):
        super().__init__()
        self.blocks = nn.ModuleList(nn.Sequential(nn.Linear(20, 40), nn.GELU(), nn.Linear(40, 20)) for _ in range(3))

    def forward(self, x):
        for block in self.blocks:
            x = checkpoint(block, x, use_reentrant=False)
        return x


def recomputes():
    model = Recomputing()
    train(model, lambda: model(torch.randn(8, 20)).sum())


def adversarial():
    generator, critic = mlp(), nn.Linear(5, 1)
    for_generator, for_critic = torch.optim.Adam(generator.parameters()), torch.optim.Adam(critic.parameters())
    while True:
        made = generator(torch.randn(8, 20))
        for optimizer, samples in ((for_critic, made.detach()), (for_generator, made)):
            optimizer.zero_grad()
            critic(samples).sum().backward()
            optimizer.step()


def adversarial_on_fresh_noise():
    generator, critic = mlp(), nn.Linear(5, 1)
    for_generator, for_critic = torch.optim.Adam(generator.parameters()), torch.optim.Adam(critic.parameters())
    while True:
        for optimizer in (for_critic, for_generator):
            optimizer.zero_grad()
            critic(generator(torch.randn(8, 20))).sum().backward()
            optimizer.step()


def unfreezes():
    model = mlp()
    model[0].requires_grad_(False)
    train(
        model,
        lambda: model(torch.randn(8, 20)).sum(),
        after=lambda step: model.requires_grad_(True) if step == 3 else None,
    )


def varying_lengths():
    model, lengths = nn.LSTM(4, 4, batch_first=True), itertools.cycle([10, 10, 40])
    train(model, lambda: model(torch.randn(8, next(lengths), 4))[0].sum())


def folded_frames():
    model, clips = mlp(), iter(torch.utils.data.DataLoader(torch.randn(4000, 3, 20), 8))
    train(model, lambda: model(next(clips).flatten(0, 1)).sum())


def copies_and_exports():
    model = mlp()

    def save(step):
        torch.save(model.state_dict(), "last.pt")
        shutil.copyfile("last.pt", "best.pt")
        torch.jit.script(model).save("scripted.pt")

    train(model, lambda: model(torch.randn(8, 20)).sum(), after=save)


def bare_tensors():
    weights = torch.randn(20, 5, requires_grad=True)
    while True:
        (torch.randn(8, 20) @ weights).sum().backward()
        with torch.no_grad():
            weights -= 0.01 * weights.grad


def scripted():
    model = torch.jit.script(mlp())
    train(model, lambda: model(torch.randn(8, 20)).sum())


def lightning_trainer():
    import lightning

    class Task(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.net = mlp()

        def training_step(self, batch):
            return self.net(batch).sum()

        def configure_optimizers(self):
            return torch.optim.AdamW(self.parameters())

    trainer = lightning.Trainer(max_epochs=1000, accumulate_grad_batches=2, logger=False, accelerator="cpu")
    trainer.fit(Task(), torch.utils.data.DataLoader(torch.randn(64, 20), 8))


def asks_for_cuda():
    """As on a laptop: a batch that runs there, and a moving average of the weights."""
    model = nn.Sequential(nn.Linear(512, 1024), nn.GELU(), nn.Linear(1024, 512))
    average = copy.deepcopy(model).requires_grad_(False)
    torch.autocast("cuda", torch.float16)  # Never entered.
    samples = torch.randn(2, 64, 512)

    def loss():
        with torch.autocast("cuda", torch.bfloat16):
            outputs = model(samples)
            with torch.autocast("cuda", enabled=False):
                return outputs.square().mean()

    train(model, loss, kind=torch.optim.AdamW, after=lambda step: average)


def compiles_a_helper():
    torch.compile(lambda x: x * 2, backend="eager")
    scale, model = torch.compile(lambda x: x * 3, backend="eager"), mlp()
    train(model, lambda: scale(model(torch.randn(8, 20))).sum())


def compiles_the_model():
    model = torch.compile(mlp(), backend="eager")
    train(model, lambda: model(torch.randn(8, 20)).sum())


def compiles_the_loss():
    model = mlp()
    train(model, torch.compile(lambda: model(torch.randn(8, 20)).sum(), backend="eager"))


def with_a_reference():
    """As in DPO, the copy still requires gradients."""
    model = mlp()
    reference = copy.deepcopy(model)

    def loss():
        samples = torch.randn(8, 20)
        with torch.no_grad():
            expected = reference(samples)
        return (model(samples) - expected).sum()

    train(model, loss)


def in_batch_negatives():
    model = mlp()

    def loss():
        scores = model(torch.randn(8, 20)) @ model(torch.randn(8, 20)).T
        return nn.functional.cross_entropy(scores, torch.arange(8))

    train(model, loss)


class ChunkedHead(torch.autograd.Function):
    """As TRL's: it multiplies by a slice of the weights at a time, into one buffer."""

    @staticmethod
    def forward(context, hidden, weight):
        context.save_for_backward(hidden, weight)
        total, buffer = torch.zeros(len(hidden)), torch.empty(len(hidden), 32)
        for start in range(0, len(weight), 32):
            torch.mm(hidden, weight[start : start + 32].t(), out=buffer)
            total.add_(buffer.sum(1))
        return total.clone()

    @staticmethod
    def backward(context, gradient):
        hidden, weight = context.saved_tensors
        return gradient[:, None] * weight.sum(0), (gradient @ hidden).expand_as(weight)


class Decoder(nn.Module):
    def __init__(self):
        super().__init__()
        self.words, self.mix, self.head = nn.Embedding(64, 16), nn.Linear(16, 16), nn.Linear(16, 64, bias=False)

    def forward(self, ids, patches=None):
        def attended(x, causal):
            return nn.functional.scaled_dot_product_attention(*[self.mix(x)[:, None]] * 3, is_causal=causal)[:, 0]

        image = 0 if patches is None else attended(patches, False).mean(1, keepdim=True)
        positions = torch.arange(ids.shape[1]).float()
        angles = torch.ones(len(ids), 1) @ positions[None]  # A matmul without weights, as for rotary positions.
        hidden = attended(self.words(ids) + image + angles[..., None], True)
        return ChunkedHead.apply(hidden.flatten(0, 1), self.head.weight).mean()


def chunked_head():
    model = Decoder()
    train(model, lambda: model(torch.randint(64, (4, 12))))


def image_before_text():
    model = Decoder()
    train(model, lambda: model(torch.randint(64, (4, 12)), torch.randn(4, 7, 16)))


def generating(every):
    model, steps = Decoder(), itertools.count()

    def loss():
        ids = torch.randint(64, (4, 3))
        with torch.no_grad():
            for _ in range(6 * (next(steps) % every == 0)):
                ids = torch.cat([ids, model(ids).abs().long().clamp(max=63).expand(4, 1)], 1)
        return model(torch.randint(64, (4, 9)))

    train(model, loss)


def generates():
    generating(every=1)


def generates_every_other_step():
    generating(every=2)


def logs_a_sample_at_first():
    generating(every=1_000_000)


class SlowSamples(torch.utils.data.Dataset):
    def __len__(self):
        return 100_000

    def __getitem__(self, index):
        time.sleep(0.01)
        return torch.randn(20)


def loader_keeps_up():
    """Two workers give at most 200 samples a second, and a step of 4 takes 150 ms."""
    model = nn.Sequential(nn.Linear(20, 30), Sleeper(), nn.Linear(30, 5))
    batches = iter(torch.utils.data.DataLoader(SlowSamples(), 4, num_workers=2))
    train(model, lambda: model(next(batches)).sum())


def sharded():
    torch.distributed.init_process_group("gloo")
    model = mlp()
    mesh = torch.distributed.device_mesh.init_device_mesh("cpu", (torch.distributed.get_world_size(),))
    importlib.import_module("torch.distributed.fsdp").fully_shard(model, mesh=mesh)
    train(model, lambda: model(torch.randn(8, 20)).sum())


globals()[sys.argv[1]]()
