"""Reads molecules as graphs: atoms are nodes, and bonds are edges."""

import re
from collections import defaultdict
from collections.abc import Callable
from functools import cache, partial
from itertools import chain

import numpy as np
import pandas as pd

from graphcl_core import Graphs
from graphcl_core.data import counts_to_ptr
from graphcl_lab.data.duplicates import find_duplicate_groups
from graphcl_lab.data.formatting import format_list
from graphcl_lab.data.input_files import InputFile
from graphcl_lab.data.limits import check_limit
from graphcl_lab.data.options import AmbiguousInputError, ReaderOptions
from graphcl_lab.data.parallel import map_chunks
from graphcl_lab.data.read_result import MAX_FINDING_ROWS, ReadLog, ReadResult
from graphcl_lab.data.tables import headers
from graphcl_lab.data.tables.column_parsing import format_cell, to_strings
from graphcl_lab.data.tables.layout_detection import looks_like_smiles
from graphcl_lab.data.tables.table_reader import SMILES_SUFFIXES, Table

SDF_SUFFIXES = (".sdf", ".sd", ".mol")
CHUNK_SIZE = 1000
RING_FEATURES = ("ring_size", "ring_count")
MAX_NAME_LENGTH = 1000  # of a skipped row, whose name may be its SMILES
INPUT_SMILES = "input_smiles"  # the key in `extras`, if the normalization rewrote any SMILES
SMILES, NAME, ERROR = "\0smiles", "\0name", "\0error"  # the NUL prevents a collision with a file's columns


def find_smiles_column(table: Table, options: ReaderOptions) -> str | None:
    columns = list(table.frame)
    if options.smiles_column:
        return headers.require_column(columns, options.smiles_column, "smiles_column", table.name)
    # A table of compounds may also have a source and a (protein) target.
    has_smiles = headers.match_columns(columns, ["smiles", "canonicalsmiles"])
    if options.source_column or options.target_column or (headers.find_endpoint_columns(columns) and not has_smiles):
        return None
    if len(matches := headers.find_smiles_columns(columns)) > 1:
        message = f"{table.name} has several columns of SMILES: {format_list(matches)}. Set --smiles-column to one."
        raise AmbiguousInputError(message, ["smiles_column"], matches)
    if matches or table.name.lower().endswith(SMILES_SUFFIXES):
        return (matches or columns)[0]
    # Two columns that parse as SMILES are more likely edge endpoints, such as the airports BOS and COS.
    matches = [column for column in columns[:50] if looks_like_smiles(to_strings(table.frame[column].head(30)))]
    return matches[0] if len(matches) == 1 else None


def to_smiles(molecule: object) -> str:
    """Return the SMILES of an RDKit molecule, with its stereo groups, or any other value as text."""
    if not hasattr(molecule, "GetNumAtoms"):
        return format_cell(molecule)
    from graphcl_lab.data.readers.smiles import write_smiles

    return write_smiles(molecule)


def build_molecule_frame(table: Table, smiles_column: str, options: ReaderOptions) -> pd.DataFrame:
    """Return the frame of `table` with the columns SMILES and NAME. A missing name defaults to the SMILES."""
    frame, smiles = table.frame.drop(columns=smiles_column), table.frame[smiles_column]
    smiles = to_strings(smiles.map(to_smiles) if smiles.dtype == object else smiles)
    if options.name_column:
        matches = [headers.require_column(frame, options.name_column, "name_column", table.name)]
    else:
        columns = frame.columns.drop(headers.find_columns(frame, options.label)).tolist()
        matches = headers.match_columns(columns, headers.RECORD_NAMES) or list(filter(headers.is_identifier, columns))
        if not matches and not table.has_header and columns:
            first = frame[columns[0]]
            is_name = table.name.lower().endswith(SMILES_SUFFIXES) or pd.to_numeric(first, "coerce").isna().all()
            matches = columns[:1] if is_name and to_strings(first).nunique() > len(frame) / 2 else []
    names = to_strings(frame.pop(matches[0])) if matches else smiles
    return pd.concat([frame, pd.DataFrame({SMILES: smiles, NAME: names.where(names != "", smiles)})], axis=1)


def read_sdf(file: InputFile, options: ReaderOptions) -> pd.DataFrame:
    """Read an SDF or MOL file into a frame like that of `build_molecule_frame`, with one row per record."""
    from graphcl_lab.data.readers.smiles import convert_mol_blocks

    file.check_record_count(b"$$$$", "graphs")
    records = re.split(r"(?m)^\$\$\$\$.*\n?", file.read_utf8(options.encoding).decode())
    blocks, fields, titles = [], [], []
    for record in filter(str.strip, records):
        block, terminator, properties = record.partition("M  END")
        lines = block.split("\n")
        # A title may be empty, so only the position of the counts line distinguishes it from a blank line.
        start = next((index for index, line in enumerate(lines) if line.rstrip().endswith(("V2000", "V3000"))), 3)
        lines = ["", "", "", *lines][start:]
        blocks.append("\n".join(lines) + terminator + "\n")
        titles.append(lines[0].strip())
        matches = re.findall(r"(?m)^>.*?<(.+)>.*\n((?:(?!>.*<.+>).*\S.*\n?)*)", properties)
        fields.append({name.strip(): value.strip() for name, value in matches})
    if not blocks:
        raise ValueError(f"{file} is empty.")
    results = list(chain.from_iterable(map_chunks(convert_mol_blocks, blocks, len(blocks), CHUNK_SIZE, "molecule")))
    frame = pd.DataFrame(fields, index=range(1, len(blocks) + 1), dtype=str).fillna("")
    if len(set(titles)) > 1 or (len(titles) == 1 and titles[0]):  # structure editors give all records the same title
        frame.insert(0, "record title" if headers.match_columns(frame, ["name"]) else "name", titles)
    elif file.suffix == ".mol":
        frame["name"] = file.path.stem
    frame[SMILES] = [smiles for smiles, _ in results]
    frame = build_molecule_frame(Table(str(file), frame), SMILES, options).drop(columns="record title", errors="ignore")
    return frame.assign(**{ERROR: [error for _, error in results]})


def read_molecules(frame: pd.DataFrame, options: ReaderOptions, log: ReadLog) -> ReadResult:
    """Nodes are in the atom order of `Chem.MolFromSmiles(graphs.extras["smiles"][g])`, which rendering relies on."""
    from rdkit import Chem

    from graphcl_lab.data.readers import molecule_arrays, normalization, stereo_labels

    check_limit(len(frame), "graphs", "The table")
    convert = partial(molecule_arrays.convert_smiles, as_written=options.as_written, version=options.normalization)
    chunks = defaultdict(list)
    for chunk in map_chunks(convert, frame[SMILES].tolist(), len(frame), CHUNK_SIZE, "molecule"):
        for key, array in chunk.items():
            chunks[key].append(array)
    arrays = {key: np.concatenate(chunks.pop(key)) for key in list(chunks)}
    errors = arrays.get("error", np.empty(0, object))
    for position in np.flatnonzero(errors != "").tolist():
        sdf_error = frame[ERROR].iloc[position] if ERROR in frame else None
        reason = sdf_error if isinstance(sdf_error, str) and sdf_error else errors[position]
        log.add_skipped(frame.index[position], reason, frame[NAME].iloc[position][:MAX_NAME_LENGTH], position)
    if "atom_count" not in arrays:
        example = " Row {row}: {reason}.".format_map(log.skipped[-len(frame)]) if len(frame) else ""
        raise ValueError(f"None of the {len(frame):,} rows holds a molecule.{example}")
    frame, flags = frame[errors == ""], arrays["flags"]
    starts = counts_to_ptr(arrays["atom_count"])[:-1].astype(np.int32).repeat(arrays["bond_count"])
    edges = np.column_stack([arrays["begin"] + starts, arrays["end"] + starts])
    is_aromatic = np.zeros(len(arrays["element"]), bool)
    is_aromatic[edges[arrays["bond"] == int(Chem.BondType.AROMATIC)]] = True
    ring_features = {name: arrays[name] for name in RING_FEATURES if options.normalization > 1}
    extras, input_smiles = {name: arrays[name] for name in ("smiles", "scaffold")}, frame[SMILES].to_numpy(object)
    graphs = Graphs.from_edges(
        arrays["atom_count"],
        edges,
        node_features={
            "element": _to_categorical(arrays["element"], Chem.GetPeriodicTable().GetElementSymbol),
            "charge": arrays["charge"],
            "hydrogens": arrays["hydrogens"],
            "aromatic": is_aromatic,
            "chirality": _to_categorical(arrays["chirality"], stereo_labels.CHIRALITY_LABELS.__getitem__),
            **ring_features,
        },
        edge_features={
            "bond": _to_categorical(arrays["bond"], lambda code: str(Chem.BondType.values[code]).lower()),
            "stereo": _to_categorical(arrays["stereo"], stereo_labels.BOND_STEREO_LABELS.__getitem__),
        },
        names=frame[NAME].tolist(),
        extras=extras | ({INPUT_SMILES: input_smiles} if (input_smiles != extras["smiles"]).any() else {}),
        info={"kind": "molecules", "reading": {"normalization": options.normalization}},
    )
    for flag, key, text in (
        (normalization.STRIPPED, "salts_stripped", "Counter-ions or solvents stripped"),
        (normalization.NEUTRALIZED, "neutralised", "Charges neutralized"),
        (normalization.UNLABELED, "isotopes_ignored", "Isotope labels ignored"),
    ):
        log.add_finding(key, text, frame.index[flags & flag > 0])
    if (flags & ~normalization.UNLABELED).any():
        log.add_note("--as-written keeps salts and charges")
    graph_frame = frame.drop(columns=[SMILES, NAME, ERROR], errors="ignore")
    return ReadResult(graphs, log, graph_frame, aliases=[input_smiles])


def _to_categorical(codes: np.ndarray, get_name: Callable[[int], str]) -> pd.Categorical:
    present = np.flatnonzero(np.bincount(codes))
    return pd.Categorical.from_codes(present.searchsorted(codes), [get_name(code) for code in present.tolist()])


def log_duplicates(graphs: Graphs, rows: pd.Index, log: ReadLog) -> None:
    """Duplicates are kept, so that outputs have the rows of the input. Splits assign them to the same fold."""
    from graphcl_lab.data.readers.smiles import compute_identity

    hashes = find_duplicate_groups(graphs)
    get_identity, groups = cache(compute_identity), defaultdict(list)  # slow, so applied only where hashes are equal
    for index in np.flatnonzero(pd.Index(hashes).duplicated(keep=False)).tolist():
        groups[hashes[index], get_identity(graphs.extras["smiles"][index])].append(index)
    duplicates = [group for group in groups.values() if len(group) > 1]
    conflicts = [group for group in duplicates if graphs.labels is not None and _has_conflict(graphs.labels[group])]
    for key, text, reported in (
        ("duplicates", "Molecules that occur more than once, all kept", duplicates),
        ("label_conflicts", "Of those, with labels that conflict", conflicts),
    ):
        if reported:
            log.findings[key] = [rows[group].tolist() for group in reported[:MAX_FINDING_ROWS]]
            examples = [" = ".join(map(str, group[:5])) + " = …" * (len(group) > 5) for group in log.findings[key]]
            log.add_note(f"{text} ({len(reported):,}): rows {format_list(examples, 5)}")


def _has_conflict(labels: np.ndarray) -> bool:
    return any(len(set(column[~pd.isna(column)])) > 1 for column in labels.reshape(len(labels), -1).T)
