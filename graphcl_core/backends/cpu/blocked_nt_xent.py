"""NT-Xent with the full denominator, for thousands of rows. Its matrix is symmetric, so half of it is computed."""

from itertools import combinations_with_replacement
from typing import Any

import torch
from torch import Tensor

from graphcl_core.losses import NTXent, normalize_rows

BLOCK_SIZE = 512  # a block stays in the processor's cache
MIN_TEMPERATURE = 0.03  # below it, exp(−2 / temperature) can underflow


class BlockedNTXent(NTXent):
    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        if not (self.symmetric and self.include_positive and self.intra_view) or self.temperature < MIN_TEMPERATURE:
            return super().forward(z1, z2)
        z = normalize_rows(torch.cat([z1, z2])) * self.temperature**-0.5
        positives = torch.linalg.vecdot(*z.chunk(2)).mean()
        return _MeanLogDenominator.apply(z, 1 / self.temperature) - positives


class _MeanLogDenominator(torch.autograd.Function):
    """mean_a log Σ_{b ≠ a} exp(z_a · z_b), where no product exceeds `maximum`."""

    @staticmethod
    def forward(ctx: Any, z: Tensor, maximum: float) -> Tensor:
        sums, ctx.blocks = z.new_zeros(len(z)), []
        slices = [slice(start, start + BLOCK_SIZE) for start in range(0, len(z), BLOCK_SIZE)]
        for rows, columns in combinations_with_replacement(slices, 2):
            block = (z[rows] @ z[columns].T).sub_(maximum).exp_()
            if rows is columns:
                block.fill_diagonal_(0)
            else:
                sums[columns] += block.sum(0)
            sums[rows] += block.sum(1)
            ctx.blocks.append((rows, columns, block))
        ctx.save_for_backward(z, sums)
        return sums.log().mean() + maximum

    @staticmethod
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor, None]:  # type: ignore[override]
        z, sums = ctx.saved_tensors
        scales, gradient = grad_output / (len(z) * sums), torch.zeros_like(z)
        for rows, columns, block in ctx.blocks:
            weights = (scales[rows, None] + scales[columns]).mul_(block)
            gradient[rows].addmm_(weights, z[columns])
            if rows is not columns:
                gradient[columns].addmm_(weights.T, z[rows])
        return gradient, None
