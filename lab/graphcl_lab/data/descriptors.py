"""RDKit's 2D descriptors. Import it lazily: it imports RDKit. Workers import it, so it omits torch."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

import numpy as np
from rdkit import Chem, rdBase
from rdkit.Chem import Descriptors

from graphcl_lab.data.parallel import map_chunks
from graphcl_lab.data.rdkit_molecules import MoleculeRecord, build_molecule, iterate_records
from graphcl_lab.data.readers.smiles import is_large

if TYPE_CHECKING:
    from graphcl_core import Graphs

CHUNK_SIZE = 250
SLOW_PATTERN = re.compile(r"qed|BCUT2D_.*|(Avg)?Ipc|BertzCT|Chi[34][nv]")  # half of the total time
UNAVAILABLE_PATTERN = re.compile(r"SPS|.*StereoCenters|NumRadicalElectrons")  # `build_molecule` omits their inputs
SUPERLINEAR_PATTERN = re.compile(r".*EState.*|BalabanJ|Chi2[nv]|Kappa[23]|Phi|FpDensityMorgan.|Num.*cycles")
DESCRIPTORS = {
    name: function
    for name, function in Descriptors.descList
    if not SLOW_PATTERN.fullmatch(name) and not UNAVAILABLE_PATTERN.fullmatch(name)
}
DESCRIPTOR_NAMES = tuple(DESCRIPTORS)


def compute_descriptors(graphs: Graphs) -> np.ndarray:
    """Return float32 [graphs, DESCRIPTOR_NAMES], from the atoms and bonds of `graphs`, edits included.

    An undefined value is NaN, never infinite. So are those of SUPERLINEAR_PATTERN above MAX_CANONICAL_ATOMS atoms.
    """
    chunks = map_chunks(_compute_chunk, iterate_records(graphs), len(graphs), CHUNK_SIZE, "molecule")
    values = np.concatenate(list(chunks))
    return np.where(np.abs(values) <= np.finfo(np.float32).max, values, np.nan).astype(np.float32)


def _compute_chunk(records: tuple[MoleculeRecord, ...]) -> np.ndarray:
    with rdBase.BlockLogs():
        return np.array([_compute_row(build_molecule(record)) for record in records])


def _compute_row(molecule: Chem.Mol) -> np.ndarray:
    row, skip_superlinear = np.full(len(DESCRIPTORS), np.nan), is_large(molecule)
    for index, (name, function) in enumerate(DESCRIPTORS.items()):
        if not (skip_superlinear and SUPERLINEAR_PATTERN.fullmatch(name)):
            with suppress(ValueError, RuntimeError, ArithmeticError):  # such as an element without parameters
                row[index] = function(molecule)
    return row
