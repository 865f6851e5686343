"""PyTorch's modules, as Stable-Baselines3 builds them, in the trainer's layers."""

from __future__ import annotations

from collections.abc import Collection
from typing import Any

import numpy as np

from ._errors import SettingError

ACTIVATIONS = {"ReLU": "Relu", "Tanh": "Tanh", "Sigmoid": "Sigmoid", "GELU": "Gelu"}
MODULES = ("Sequential", "Identity", "Flatten", "Linear", "Conv2d", *ACTIVATIONS)


def refuse(problem: str) -> SettingError:
    return SettingError(f"cannot import the model: {problem}")


def kind_of(value: Any) -> str:
    return type(value).__name__


def check_class(kind: type, allowed: Collection[str], what: str) -> None:
    """A subclass or a namesake could compute anything."""
    is_original = kind.__module__.startswith(("stable_baselines3.", "torch."))
    if not is_original or kind.__name__ not in allowed:
        listed = ", ".join(f"`{name}`" for name in allowed)
        raise refuse(f"{what} `{kind.__name__}` has no counterpart; those that do are {listed}")


def numbers(tensor: Any) -> Any:
    """A copy."""
    return tensor.detach().cpu().numpy().astype("d")


class Network:
    """Layers, of which the last is the linear head, with their parameters by position."""

    def __init__(self) -> None:
        self.layers: list[Any] = []
        self.weights: dict[int, Any] = {}
        self.biases: dict[int, Any] = {}

    def add(self, *modules: Any) -> None:
        for module in modules:
            check_class(type(module), MODULES, "the layer")
            if kind_of(module) == "Sequential":
                self.add(*module)
            elif kind_of(module) != "Identity":
                if hasattr(module, "weight"):
                    at, weight = len(self.layers), numbers(module.weight)
                    has_bias = module.bias is not None
                    self.weights[at] = weight
                    self.biases[at] = numbers(module.bias) if has_bias else np.zeros(len(weight))
                self.layers.append(layer_of(module))

    @property
    def head(self) -> tuple[Any, Any]:
        return self.weights[len(self.layers) - 1], self.biases[len(self.layers) - 1]

    @head.setter
    def head(self, parameters: tuple[Any, Any]) -> None:
        self.weights[len(self.layers) - 1], self.biases[len(self.layers) - 1] = parameters

    def arrays(self, prefix: str) -> dict[str, Any]:
        named = (("weight", self.weights), ("bias", self.biases))
        return {f"{prefix}{at}.{name}": it for name, arrays in named for at, it in arrays.items()}

    def spec(self, extra_inputs: int) -> dict[str, Any]:
        """A `NetworkSpec`, as JSON."""
        return {
            "layers": self.layers[:-1],
            "outputs": len(self.head[1]),
            "extra_inputs": extra_inputs,
            "dueling_actions": None,
            "noisy": False,
            "may_remember": False,
        }


def layer_of(module: Any) -> Any:
    kind = kind_of(module)
    if kind == "Linear":
        return {"Linear": module.out_features}
    if kind == "Conv2d":
        sizes = {"kernel": module.kernel_size, "stride": module.stride, "padding": module.padding}
        is_square = all(len(set(size)) == 1 for size in sizes.values())
        is_plain = (module.dilation, module.groups, module.padding_mode) == ((1, 1), 1, "zeros")
        if not is_square or not is_plain:
            raise refuse(f"the layer `{module}` is not a plain square convolution")
        settings = {name: size[0] for name, size in sizes.items()}
        return {"Conv": {"channels": module.out_channels, **settings}}
    if getattr(module, "approximate", "none") != "none":
        raise refuse(f"the layer `{module}` has no counterpart, but the exact `GELU` does")
    return ACTIVATIONS.get(kind, kind)
