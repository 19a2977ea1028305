"""Loads graphs from a data set name, a file, a directory or Python objects.

Readers set these keys of `Graphs.info`: "title"; "kind" (molecules, superpixels, social or graphs); "credit"; "notes"
(what was used or ignored); "findings" (the row numbers for those notes); "skipped" (dicts of "row" and "reason");
"reading" (the options that determine the graphs); "source" (the arguments that reload them); "input_paths";
"label_names" and "label_kind" (multiclass or regression) if the source specifies them, or "label_candidates" and
"label_problem" if no label was selected; "ignored_columns" of an edge list that was read as one graph;
"stack_size", the number of unnamed matrices; "node_items", the names, labels and columns of a single graph's nodes;
"unresolved_options", which skipped files require; and, by reader option, the value that was "detected" and the
"candidates" that it can name.
"""

from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphcl_lab.data.load_arguments import LOAD_ARGUMENTS

if TYPE_CHECKING:
    from graphcl_core import Graphs


def load(source: object = "digits", **options: Any) -> Graphs:
    """Read a named data set, a file, a directory or an archive; or a DataFrame, an adjacency matrix (dense or
    sparse), a stack of matrices or images, or a list of matrices, networkx graphs, PyG graphs or SMILES.
    `describe(graphs)` reports what was used, changed and skipped.

    Args:
        label: The label column, or a list of columns for several tasks; "*" for all columns, "none" for no label.
        labels: A table of names and labels (a path, DataFrame or dict), or the labels in input order (a sequence or
            an .npy file). The rows of a table are taken in order for a stack of matrices, which have no names.
        nodes: A table of node ids and attributes, for an edge list or matrices; or a dense or sparse matrix of
            features, whose row i describes the node with id i.
        features: Node attributes to use; also "structure" and "none". By default, all but identifiers and the label;
            for named or weighted matrices of the same nodes, "matrix row name" or "matrix row".
        edge_features: Edge attributes to use; also "none". By default, all but identifiers, the weight and the label.
        directed: Whether edges have a direction. By default, if the source declares one or a matrix is asymmetric.
        weighted: False ignores edge weights.
        strongest: Keep this many edges of largest absolute weight at each node, and any that tie with the last.
        arrays: Whether arrays are "images" or "matrices", where they could be either. "matrices" also applies to a
            square table that could be an edge list.
        smiles_column, name_column, source_column, target_column, graph_column, weight_column: Override the detection.
        ego, ego_size: Build one graph per node from its neighbors within `ego` hops, of at most `ego_size` (32) nodes.
        per_node: Return the `Nodes` of all graphs, with node labels, as `level="node"` does in a workflow.
        as_written: Keep the salts and charges of molecules.
        normalization: The version of the rules for molecules (2). A model stores the one that it was trained with.
        segments: The approximate number of superpixels per image (75).
        sheet: The sheet of a workbook, or the array of an .npz file.
        header, encoding, decimal: Whether a table has a header; its text encoding; and its decimal separator,
            "point" or "comma", for ambiguous values such as 1,234.
        censored: For values such as >10000: "drop" them, or use the "bound".
        defaults: Options, such as a model's `reader_options_`, that apply unless another option or the data
            contradicts them.
    """
    # Imported here because the readers' worker processes import this package and do not need torch.
    from graphcl_lab.data.loader import load_source

    graphs = load_source(source, options)
    if isinstance(source, str | Path):
        LOAD_ARGUMENTS[graphs] = ((source,), options)
    return graphs
