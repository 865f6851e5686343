"""PyTorch's side of engine.py, the twin of benches/engine.rs.

`engine_pytorch.py WORKLOAD THREADS SECONDS` prints the median seconds of one step.
"""

import itertools
import statistics
import sys
import time
from collections import OrderedDict
from collections.abc import Callable

import torch
from torch import Tensor, nn
from torch.nn import functional

Step = Callable[[], None]


class Block(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.conv1 = nn.Conv2d(inputs, outputs, 3, stride, 1, bias=False)
        self.bn1 = nn.BatchNorm2d(outputs)
        self.conv2 = nn.Conv2d(outputs, outputs, 3, 1, 1, bias=False)
        self.bn2 = nn.BatchNorm2d(outputs)
        self.downsample = nn.Sequential()
        if stride != 1:
            self.downsample.append(nn.Conv2d(inputs, outputs, 1, stride, bias=False))
            self.downsample.append(nn.BatchNorm2d(outputs))

    def forward(self, x: Tensor) -> Tensor:
        y = self.bn2(self.conv2(self.bn1(self.conv1(x)).relu_()))
        return y.add_(self.downsample(x)).relu_()


def resnet18() -> nn.Module:
    """With the parameter names of torchvision and timm."""
    layers = OrderedDict(
        conv1=nn.Conv2d(3, 64, 7, 2, 3, bias=False),
        bn1=nn.BatchNorm2d(64),
        relu=nn.ReLU(inplace=True),
        maxpool=nn.MaxPool2d(3, 2, 1),
    )
    for stage, (inputs, outputs) in enumerate(itertools.pairwise([64, 64, 128, 256, 512]), 1):
        first = Block(inputs, outputs, outputs // inputs)
        layers[f"layer{stage}"] = nn.Sequential(first, Block(outputs, outputs, 1))
    layers.update(pool=nn.AdaptiveAvgPool2d(1), flatten=nn.Flatten(), fc=nn.Linear(512, 1000))
    return nn.Sequential(layers).eval()


def dense(*widths: int) -> list[nn.Module]:
    pairs = [[nn.Linear(*pair), nn.ReLU(inplace=True)] for pair in itertools.pairwise(widths)]
    return list(itertools.chain(*pairs))[:-1]


def atari() -> list[nn.Module]:
    sizes = [(4, 32, 8, 4), (32, 64, 4, 2), (64, 64, 3, 1)]
    pairs = [[nn.Conv2d(*size), nn.ReLU(inplace=True)] for size in sizes]
    return [*itertools.chain(*pairs), nn.Flatten(), *dense(3136, 512, 6)]


def training(layers: list[nn.Module], item: list[int], classes: int) -> Step:
    """With PyTorch's fastest Adam, and without the subnormals that our Adam zeroes too."""
    torch.set_flush_denormal(True)
    model = nn.Sequential(*layers)
    adam = torch.optim.Adam(model.parameters(), fused=True)
    batches = itertools.cycle(
        [(torch.rand(32, *item), torch.randn(32, classes).softmax(1)) for _ in range(4)]
    )

    def step() -> None:
        x, y = next(batches)
        adam.zero_grad()
        functional.cross_entropy(model(x), y).backward()
        adam.step()

    return step


def inference(batch: int) -> Step:
    model, images = resnet18(), torch.randn(batch, 3, 224, 224)

    def step() -> None:
        with torch.inference_mode():
            model(images)

    return step


WORKLOADS: dict[str, Callable[[], Step]] = {
    "mnist": lambda: training(dense(784, 512, 128, 32, 10), [784], 10),
    "atari": lambda: training(atari(), [4, 84, 84], 6),
    "resnet-1": lambda: inference(1),
    "resnet-8": lambda: inference(8),
}


def main() -> None:
    workload, threads, seconds = sys.argv[1:]
    torch.set_num_threads(int(threads))
    step = WORKLOADS[workload]()
    for _ in range(3):
        step()
    times: list[float] = []
    while sum(times) < float(seconds):
        start = time.perf_counter()
        step()
        times.append(time.perf_counter() - start)
    print(statistics.median(times))


if __name__ == "__main__":
    main()
