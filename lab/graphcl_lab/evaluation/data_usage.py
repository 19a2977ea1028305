"""The first lines of every result: which label, inputs and graphs it used, and which it did not."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property

from graphcl_core import Estimator, Graphs
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.node_items import get_level
from graphcl_lab.data.summary import format_edge_usage
from graphcl_lab.evaluation.given_split import GivenSplit
from graphcl_lab.evaluation.protocol import EvaluationProtocol
from graphcl_lab.evaluation.targets import has_labels

DISABLING_OPTIONS = {"weighted": "edge weights (--unweighted)", "directed": "edge direction (--undirected)"}
MAX_LISTED_SKIPS = 3


@dataclass(frozen=True, eq=False)
class DataUsage:
    """How `models` use `graphs`. `is_external`: they were trained before, and not under the split `given`."""

    graphs: Graphs
    models: Sequence[Estimator] = ()
    protocol: EvaluationProtocol | None = None
    given: GivenSplit | None = None
    is_external: bool = False

    @classmethod
    def from_protocol(
        cls, graphs: Graphs, models: Sequence[Estimator], protocol: EvaluationProtocol, is_external: bool = False
    ) -> DataUsage:
        return cls(graphs, models, protocol, protocol.given, is_external)

    @property
    def label_names(self) -> list[str]:
        return list(map(str, self.graphs.info.get("label_names") or ["label"])) if has_labels(self.graphs) else []

    @cached_property
    def ignored_inputs(self) -> dict[str, list[str]]:
        """What the graphs hold and an encoder does not read, by the name of that encoder."""
        graphs, ignored = self.graphs.whole, {}
        if graphs.edge_weights is not None or graphs.directed or graphs.edge_features.arrays:
            for name, model in {getattr(item.encoder, "__name__", item.encoder): item for item in self.models}.items():
                with suppress(Exception):  # an error in a user's encoder is reported by its run
                    ignored[str(name)] = model.list_ignored_inputs(graphs)
        return {name: inputs for name, inputs in ignored.items() if inputs}

    @property
    def caveat(self) -> str:
        """A sentence to append to a negative finding, whose cause may be the input and not the method."""
        if not (inputs := [*self._list_disabled_inputs(), *self._list_unread_inputs()]):
            return ""
        return f" What was ignored may hold the missing information: {', '.join(inputs)}."

    @property
    def lines(self) -> list[str]:
        graphs, protocol, skipped = self.graphs, self.protocol, self.graphs.info.get("skipped", [])
        label = f"label: {format_list(self.label_names, 4)}" if self.label_names else "no label"
        reasons = [f"{'row ' * isinstance(item['row'], int)}{item['row']} ({item['reason']})" for item in skipped]
        disabled = self._list_disabled_inputs()
        lines = [
            f"Data: {graphs.title}, {len(graphs):,} {get_level(graphs)}{'s' * (len(graphs) > 1)}; {label}",
            format_edge_usage(graphs),
            disabled and f"Ignored on request: {', '.join(disabled)}",
            *(f"Ignored by the encoder {name}: {', '.join(inputs)}" for name, inputs in self.ignored_inputs.items()),
            skipped and f"Skipped {len(skipped):,}: {format_list(reasons, MAX_LISTED_SKIPS)}",
            *(note for note in graphs.info.get("notes", []) if "letter case" in note),
            protocol and f"Split: {protocol.description}",
            *(protocol.notes if protocol else ()),
            self.models and f"Pre-training: {self._describe_pretraining()}",
        ]
        return [line for line in lines if isinstance(line, str)]

    def to_dict(self) -> dict[str, object]:
        """`weighted` and `directed` are whether every encoder read them."""
        graphs, unread, skipped = self.graphs, self._list_unread_inputs(), self.graphs.info.get("skipped", [])
        return {
            "summary": self.lines,
            "level": get_level(graphs),
            "label_names": self.label_names,
            "weighted": graphs.edge_weights is not None and "edge weights" not in unread,
            "directed": graphs.directed and "edge direction" not in unread,
            "ignored_inputs": unread,
            "skipped": len(skipped),
            "skipped_rows": skipped,
            "split_column": self.given and self.given.column,
            "group_columns": list(self.protocol.group_columns) if self.protocol else [],
            "pretraining_graphs": self._count_pretraining_graphs() if self.models and not self.is_external else None,
        }

    def _list_unread_inputs(self) -> list[str]:
        return list(dict.fromkeys(name for inputs in self.ignored_inputs.values() for name in inputs))

    def _list_disabled_inputs(self) -> list[str]:
        options = self.graphs.info.get("reading", {})
        return [text for name, text in DISABLING_OPTIONS.items() if options.get(name) is False]

    def _count_pretraining_graphs(self) -> int:
        holdout = self.given.holdout if self.given else None
        return len(self.graphs) - (len(holdout.rows) if holdout else 0)

    def _describe_pretraining(self) -> str:
        given, count = self.given, self._count_pretraining_graphs()
        if self.is_external:
            caveat = f", and it may have included the test {get_level(self.graphs)}s, without their labels"
            return "done earlier" + caveat * bool(given)
        if get_level(self.graphs) == "node":
            return "on the whole graph, without labels" + "; test nodes are included (transductive)" * bool(
                self.protocol or given
            )
        if given and count < len(self.graphs):
            held_out = f"{len(self.graphs) - count:,} test and validation graphs of column {given.column}"
            return f"on {count:,} graphs; the {held_out} are left out"
        reason = "; test graphs are included, since ego graphs overlap" * bool(given and given.is_transductive)
        return f"on all {count:,} graphs, without labels{reason}"
