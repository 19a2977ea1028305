"""What each CPU optimization gains: an epoch's time as they are added one by one. Set GRAPHCL_DATA."""

import argparse
import statistics
from contextlib import nullcontext
from functools import partial
from unittest.mock import patch

import torch
from measurement import print_header, print_row

import graphcl_lab as lab
from graphcl_core import GraphCL, Graphs, Method
from graphcl_core.backends import selection
from graphcl_core.backends.cpu import list_substitutions, optimizer

# Each row's backend, and whether it uses torch.optim.
STAGES = {
    "Reference": ("reference", True),
    "Compiled aggregation and batch norm": ("kernels", True),
    "Node merging": ("merged nodes", True),
    "Fused GIN": ("fused GIN", True),
    "Fused head and loss": ("fused GIN, fused loss", True),
    "One flat parameter": ("fused step", True),
    "Functional Adam": ("fused step", False),
}


def time_epoch(graphs: Graphs, backend: str, uses_torch_optim: bool, epochs: int) -> float:
    def list_one_substitution(module: Method, level: str) -> list:
        return [item for item in list_substitutions(module, level) if item[0] == backend]

    optimizer_patch = patch.object(optimizer, "FunctionalAdamW", partial(torch.optim.AdamW, fused=True))
    with patch.object(selection, "list_substitutions", list_one_substitution):
        with optimizer_patch if uses_torch_optim else nullcontext():
            model = GraphCL(epochs=epochs, device="cpu").fit(graphs)
        assert model.backend_ == backend
    return statistics.median(record["seconds"] for record in model.history_[1:])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=["MUTAG", "PROTEINS", "NCI1", "IMDB-BINARY"])
    parser.add_argument("--rounds", type=int, default=2)
    args = parser.parse_args()
    columns = []
    for graphs in map(lab.load, args.names):
        epochs = max(3, 3000 // len(graphs))
        rounds = [[time_epoch(graphs, *stage, epochs) for stage in STAGES.values()] for _ in range(args.rounds)]
        columns.append([1000 * statistics.median(times) for times in zip(*rounds, strict=True)])
    print_header("Epoch (ms)", *args.names, "Gain")
    for row, name in enumerate(STAGES):
        gain = f"{statistics.geometric_mean(times[row - 1] / times[row] for times in columns):.2f}×" if row else ""
        print_row(name, *(f"{times[row]:.3g}" for times in columns), gain)


if __name__ == "__main__":
    main()
