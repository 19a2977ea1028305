"""The fine-tuning settings other than the number of epochs."""

from dataclasses import dataclass, field
from typing import Any, Literal

import numpy as np

from graphcl_core import Augmentation, Estimator, Graphs, Identity


@dataclass(frozen=True)
class FinetuneConfig:
    """Training settings of the finetune probe. The `repr` is part of the key of a stored score.

    Args:
        batch_size: Defaults to the model's.
        dropout: The dropout probability, for encoders that have dropout layers.
        view: The augmentation of the training graphs.
        head: "batch_norm" is batch norm and a linear layer, "linear" the layer alone, "mlp" two layers.
        evaluation_count: How often to score the test graphs during training. The best is reported as "optimistic".
        refit_batch_norm: Re-estimate batch norm statistics on the training graphs after the last epoch. The paper's
            code keeps the running averages, which lag behind the weights and can cancel the gain of training.
    """

    batch_size: int | None = None
    dropout: float = 0.0
    view: Augmentation = field(default_factory=Identity)
    head: Literal["batch_norm", "linear", "mlp"] = "batch_norm"
    evaluation_count: int = 0
    refit_batch_norm: bool = True

    def compute_details(self, model: Estimator, graphs: Graphs, targets: np.ndarray) -> dict[str, Any]:
        """Return `Score.details` for the test `graphs`. Subclasses override this."""
        return {}


PAPER_FINETUNE_CONFIG = FinetuneConfig(head="linear", refit_batch_norm=False)
