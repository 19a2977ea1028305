"""Modules that several methods share."""

import copy

from torch import Tensor, nn

from graphcl_core.encoders import Encoder


class ResidualHead(nn.Module):
    """Three linear layers with ReLU, plus a linear shortcut."""

    def __init__(self, size: int) -> None:
        super().__init__()
        self.layers = nn.Sequential(
            *[item for _ in range(3) for item in (nn.Linear(size, size), nn.ReLU(inplace=True))]
        )
        self.shortcut = nn.Linear(size, size)

    def forward(self, x: Tensor) -> Tensor:
        return self.layers(x) + self.shortcut(x)


def copy_with_new_weights(encoder: Encoder) -> Encoder:
    result = copy.deepcopy(encoder)
    for module in result.modules():
        getattr(module, "reset_parameters", lambda: None)()
    return result
