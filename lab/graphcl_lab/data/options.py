"""Reader options, their validation, and the error that asks for a missing one."""

import codecs
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields
from numbers import Integral
from typing import Annotated, Any, Literal, get_args

import numpy as np

NONE = "none"  # as `label` or `features`: use none
ALL_TASKS = "*"  # as `label`: every column except identifiers


class AmbiguousInputError(ValueError):
    """The source can be read in several ways. Setting some of `options` to one of `choices` resolves it."""

    def __init__(self, message: str, options: Sequence[str] = (), choices: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.options, self.choices = list(options), list(choices)


@dataclass(frozen=True)
class OptionDeclaration:
    """Declares a reader option: `ego: Annotated[int | None, OptionDeclaration(...)] = None`.

    Its validation and its control in the dashboard are generated from the declaration.
    """

    label: str
    help: str
    # A "name" is that of a column or sheet. A "choice" must be in `choices`; for the other kinds, those are examples.
    kind: Literal["name", "names", "choice", "integer", "path"] = "name"
    choices: Mapping[str, object] = field(default_factory=dict)  # by label
    bounds: tuple[int, int] = (0, 0)  # of an integer

    def validate(self, name: str, value: object) -> None:
        (low, high), allowed = self.bounds, list(self.choices.values())
        if self.kind == "integer" and not (isinstance(value, Integral) and low <= int(value) <= high):
            raise ValueError(f"{format_flag(name)} must be an integer from {low} to {high:,}; got {value!r}.")
        if self.kind == "choice" and value not in allowed:
            raise ValueError(f"{format_flag(name)} must be {' or '.join(map(str, allowed))}; got {value!r}.")


def _choice(label: str, help_text: str, **choices: object) -> OptionDeclaration:
    return OptionDeclaration(label, help_text, "choice", choices)


def _integer(label: str, help_text: str, low: int, high: int) -> OptionDeclaration:
    return OptionDeclaration(label, help_text, "integer", bounds=(low, high))


def _names(label: str, help_text: str, **keywords: str) -> OptionDeclaration:
    return OptionDeclaration(label, help_text, "names", keywords | {"None": NONE})


ENCODINGS = {name: name for name in ("utf-8-sig", "utf-16", "cp1252", "cp1250", "cp1251", "shift_jis", "gbk")}


@dataclass(frozen=True, eq=False)
class ReaderOptions:
    """The keyword arguments of `load`, which describes them. Those without a declaration are internal."""

    label: Annotated[Sequence[str], _names("Label", "The columns to predict.", All=ALL_TASKS)] = ()
    # This and `nodes` also take Python objects, such as a DataFrame.
    labels: Annotated[Any, OptionDeclaration("Table of labels", "A file of names and labels.", "path")] = None
    nodes: Annotated[object, OptionDeclaration("Table of nodes", "A file of node ids and attributes.", "path")] = None
    features: Annotated[Sequence[str], _names("Node features", "The encoder's input.", Structure="structure")] = ()
    edge_features: Annotated[Sequence[str], _names("Edge features", "The edge attributes to use.")] = ()
    smiles_column: Annotated[str | None, OptionDeclaration("SMILES", "The column of molecules.")] = None
    name_column: Annotated[str | None, OptionDeclaration("Name", "The column of graph names.")] = None
    source_column: Annotated[str | None, OptionDeclaration("Source", "The column of each edge's first node.")] = None
    target_column: Annotated[str | None, OptionDeclaration("Target", "The column of each edge's second node.")] = None
    graph_column: Annotated[str | None, OptionDeclaration("Graph id", "The column of each edge's graph.")] = None
    ego: Annotated[int | None, _integer("Ego hops", "Makes a graph of each node's neighborhood.", 1, 20)] = None
    ego_size: Annotated[int, _integer("Ego size", "The maximum number of nodes in a neighborhood.", 2, 10_000)] = 32
    per_node: Annotated[bool, _choice("Items", "What is embedded and labeled.", Graphs=False, Nodes=True)] = False
    as_written: Annotated[bool, _choice("Salts", "A molecule's salts and charges.", Removed=False, Kept=True)] = False
    normalization: Annotated[int, _integer("Normalization", "The version of the rules for molecules.", 1, 2)] = 2
    reader_version: int = 2  # 1 for the data of a model that was trained before version 0.5.0
    directed: Annotated[bool | None, _choice("Direction", "Of the edges.", Directed=True, Undirected=False)] = None
    weighted: Annotated[bool, _choice("Weights", "Of the edges.", Used=True, Ignored=False)] = True
    weight_column: Annotated[
        str | None, OptionDeclaration("Weight column", "The column of edge weights.", choices={"None": NONE})
    ] = None
    arrays: Annotated[str | None, _choice("Arrays", "What arrays hold.", Images="images", Matrices="matrices")] = None
    strongest: Annotated[int | None, _integer("Edges per node", "Keeps each node's strongest edges.", 1, 10**6)] = None
    segments: Annotated[int, _integer("Superpixels", "The approximate number of nodes per image.", 2, 2000)] = 75
    sheet: Annotated[str | None, OptionDeclaration("Sheet", "Of a workbook, or the array of an .npz file.")] = None
    header: Annotated[bool | None, _choice("Header", "Whether a table names its columns.", Yes=True, No=False)] = None
    encoding: Annotated[str, OptionDeclaration("Encoding", "Of text files.", choices=ENCODINGS)] = "utf-8-sig"
    decimal: Annotated[str | None, _choice("Decimal mark", "As in 1,234.", Point="point", Comma="comma")] = None
    censored: Annotated[
        str | None, _choice("Values like >10", "Read as missing, or as their bound.", Drop="drop", Bound="bound")
    ] = None
    defaults: Mapping[str, object] = field(default_factory=dict)

    def __post_init__(self) -> None:
        for name, declaration in OPTION_DECLARATIONS.items():
            if (value := getattr(self, name)) is not None:
                declaration.validate(name, value)
        try:
            codecs.lookup(self.encoding)
        except LookupError:
            raise ValueError(f"Unknown text encoding {self.encoding!r}. Try cp1252 or utf-16.") from None

    @property
    def has_node_items(self) -> bool:
        """Whether names, labels and splits belong to nodes, as opposed to graphs."""
        return bool(self.ego or self.per_node)

    @property
    def column_names(self) -> list[str]:
        """The columns that any option names."""
        names = (
            self.smiles_column,
            self.name_column,
            self.source_column,
            self.target_column,
            self.graph_column,
            self.weight_column,
        )
        return [name for name in (*names, *self.label) if name and name != NONE]


OPTION_DECLARATIONS: dict[str, OptionDeclaration] = {
    item.name: argument
    for item in fields(ReaderOptions)
    for argument in get_args(item.type)
    if isinstance(argument, OptionDeclaration)
}


def normalize_options(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Return the `arguments` of `ReaderOptions` that are not None, as plain Python values."""
    valid_names = [field.name for field in fields(ReaderOptions)]
    if unknown := arguments.keys() - valid_names:
        raise ValueError(f"Unknown reader option {unknown.pop()!r}. Valid options: {', '.join(valid_names)}.")
    options = {name: value for name, value in arguments.items() if value is not None}
    options |= {name: value.item() for name, value in options.items() if isinstance(value, np.generic)}
    for name in options.keys() & {"label", "features", "edge_features"}:
        options[name] = tuple(map(str, [options[name]] if isinstance(options[name], str | int) else options[name]))
    return options | {name: str(value) for name, value in options.items() if name.endswith("_column")}


def format_flag(option: str) -> str:
    return "--" + option.replace("_", "-")
