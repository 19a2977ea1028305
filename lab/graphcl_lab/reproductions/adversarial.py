"""Table 6: the effect of pre-training on the adversarial robustness of a model that counts connected components."""

from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import Any

import networkx as nx
import numpy as np

from graphcl_core import GraphCL, Graphs, Identity, NodeDrop, View
from graphcl_lab.data.duplicates import find_duplicate_groups
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.evaluation.splits import sample_splits
from graphcl_lab.evaluation.targets import read_targets
from graphcl_lab.execution.results import SweepResult, TrialConfig
from graphcl_lab.execution.scheduler import TRAINING_FREE
from graphcl_lab.reproductions import published
from graphcl_lab.reproductions.attacks import ATTACKS, AttackConfig
from graphcl_lab.reproductions.budget import Budget, ExecutionConfig, Sources
from graphcl_lab.reproductions.report import Reproduction, Row, build_method_rows

REFERENCE, COMPONENTS = "No pre-training", "components"
BUDGETS = {
    "quick": Budget((COMPONENTS,), seeds=2, epochs=5, finetune_epochs=60, graphs=3000),
    "paper": Budget((COMPONENTS,), seeds=3, epochs=100, finetune_epochs=900, graphs=15_000),
}


def adversarial(
    data: Sources = None, budget: str = "quick", *, depths: Sequence[int] = (2, 3, 4), **options: Any
) -> Reproduction:
    """Attack an encoder of each of `depths`. The result's `pictures` hold one adversarial example for each model."""
    config = ExecutionConfig.from_options(BUDGETS, data, budget, options)
    if list(config.sources) != [COMPONENTS]:
        raise ValueError(f"The attacks preserve only the component count, so their data is always {COMPONENTS!r}.")
    graphs = generate_component_graphs(config.budget.graphs)
    protocol = _build_protocol(graphs, config.budget.finetune_epochs)
    settings = {"encoder": "structure2vec", "width": 64, "temperature": 0.5, "symmetric": False, "lr": 0.001}
    settings |= {"batch_size": 50, "epochs": config.budget.epochs, "device": config.device}
    views = (Identity(), NodeDrop(0.2))
    trials = [TrialConfig({"depth": depth}, GraphCL(views, layers=depth).set_params(**settings)) for depth in depths]
    (result,) = config.run_sweeps(graphs, (trials, protocol, TRAINING_FREE))
    rows: list[Row] = []
    examples, sweeps, test_graphs = {}, {COMPONENTS: result}, graphs[protocol.splits[0][1]]
    for index, depth in enumerate(depths):
        replicates = {
            REFERENCE: result.get_untrained_scores(index),
            "GraphCL": result.get_scores(result.plans[index].keys),
        }
        rows += _build_attack_rows(depth, replicates, result)
        for method, scores in replicates.items():
            if example := scores[0].details.get("fooled"):
                graph = test_graphs[example["graph"]]
                caption = f"{method}, depth {depth}: counts {example['answer'] + 1}, not {graph.labels[0]}"  # type: ignore[index]
                examples[caption] = View.edit(graph, add_edges=[example["edge"]])
    notes = ["Exhaustive search tries every edge. The paper's score beside it is for RL-S2V, which cannot be stronger."]
    title = "Adversarial (Table 6): accuracy at counting components when one edge is added"
    return Reproduction("adversarial", title, config.description, REFERENCE, rows, notes, sweeps, pictures=examples)


def _build_attack_rows(depth: int, replicates: dict[str, list[Score]], result: SweepResult) -> Iterator[Row]:
    def score_attack(attack: str, score: Score) -> Score:
        correct, influence = 100.0 * np.array(score.details["withstood"][attack]), np.zeros(len(result.task.rows))
        influence[result.task.splits[0][1]] = (correct - correct.mean()) / len(correct)
        return score if attack == ATTACKS[0] else Score(correct.mean(), influence)

    for index, attack in enumerate(ATTACKS):
        attacked = {method: [score_attack(attack, score) for score in scores] for method, scores in replicates.items()}
        means = published.ADVERSARIAL[depth][index] if depth in published.ADVERSARIAL else ()
        paper = {method: (mean, None) for method, mean in zip(replicates, means, strict=False)}
        columns = {"data": COMPONENTS, "depth": depth, "attack": attack}
        rows = list(build_method_rows(columns, attacked, REFERENCE, result, paper))
        yield from rows[: 2 if index else None]  # the baselines are not attacked


def generate_component_graphs(count: int, seed: int = 0) -> Graphs:
    """As in Dai et al. 2018: 15 to 20 nodes in 1, 2 or 3 components, each a random graph made connected."""
    rng, graphs = np.random.default_rng(seed), []
    labels = np.arange(count) % 3 + 1
    for component_count in labels:
        graph = nx.Graph()
        for size in rng.integers(15 // component_count, 20 // component_count + 1, component_count):
            component = nx.empty_graph(range(len(graph), len(graph) + size))
            component.add_edges_from((np.argwhere(np.triu(rng.random((size, size)) < 0.15, 1)) + len(graph)).tolist())
            parts = [sorted(part) for part in nx.connected_components(component)]
            component.add_edges_from([part[rng.integers(len(part))] for part in pair] for pair in pairwise(parts))
            graph.update(component)
        graphs.append(graph)
    generated = Graphs.from_networkx(graphs, labels=labels)
    generated.info["title"] = COMPONENTS
    return generated


def _build_protocol(graphs: Graphs, epochs: int) -> EvaluationProtocol:
    """Split 90/10. Small graphs repeat by chance, so duplicates are kept on one side."""
    targets, rows, groups = read_targets(graphs, "accuracy"), np.arange(len(graphs)), find_duplicate_groups(graphs)
    config = AttackConfig(head="mlp", evaluation_count=10, refit_batch_norm=False)
    probe = Probe("finetune", finetune_epochs=epochs, finetune_config=config)
    splits = sample_splits(targets.compute_strata(rows), groups, 0.9, 1, np.random.default_rng(0))
    return EvaluationProtocol(probe, targets, rows, groups, splits, "90% to train on, 10% to test").filter_splits()
