"""Converts `Graphs` to RDKit molecules. Import it lazily: it imports RDKit. Workers import it, so it omits torch."""

from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from rdkit import Chem

from graphcl_lab.data.readers.smiles import parse_smiles

if TYPE_CHECKING:
    from graphcl_core import Graphs
    from graphcl_core.data import Columns

ATOM_COLUMNS = ("element", "charge", "hydrogens")
# Omits valence checks and kekulization, which fail for a graph that lost an atom of an aromatic ring.
PERCEPTION = Chem.SANITIZE_SYMMRINGS | Chem.SANITIZE_SETCONJUGATION | Chem.SANITIZE_SETHYBRIDIZATION


class MoleculeRecord(NamedTuple):
    """One graph as arrays, which are cheaper than a molecule to create and to send to a worker."""

    atoms: np.ndarray  # [atoms, 3]: atomic number, charge and hydrogens; with `smiles`, [atoms]: indices into its atoms
    bonds: np.ndarray  # [bonds, 3]: both atom indices and the bond type
    smiles: str | None = None


def build_molecules(graphs: Graphs) -> Iterator[Chem.Mol]:
    """Yield each graph's atoms and bonds as they are, edits included, without stereochemistry."""
    return map(build_molecule, iterate_records(graphs))


def iterate_records(graphs: Graphs) -> Iterator[MoleculeRecord]:
    """A masked atom is a dummy atom, and a bond without a type is single."""
    if not graphs.has_molecules:
        raise ValueError(f"{graphs.title} is not a set of molecules. Read them from SMILES or an SDF file.")
    nodes, edges = graphs.node_features, graphs.edge_features
    has_columns = set(ATOM_COLUMNS) <= nodes.categories.keys() and "bond" in edges.categories
    atoms, bond_types = graphs.node_names, np.ones(graphs.num_edges, int)
    if has_columns:
        table = Chem.GetPeriodicTable()
        elements = [table.GetAtomicNumber(symbol) for symbol in nodes.categories["element"]]
        values = [elements, nodes.categories["charge"], nodes.categories["hydrogens"]]
        atoms = np.column_stack([_decode(nodes, *column, 0) for column in zip(ATOM_COLUMNS, values, strict=True)])
        bond_types = _decode(edges, "bond", [Chem.BondType.names[name.upper()] for name in edges.categories["bond"]], 1)
    bonds = np.column_stack([graphs.edges - graphs.node_ptr[:-1].repeat(graphs.edge_counts)[:, None], bond_types])
    smiles = [None] * len(graphs) if has_columns else graphs.extras["smiles"]  # `features` may have omitted columns
    parts = np.split(atoms, graphs.node_ptr[1:-1]), np.split(bonds, graphs.edge_ptr[1:-1])
    return map(MoleculeRecord, *parts, smiles, strict=True)


def _decode(columns: Columns, name: str, values: Sequence[int], missing_value: int) -> np.ndarray:
    return np.array([*values, missing_value], int)[columns.arrays[name]]


def build_molecule(record: MoleculeRecord) -> Chem.Mol:
    atoms, bonds, _ = record if record.smiles is None else _complete_record(record, record.smiles)
    molecule = Chem.RWMol()
    for atomic_number, charge, hydrogen_count in atoms.tolist():
        atom = Chem.Atom(atomic_number)
        atom.SetFormalCharge(charge)
        atom.SetNumExplicitHs(hydrogen_count)
        atom.SetNoImplicit(True)
        molecule.AddAtom(atom)
    for begin, end, code in bonds.tolist():
        if code == Chem.BondType.DATIVE and atoms[begin, 0] > atoms[end, 0]:  # the acceptor is the heavier atom
            begin, end = end, begin
        molecule.AddBond(begin, end, Chem.BondType.values[code])  # an aromatic bond also marks its atoms
    molecule.UpdatePropertyCache(strict=False)
    Chem.SanitizeMol(molecule, PERCEPTION)
    return molecule.GetMol()


def _complete_record(record: MoleculeRecord, smiles: str) -> MoleculeRecord:
    """Look up the features of the record's atoms and bonds in `smiles`."""
    source, indices, bonds = parse_smiles(smiles), record.atoms.tolist(), record.bonds.copy()
    atoms = [(a.GetAtomicNum(), a.GetFormalCharge(), a.GetTotalNumHs()) for a in map(source.GetAtomWithIdx, indices)]
    for row in bonds:
        if bond := source.GetBondBetweenAtoms(indices[row[0]], indices[row[1]]):
            row[2] = bond.GetBondType()
    return MoleculeRecord(np.array(atoms), bonds)
