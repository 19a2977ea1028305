"""The paper's five observations, each as one contrast between heatmap cells, specified before any was run."""

import itertools
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from graphcl_core import Graphs
from graphcl_lab.evaluation.metrics import Score
from graphcl_lab.evaluation.statistics import Contrast, Difference, compute_differences, compute_mean_score
from graphcl_lab.execution.results import SweepResult
from graphcl_lab.reproductions import published
from graphcl_lab.reproductions.report import Row

type CellFilter = Callable[[set[str]], bool]  # selects cells by the names of their views
CLAIMS = {
    1: "Contrast needs augmentation (augmented pairs − identity + identity)",
    2: "Two kinds of augmentation beat one kind twice (mixed pairs − same pairs)",
    3: "Edge perturbation helps, but harms molecules (with identity − scratch)",
    4: "Masking gains more on denser graphs (its gain on the densest set − on the sparsest)",
    5: "Node dropping and subgraphs help (pairs with either − scratch)",
}
CONTRASTS: dict[int, tuple[CellFilter, CellFilter | None]] = {  # None is training from scratch
    1: (lambda views: views != {"identity"}, lambda views: views == {"identity"}),
    2: (lambda views: len(views - {"identity"}) == 2, lambda views: len(views) == 1 and "identity" not in views),
    3: (lambda views: views == {"identity", "edge_perturb"}, None),
    4: (lambda views: views == {"identity", "attr_mask"}, None),
    5: (lambda views: "node_drop" in views or "subgraph" in views, None),
}
REMEDIES = {"seeds": ", and more seeds could decide", "graphs": ", and only more graphs could decide"}


def evaluate_claims(heatmaps: Sequence[tuple[Graphs, SweepResult]]) -> list[Row]:
    """Return verdicts: a significant contrast supports a claim if it has the paper's sign, else contradicts it.

    The intervals of one data set hold together. `paper` is the same contrast in the published heatmap.
    """
    verdicts, masking = [], []
    for graphs, result in heatmaps:
        is_molecular = graphs.has_molecules or graphs.title in ("NCI1", "MUTAG")
        for claim, contrast in zip(CONTRASTS, _compute_contrasts(result), strict=True):
            is_comparable = result.task.probe.name == "finetune" and graphs.title in published.HEATMAPS
            paper = _compute_published_contrast(graphs.title, *CONTRASTS[claim]) if is_comparable else np.nan
            if claim == 4:
                masking.append((graphs.num_edges / graphs.num_nodes, graphs.title, contrast, paper))
            else:
                sign = -1 if claim == 3 and is_molecular else 1
                verdicts.append(_build_verdict(claim, graphs.title, contrast, sign, paper))
    if len(masking) > 1:
        (_, sparse, low, paper_low), *_, (_, dense, high, paper_high) = sorted(masking, key=lambda entry: entry[0])
        margins = np.hypot([high.high - high.gain, high.min_margin], [low.high - low.gain, low.min_margin])
        contrast = Difference(high.gain - low.gain, *margins)
        verdicts.append(_build_verdict(4, f"{dense} against {sparse}", contrast, 1, paper_high - paper_low))
    else:
        verdicts.append(_build_verdict(4, "one set alone", Difference(), 1, np.nan))
    return sorted(verdicts, key=lambda row: row["observation"])


def _compute_contrasts(result: SweepResult) -> list[Difference]:
    if result.task.insufficiency_reason:
        return [Difference()] * len(CONTRASTS)
    untrained = result.build_untrained_contrast(0)
    contrasts = [
        Contrast(_average_cells(result, treatment), _average_cells(result, control))
        if control
        else replace(untrained, scores=_average_cells(result, treatment))
        for treatment, control in CONTRASTS.values()
    ]
    return compute_differences(contrasts, result.task)


def _compute_published_contrast(data: str, treatment: CellFilter, control: CellFilter | None) -> float:
    def average_gains(selects: CellFilter) -> float:
        pairs = [pair for pair in itertools.product(published.HEATMAP_ROWS, repeat=2) if selects(set(pair))]
        return float(np.array([published.get_heatmap_gain(data, *pair) for pair in pairs], float).mean())

    return average_gains(treatment) - (average_gains(control) if control else 0)


def _average_cells(result: SweepResult, selects: CellFilter) -> list[Score]:
    """Return the mean score of the selected cells for each seed, since cells of one seed share initial weights."""
    cells = [result.get_scores(plan.keys) for plan in result.plans if selects({view.name for view in plan.model.views})]
    return [
        Score(compute_mean_score(scores), np.mean([score.influence for score in scores], 0))
        for scores in zip(*cells, strict=True)
    ]


def _build_verdict(claim: int, data: str, contrast: Difference, sign: int, paper: float) -> Row:
    verdict = "cannot tell" if not contrast.significant else "supports" if sign * contrast.gain > 0 else "contradicts"
    values = {"difference": contrast.gain, "low": contrast.low, "high": contrast.high, "paper": paper}
    finite = {name: float(value) if np.isfinite(value) else None for name, value in values.items()}
    needs = None
    if contrast.margin > 0 and not contrast.significant:
        needs = "seeds" if contrast.is_decidable_by_seeds else "graphs"
    rules_out_paper = bool(paper < contrast.low or paper > contrast.high)
    return {"observation": claim, "data": data, "verdict": verdict, **finite} | {
        "rules_out_paper": rules_out_paper,
        "needs": needs,
    }


def format_verdicts(verdicts: list[Row]) -> list[str]:
    texts: dict[int, list[str]] = {claim: [] for claim in CLAIMS}
    for row in verdicts:
        text = f"{row['data']}: {row['verdict']}"
        if row["low"] is not None:
            text += ", {difference:+z.1f} ({low:+z.1f} to {high:+z.1f})".format_map(row)
        if row["rules_out_paper"]:
            text += f", which rules out the paper's {row['paper']:+z.1f}"
        texts[row["observation"]].append(text + REMEDIES.get(row["needs"], ""))
    return [f"Observation {claim}. {CLAIMS[claim]}. {'; '.join(parts)}." for claim, parts in texts.items()]
