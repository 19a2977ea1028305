"""The flags for the options of `load`."""

import click

from graphcl_lab.cli.options import Decorator, build_list_flag, group_flags


def _build_column_flag(role: str, help_text: str) -> Decorator:
    return click.option(f"--{role}-column", f"--{role}", f"{role}_column", metavar="COLUMN", help=help_text)


reader_flags = group_flags(
    "reader",
    {
        "label": click.option(
            "--label", "--label-column", multiple=True, metavar="COLUMN", help="Repeat for several tasks; or none."
        ),
        "labels": click.option("--labels", metavar="FILE", help="A table of names and labels."),
        "nodes": click.option("--nodes", metavar="FILE", help="A table of node ids and attributes."),
        "features": build_list_flag("--features", "Node attributes, comma-separated; structure; or none."),
        "edge_features": build_list_flag("--edge-features", "Edge attributes, comma-separated; or none. [all]"),
        "directed": click.option("--directed/--undirected", default=None, help="Use edge direction. [as declared]"),
        "weighted": click.option("--weighted/--unweighted", default=None, help="Use edge weights. [weighted]"),
        "strongest": click.option("--strongest", type=int, metavar="K", help="Keep each node's K strongest edges."),
        "arrays": click.option("--arrays", help="images or matrices, where an array or a square table is ambiguous."),
        "weight_column": click.option("--weight-column", metavar="COLUMN", help="The edge weights of an edge list."),
        "smiles_column": _build_column_flag("smiles", "The SMILES column of a table of molecules."),
        "name_column": _build_column_flag("name", "The column of graph names."),
        "source_column": _build_column_flag("source", "The source nodes of an edge list; a name or a 1-based index."),
        "target_column": _build_column_flag("target", "The target nodes of an edge list; a name or a 1-based index."),
        "graph_column": _build_column_flag("graph", "The column that assigns each edge to a graph."),
        "ego": click.option("--ego", type=int, metavar="HOPS", help="Make a graph of each node's neighborhood."),
        "ego_size": click.option("--ego-size", type=int, help="Maximum nodes per neighborhood. [32]"),
        "as_written": click.option("--as-written", is_flag=True, default=None, help="Keep salts and charges."),
        "segments": click.option("--segments", type=int, help="Superpixels per image. [75]"),
        "sheet": click.option("--sheet", help="The sheet of a workbook, or the array of an .npz file."),
        "header": click.option("--header/--no-header", default=None, help="Whether tables have a header. [inferred]"),
        "encoding": click.option("--encoding", help="The encoding of text files. [utf-8]"),
        "decimal": click.option("--decimal", help="The decimal separator, point or comma, where 1,234 is ambiguous."),
        "censored": click.option("--censored", help="drop or bound, for values such as >10000."),
    },
)
