"""Predicts the labels of all graphs from the labeled ones, or with a saved predictor, with calibrated uncertainty."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import pandas as pd

from graphcl_core import Graphs
from graphcl_core.runtime import check_output
from graphcl_lab.data.node_items import get_level
from graphcl_lab.data.tables.table_writer import check_table_format, write_table
from graphcl_lab.evaluation.data_usage import DataUsage
from graphcl_lab.evaluation.probes import MAX_THREADS
from graphcl_lab.evaluation.protocol import EvaluationProtocol, Probe
from graphcl_lab.execution.executors import count_default_workers
from graphcl_lab.execution.results import Printable
from graphcl_lab.prediction.candidates import CANDIDATE_TITLES, EMBEDDINGS, FINETUNED, list_candidates
from graphcl_lab.prediction.selection import JobRunner
from graphcl_lab.prediction.tasks import INTERVAL_COVERAGE, ClassTask
from graphcl_lab.workflows.embed import EmbeddingResult, align_to_input, embed, pop_reader_options
from graphcl_lab.workflows.level import load_items
from graphcl_lab.workflows.outputs import check_outputs
from graphcl_lab.workflows.predictor import Predictor
from graphcl_lab.workflows.predictor_training import AUTO, PredictorTrainer, use_one_repeat
from graphcl_lab.workflows.trained_models import ModelSource, resolve_custom_components
from graphcl_lab.workflows.type_aliases import DataSource, StoreLocation


@dataclass(frozen=True, eq=False, repr=False)
class PredictionResult(Printable):
    """`table` has one row per input row. The scores are for held-out training graphs, all on the same splits.

    `task` is None if the predictor was given, since nothing is scored then.
    """

    table: pd.DataFrame
    embedded: EmbeddingResult
    task: EvaluationProtocol | None
    predictor: Predictor
    usage: DataUsage

    @property
    def score(self) -> float:
        return self.predictor.summary.score

    @property
    def model(self) -> str:
        """The name of the chosen candidate, or the names in the blend."""
        return self.predictor.summary.model

    @property
    def using(self) -> str:
        return self.model if self.predictor.summary.embedding_gain is None else AUTO

    @property
    def candidates(self) -> dict[str, float]:
        return self.predictor.summary.candidates

    @property
    def controls(self) -> dict[str, float]:
        return self.predictor.summary.controls

    @property
    def better_controls(self) -> list[str]:
        """The names of the controls that exceed `score`, best first."""
        ranked = sorted(self.controls.items(), key=lambda item: -item[1])
        return [name for name, value in ranked if value > self.score + 1e-9]

    @property
    def verdict(self) -> str:
        summary = self.predictor.summary
        caution = f" Treat these scores as rough: {summary.caution}." if summary.caution else ""
        if not (better := self.better_controls):
            return f"No control predicts better.{caution}"
        scores = ", ".join(f"{CANDIDATE_TITLES[name]} ({summary.format_score(self.controls[name])})" for name in better)
        if self.using == AUTO:
            return f"A control scores higher on these splits, though validation did not prefer it: {scores}.{caution}"
        usable = [name for name in better if name not in ("majority", "mean") and self.task]
        advice = f" To predict with it instead, add --using {usable[0]}." if usable else ""
        return f"A control predicts better: {scores}.{advice}{caution}"

    @property
    def out_of_domain_count(self) -> int:
        return int((~self.table["in_domain"]).sum())

    def save(self, path: str | Path) -> None:
        write_table(self.table, path, (*self.embedded.input_paths, *self.predictor.input_paths))

    def to_dict(self) -> dict[str, object]:
        fields: dict[str, object] = {
            "using": self.using,
            "better_controls": self.better_controls,
            "verdict": self.verdict,
        }
        fields |= {"out_of_domain": self.out_of_domain_count, "predicted": [task.name for task in self.predictor.tasks]}
        return self.embedded.to_dict() | self.usage.to_dict() | self.predictor.summary.to_dict() | fields

    def __repr__(self) -> str:
        predictor, items = self.predictor, f"{self.predictor.level}s"
        meanings = dict.fromkeys(
            "the probability that a class is wrong"
            if isinstance(task, ClassTask)
            else f"the half-width of an interval that covers {INTERVAL_COVERAGE:.0%} of held-out values"
            for task in predictor.tasks
        )
        origin = "" if self.task else ", with a saved predictor; the scores below are those of its training data"
        lines = [
            *self.usage.lines,
            f"Predicted {len(self.embedded.graphs):,} {items} from {len(predictor.training_names):,} labels{origin}",
            *predictor.summary.lines,
            self.verdict,
            f"Uncertainty is {', or '.join(meanings)}. It grows with the distance from the labeled {items}.",
            f"Far from the labeled {items}, so not to be relied on (in_domain is False): {self.out_of_domain_count:,}",
        ]
        return "\n".join([*lines, *self.embedded.notes])


def predict(
    data: DataSource,
    output: str | Path | None = None,
    *,
    probe: str | Probe = "linear",
    using: str = AUTO,
    run: ModelSource | None = None,
    predictor: Predictor | str | Path | None = None,
    save_predictor: str | Path | None = None,
    runs: StoreLocation = None,
    workers: int = 0,
    progress: bool = True,
    **settings: Any,
) -> PredictionResult:
    """Learn embeddings from the graphs, choose and fit a model on their labels, and predict every graph.

    A graph whose label is trained on gets its out-of-fold prediction. With a given split, only the labels of its
    training graphs are trained and calibrated on, and its validation labels take part in the choice.

    Args:
        output: A .csv, .tsv, .xlsx or .parquet file to write.
        probe: "linear", "knn" or "finetune", or a `Probe` with one of them. The last two imply "embeddings".
        using: "auto" blends the candidates by nested validation. Or one of them, such as "embeddings" or "counts".
        predictor: A `Predictor` or its file, to label `data` with instead of training.
        save_predictor: A file to write the predictor to.
        workers: The number of threads; 0 is one for each core.
        data, run, settings: As for `embed`.
    """
    probe, reader = Probe.coerce(probe), pop_reader_options(settings)
    if output is not None:
        check_table_format(output, allow_array=False)
    if predictor is not None:
        given = {"probe": probe != Probe(), "using": using != AUTO, "run": run is not None}
        settings |= {name: True for name, is_given in given.items() if is_given}
        predictor = open_predictor(predictor, settings)
        for path in filter(None, (output, save_predictor)):
            check_output(path, predictor.input_paths)
    check_outputs([output, save_predictor], [data], reader, run)
    if predictor is not None:
        embedded = embed(predictor.read(data, **reader), run=predictor.encoder)
        table = align_to_input(embedded.graphs, predictor.tabulate(embedded.graphs))
        predictor = replace(predictor, input_paths=(*predictor.input_paths, *embedded.input_paths))
        result = PredictionResult(table, embedded, None, predictor, embedded.usage)
    else:
        if probe.name not in ("linear", "knn", "finetune") or probe.label_rate not in (None, 1):
            raise ValueError("Predictions come from the linear, knn or finetune probe, trained on all the labels.")
        probe = replace(probe, label_rate=1)
        if using == AUTO and probe.name != "linear":
            using = FINETUNED if probe.name == "finetune" else EMBEDDINGS
        if run is None:  # report invalid labels before training
            data, reader = load_items(data, settings.get("level", "auto"), **reader), {}
            _build_protocol(data, probe, using)
        embedded = embed(data, run=run, split=probe.split, runs=runs, progress=progress, **reader, **settings)
        runner = JobRunner(min(workers or count_default_workers(embedded.graphs, "cpu"), MAX_THREADS), progress)
        result = _train_and_predict(embedded, _build_protocol(embedded.graphs, probe, using), using, runner)
    if output is not None:
        result.save(output)
    if save_predictor is not None:
        result.predictor.save(save_predictor)
    return result


def open_predictor(source: Predictor | str | Path, settings: dict[str, Any]) -> Predictor:
    """`settings` may hold `device`, and user-defined classes as `encoder` and `method`."""
    encoder, method = resolve_custom_components(settings, "predictor")
    if isinstance(source, Predictor):
        return source
    return Predictor.load(source, device=settings.get("device", "auto"), encoder=encoder, method=method)


def _build_protocol(graphs: Graphs, probe: Probe, using: str) -> EvaluationProtocol:
    if graphs.labels is None:
        reason = graphs.info.get("label_problem") or "Name them with --label COLUMN or --labels FILE."
        raise ValueError(f"Predicting needs labels on some of the {get_level(graphs)}s, or --predictor PATH. {reason}")
    protocol = use_one_repeat(EvaluationProtocol.from_graphs(graphs, probe))
    if using not in (choices := [AUTO, *list_candidates(graphs, protocol)]):
        raise ValueError(f"For these {protocol.level}s, --using must be one of {', '.join(choices)}; got {using!r}.")
    return protocol


def _train_and_predict(
    embedded: EmbeddingResult, protocol: EvaluationProtocol, using: str, runner: JobRunner
) -> PredictionResult:
    graphs, run = embedded.graphs, embedded.run
    predictor, estimates = PredictorTrainer(embedded, protocol, using, runner).fit()
    is_external = embedded.usage.is_external and not (run and run.was_trained_on(graphs, protocol.holdout))
    usage = DataUsage.from_protocol(graphs, [embedded.model], protocol, is_external)
    table = align_to_input(graphs, predictor.tabulate(graphs, estimates))
    return PredictionResult(table, embedded, protocol, predictor, usage)
