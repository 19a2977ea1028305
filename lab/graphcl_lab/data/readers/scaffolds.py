"""Computes Bemis-Murcko scaffolds, by which molecules are split."""

from collections import Counter

from rdkit import Chem

from graphcl_lab.data.readers.smiles import MAX_CANONICAL_ATOMS

MAX_DECOMPOSED_ATOMS = 64  # RDKit's `MurckoDecompose` takes cubic time


def compute_scaffold(molecule: Chem.Mol, atoms: list[Chem.Atom]) -> str:
    """Equivalent to `MurckoScaffoldSmiles`, except that a scaffold above MAX_CANONICAL_ATOMS is given as a formula."""
    if not molecule.GetRingInfo().NumRings():
        return ""
    if len(atoms) <= MAX_DECOMPOSED_ATOMS:
        core = Chem.MurckoDecompose(molecule)
    elif len(kept := _find_scaffold_atoms(molecule, atoms)) > MAX_CANONICAL_ATOMS:
        counts = Counter(atoms[index].GetSymbol() for index in kept)
        return " ".join(f"{symbol}{count}" for symbol, count in sorted(counts.items()))
    else:
        core = _remove_side_chains(molecule, kept)
    core.UpdatePropertyCache(strict=False)
    return Chem.MolToSmiles(core, isomericSmiles=False)


def _find_scaffold_atoms(molecule: Chem.Mol, atoms: list[Chem.Atom]) -> set[int]:
    """Return the rings and linkers, which remain when leaves are pruned, and the atoms double-bonded to them."""
    neighbors = [[neighbor.GetIdx() for neighbor in atom.GetNeighbors()] for atom in atoms]
    degrees = list(map(len, neighbors))
    pruned = [index for index, degree in enumerate(degrees) if degree <= 1]
    for index in pruned:  # grows while it is iterated
        for neighbor in neighbors[index]:
            degrees[neighbor] -= 1
            if degrees[neighbor] == 1:
                pruned.append(neighbor)
    core = set(range(len(atoms))).difference(pruned)
    attachments = ((index, neighbor) for index in pruned for neighbor in neighbors[index] if neighbor in core)
    return core | {pair[0] for pair in attachments if molecule.GetBondBetweenAtoms(*pair).GetBondTypeAsDouble() == 2}


def _remove_side_chains(molecule: Chem.Mol, kept: set[int]) -> Chem.Mol:
    core = Chem.RWMol(molecule)
    for atom in map(core.GetAtomWithIdx, kept):
        is_kept = [neighbor.GetIdx() in kept for neighbor in atom.GetNeighbors()]
        if all(is_kept) or sum(is_kept) == 1:  # RDKit adds no hydrogens to a double-bonded substituent
            continue
        if atom.GetIsAromatic() and (atom.GetAtomicNum() != 6 or atom.GetFormalCharge() == 1):
            atom.SetNumExplicitHs(1)
        elif atom.GetNoImplicit() or atom.GetChiralTag():
            atom.SetNoImplicit(False)
            atom.SetNumExplicitHs(0)
    with core:  # one batch edit
        for index in set(range(molecule.GetNumAtoms())) - kept:
            core.RemoveAtom(index)
    return core
