"""Checks that the published ResNet-18 weights give PyTorch's logits in our model, within 1e-3.

Needs `torch`, `safetensors` and `huggingface_hub`, which downloads the weights (47 MB).
"""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import torch
from engine_pytorch import resnet18
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file


def main() -> None:
    weights = hf_hub_download("timm/resnet18.a1_in1k", "model.safetensors")
    model = resnet18()
    model.load_state_dict(load_file(weights))
    # Noise of four grain sizes, which excites different features.
    torch.manual_seed(0)
    grains = [torch.randn(1, 3, side, side) for side in (4, 14, 56, 224)]
    images = torch.cat([torch.nn.functional.interpolate(grain, 224) for grain in grains])
    with torch.inference_mode():
        theirs = model(images).numpy()
    with tempfile.TemporaryDirectory() as folder:
        given, logits = Path(folder, "images.npy"), Path(folder, "logits.npy")
        np.save(given, images.numpy())
        example = ["cargo", "run", "--package", "thorndike-engine", "--example", "10-resnet18"]
        subprocess.run([*example, weights, given, logits], cwd=Path(__file__).parent, check=True)
        difference = np.abs(np.load(logits) - theirs).max()
    print(f"PyTorch's classes: {theirs.argmax(1)}. Largest difference of a logit: {difference:.1e}")
    sys.exit(0 if difference <= 1e-3 else 1)


if __name__ == "__main__":
    main()
