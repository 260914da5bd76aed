"""The network and the data. As a command, it writes the first weights or scores exported ones.

Fashion-MNIST is by Zalando Research (Xiao, Rasul and Vollgraf, 2017), under the MIT licence.
"""

import argparse
import gzip
import os
from pathlib import Path

import numpy as np
import safetensors.torch
import torch
from torch import nn

import robustgd.torch

DATA = Path(os.environ.get("FASHION_MNIST", "/usr/share/datasets/fashion-mnist"))


def network() -> nn.Module:
    def block(inputs: int, outputs: int) -> list[nn.Module]:
        return [
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False),
            nn.MaxPool2d(2),
            nn.BatchNorm2d(outputs),
            nn.ReLU(),
        ]

    model = nn.Sequential(*block(1, 16), *block(16, 32), nn.Flatten(), nn.Linear(32 * 7 * 7, 10))
    return model.to(memory_format=torch.channels_last)


def read(split: str, share: slice = slice(None)) -> tuple[torch.Tensor, torch.Tensor]:
    """Return a share of the images and labels of "train" or "t10k"."""

    def values(kind: str, header: int) -> np.ndarray:
        return np.frombuffer(gzip.decompress((DATA / f"{split}-{kind}-ubyte.gz").read_bytes()), np.uint8, offset=header)

    images = values("images-idx3", 16).reshape(-1, 1, 28, 28)[share]
    return torch.tensor(images) / 255, torch.tensor(values("labels-idx1", 8)[share]).long()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("action", choices=["init", "score"])
    parser.add_argument("file", help="a .safetensors file")
    args = parser.parse_args()

    torch.manual_seed(0)
    model = network()
    if args.action == "init":
        robustgd.torch.save(model, args.file)
        return
    model.load_state_dict(safetensors.torch.load_file(args.file))
    images, labels = read("t10k")
    with torch.no_grad():
        guesses = torch.cat([model.eval()(batch).argmax(1) for batch in torch.split(images, 250)])
    print(f"test accuracy: {100 * (guesses == labels).float().mean():.1f} %")


if __name__ == "__main__":
    main()
