"""The normalized temperature-scaled cross-entropy loss (You et al. 2020, Equation 3)."""

from typing import Annotated

import torch
from torch import Tensor, nn

from graphcl_core.registry import LOSSES, Hyperparameter

Temperature = Annotated[float, Hyperparameter("Lower values stress the hardest negatives.", above=0)]


def normalize_rows(z: Tensor) -> Tensor:
    return z * (z * z).sum(1, keepdim=True).add(1e-12).rsqrt()


def compute_logits(z1: Tensor, z2: Tensor, temperature: float) -> Tensor:
    """s[a, b] = cos(z1[a], z2[b]) / temperature. The positive pairs lie on the diagonal."""
    if not temperature > 0:
        raise ValueError(f"temperature must be above 0; got {temperature!r}.")
    if z1.ndim != 2 or z1.shape != z2.shape or len(z1) < 2:
        raise ValueError(f"The loss needs two [graphs ≥ 2, size] tensors; got {list(z1.shape)} and {list(z2.shape)}.")
    return normalize_rows(z1) @ normalize_rows(z2).T / temperature


def compute_anchor_losses(logits: Tensor, symmetric: bool = False, include_positive: bool = False) -> Tensor:
    """−s[a, a] + log Σ_{b ≠ a} exp s[a, b] for each row a; if `symmetric`, averaged with the same for column a."""
    candidates = logits if include_positive else logits + logits.new_full((len(logits),), -torch.inf).diag()
    log_denominators = candidates.logsumexp(1)
    if symmetric:
        log_denominators = (log_denominators + candidates.logsumexp(0)) / 2
    return log_denominators - logits.diagonal()


def nt_xent(
    z1: Tensor, z2: Tensor, temperature: float = 0.2, *, symmetric: bool = False, include_positive: bool = False
) -> Tensor:
    """Pull row a of `z1` toward row a of `z2`, and push it from the other rows of `z2`.

    As in the paper, the denominator excludes the positive pair. The ratio can then exceed 1, so **the loss becomes
    negative** once a positive outweighs all its negatives together. `include_positive` keeps it above 0.
    """
    logits = compute_logits(torch.as_tensor(z1), torch.as_tensor(z2), temperature)
    return compute_anchor_losses(logits, symmetric, include_positive).mean()


def compute_ranks(logits: Tensor) -> Tensor:
    """The rank of each row's positive within the row, 1 being the best. Ties get their mean rank."""
    return (logits - logits.diagonal()[:, None]).sign_().sum(1) / 2 + (len(logits) + 1) / 2


@LOSSES.register("nt_xent")
class NTXent(nn.Module):
    """Each graph must pick out its other view among the batch, by cosine similarity."""

    title = "NT-Xent"

    def __init__(
        self,
        temperature: Temperature = 0.2,
        symmetric: Annotated[bool, Hyperparameter("Average over both directions.", off_flag="one-way")] = True,
        include_positive: Annotated[bool, Hyperparameter("Add the positive to the denominator, as SimCLR.")] = False,
        intra_view: Annotated[bool, Hyperparameter("Also take negatives from the anchor's view, as GRACE.")] = False,
    ) -> None:
        super().__init__()
        self.temperature, self.symmetric, self.include_positive = temperature, symmetric, include_positive
        self.intra_view = intra_view

    def forward(self, z1: Tensor, z2: Tensor) -> Tensor:
        if self.intra_view:  # every row against all rows of both views but itself
            logits = compute_logits(torch.cat([z1, z2]), torch.cat([z2, z1]), self.temperature)
            logits = logits + logits.new_full((len(logits),), -torch.inf).diag().roll(len(z1), dims=1)
            losses = compute_anchor_losses(logits, include_positive=self.include_positive)
            return (losses if self.symmetric else losses[: len(z1)]).mean()
        return nt_xent(z1, z2, self.temperature, symmetric=self.symmetric, include_positive=self.include_positive)
