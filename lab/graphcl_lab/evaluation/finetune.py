"""The finetune probe: supervised training of the whole encoder on each split."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from graphcl_core import Estimator, Graphs, Identity, Remote, get_estimator_class
from graphcl_lab.evaluation.finetune_config import FinetuneConfig
from graphcl_lab.evaluation.metrics import Score, score_outputs
from graphcl_lab.evaluation.protocol import EvaluationProtocol


def finetune_epochs(
    pretrained: Estimator,
    graphs: Graphs,
    targets: np.ndarray,
    kind: str,
    config: FinetuneConfig,
    epochs: int,
    remote: Remote | None = None,
) -> Iterator[Estimator]:
    """Fine-tune a copy of the encoder of `pretrained` on `targets` [graphs, columns], and yield it after each epoch."""
    settings = {name: getattr(pretrained, name) for name in ("seed", "device", "threads", "backend")}
    settings |= {"batch_size": config.batch_size or pretrained.batch_size, "epochs": epochs}
    settings |= {"task": kind, "output_count": targets.shape[1], "head": config.head, "dropout": config.dropout}
    model = get_estimator_class("finetune")((config.view, Identity()), **settings)
    for metrics in model.fit_epochs(graphs, targets, remote=remote, pretrained=pretrained):
        if config.refit_batch_norm and metrics["epoch"] == epochs:
            model.fit_batch_norm(graphs)
        yield model


def predict_outputs(model: Estimator, graphs: Graphs) -> np.ndarray:
    """Return log-probabilities (multiclass), logits (multilabel) or predicted values (regression)."""
    return model.project(model.transform(graphs)).astype(float)


def score_finetuned(
    protocol: EvaluationProtocol, model: Estimator, graphs: Graphs, remote: Remote | None = None
) -> Score:
    """Fine-tune `model` on each split of `protocol`, and return the score of the last epoch."""
    config, epochs, rows = protocol.probe.finetune_config, protocol.probe.finetune_epochs, protocol.rows
    test_epochs = {-(-epochs * index // config.evaluation_count) for index in range(1, config.evaluation_count)}
    outputs: dict[float, list[np.ndarray]] = {epoch: [] for epoch in test_epochs | {epochs}}
    for training, test in protocol.splits:
        data, test_graphs = (graphs[rows[training]], protocol.values[training]), graphs[rows[test]]
        for finetuned in finetune_epochs(model, *data, protocol.targets.kind, config, epochs, remote):
            if (epoch := finetuned.history_[-1]["epoch"]) in outputs:
                outputs[epoch].append(predict_outputs(finetuned, test_graphs))
        if remote and remote.stopped:
            raise InterruptedError("Fine-tuning was stopped.")
    details = config.compute_details(finetuned, test_graphs, protocol.values[test])
    if config.evaluation_count:
        details["optimistic"] = max(score_outputs(protocol, output).value for output in outputs.values())
    return replace(score_outputs(protocol, outputs[epochs]), details=details)
