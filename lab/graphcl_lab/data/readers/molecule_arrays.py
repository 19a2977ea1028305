"""Converts SMILES to flat arrays of atom and bond features."""

from collections import defaultdict

import numpy as np
from rdkit import Chem, rdBase

from graphcl_lab.data.readers import normalization, normalization_v1
from graphcl_lab.data.readers.scaffolds import compute_scaffold
from graphcl_lab.data.readers.smiles import has_stereo, is_large
from graphcl_lab.data.readers.stereo_labels import encode_stereo

NORMALIZERS = {1: normalization_v1.normalize_smiles, 2: normalization.normalize_smiles}
MAX_RING_SIZE, MAX_RING_COUNT = 12, 3  # larger values are clipped, so that both features have few categories


def convert_smiles(chunk: tuple[str, ...], as_written: bool, version: int) -> dict[str, np.ndarray]:
    """Return flat arrays for the valid molecules, and under "error" a message or "" for every item of `chunk`."""
    columns: dict[str, list[object]] = defaultdict(list)
    with rdBase.BlockLogs():
        for text in chunk:
            try:
                smiles, molecule, flags = NORMALIZERS[version](text, as_written)
            except (ValueError, RuntimeError) as error:
                columns["error"].append(str(error).strip().splitlines()[0])
                continue
            atoms = list(map(molecule.GetAtomWithIdx, range(molecule.GetNumAtoms())))
            bonds = _list_bonds(molecule, atoms)
            chirality, stereo = [0] * len(atoms), [0] * len(bonds)
            if has_stereo(smiles):
                label_locally = version > 1 and is_large(molecule)
                chirality, stereo = encode_stereo(molecule, atoms, bonds, label_locally, read_groups=version > 1)
            ring_sizes, ring_counts = _compute_ring_features(molecule)
            columns["element"] += map(Chem.Atom.GetAtomicNum, atoms)
            columns["hydrogens"] += map(Chem.Atom.GetTotalNumHs, atoms)
            columns["charge"] += map(Chem.Atom.GetFormalCharge, atoms)
            columns["chirality"] += chirality
            columns["ring_size"] += ring_sizes
            columns["ring_count"] += ring_counts
            columns["begin"] += map(Chem.Bond.GetBeginAtomIdx, bonds)
            columns["end"] += map(Chem.Bond.GetEndAtomIdx, bonds)
            columns["bond"] += map(Chem.Bond.GetBondType, bonds)
            columns["stereo"] += stereo
            record = {"atom_count": len(atoms), "bond_count": len(bonds), "flags": flags, "smiles": smiles, "error": ""}
            for key, value in (record | {"scaffold": compute_scaffold(molecule, atoms)}).items():
                columns[key].append(value)
    text_keys = ("smiles", "scaffold", "error")
    arrays = {key: np.array(values, object if key in text_keys else np.int16) for key, values in columns.items()}
    limits = {"ring_size": MAX_RING_SIZE, "ring_count": MAX_RING_COUNT}
    return arrays | {key: arrays[key].clip(max=limit) for key, limit in limits.items() if key in arrays}


def _list_bonds(molecule: Chem.Mol, atoms: list[Chem.Atom]) -> list[Chem.Bond]:
    if is_large(molecule):  # RDKit finds a bond by its index in linear time
        return [bond for atom in atoms for bond in atom.GetBonds() if bond.GetBeginAtomIdx() == atom.GetIdx()]
    return list(map(molecule.GetBondWithIdx, range(molecule.GetNumBonds())))


def _compute_ring_features(molecule: Chem.Mol) -> tuple[list[int], list[int]]:
    """Return the size of each atom's smallest ring, or 0, and its number of rings, which message passing misses."""
    sizes, counts = [0] * molecule.GetNumAtoms(), [0] * molecule.GetNumAtoms()
    for ring in sorted(molecule.GetRingInfo().AtomRings(), key=len, reverse=True):
        size = len(ring)
        for index in ring:
            sizes[index] = size
            counts[index] += 1
    return sizes, counts
