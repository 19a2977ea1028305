"""Labels stereocenters and double bonds by the CIP rules. RDKit's stereo tags depend on the atom order."""

from itertools import combinations

from rdkit import Chem
from rdkit.Chem import rdCIPLabeler

from graphcl_lab.data.readers.smiles import list_stereo_groups

# In a racemic (&) or relative (o) stereo group, R and S only relate its members, so a sole member has neither.
CHIRALITY_LABELS = ("none", "R", "S", "r", "s", "&", "&R", "&S", "&r", "&s", "o", "oR", "oS", "or", "os")
BOND_STEREO_LABELS = ("none", "E", "Z")
MAX_ITERATIONS = 1_250_000
TETRAHEDRAL_TAGS = (Chem.ChiralType.CHI_TETRAHEDRAL_CW, Chem.ChiralType.CHI_TETRAHEDRAL_CCW)


def encode_stereo(
    molecule: Chem.Mol, atoms: list[Chem.Atom], bonds: list[Chem.Bond], label_locally: bool, read_groups: bool
) -> tuple[list[int], list[int]]:
    """Return indices into CHIRALITY_LABELS for `atoms`, and into BOND_STEREO_LABELS for `bonds`.

    RDKit's labeler takes quadratic time. With `label_locally`, it gets only the centers that need a deep search.
    """
    try:
        if not label_locally:
            rdCIPLabeler.AssignCIPLabels(molecule, maxRecursiveIterations=MAX_ITERATIONS)
        else:
            centers = {atom.GetIdx(): _label_center(atom) for atom in atoms if atom.GetChiralTag() in TETRAHEDRAL_TAGS}
            remaining = [index for index, label in centers.items() if not label]
            double_bonds = [bond.GetIdx() for bond in bonds if bond.GetStereo() > Chem.BondStereo.STEREOANY]
            if remaining or double_bonds:
                rdCIPLabeler.AssignCIPLabels(molecule, remaining, double_bonds, MAX_ITERATIONS)
            for index in centers.keys() - remaining:
                atoms[index].SetProp("_CIPCode", centers[index])
    except RuntimeError:  # a cage that is too symmetric to rank
        return [0] * len(atoms), [0] * len(bonds)
    for prefix, members in list_stereo_groups(molecule) if read_groups else ():
        for atom in (atoms[index] for index in members if atoms[index].HasProp("_CIPCode")):
            atom.SetProp("_CIPCode", prefix + atom.GetProp("_CIPCode") * (len(members) > 1))
    return _encode_labels(atoms, CHIRALITY_LABELS), _encode_labels(bonds, BOND_STEREO_LABELS)


def _label_center(center: Chem.Atom) -> str:
    """Return "R" or "S" if the atomic numbers within two bonds rank the substituents of a carbon, else ""."""
    neighbors = [bond.GetOtherAtom(center) for bond in center.GetBonds()]  # in the order that the tag refers to
    if center.GetAtomicNum() != 6 or center.GetTotalDegree() != 4 or any(map(Chem.Atom.GetIsAromatic, neighbors)):
        return ""
    keys = []
    for atom in neighbors:
        # All the lists include the center, which does not affect their order. A double bond counts its atom twice.
        numbers = [1] * atom.GetTotalNumHs()
        for bond in atom.GetBonds():
            numbers += [bond.GetOtherAtom(atom).GetAtomicNum()] * int(bond.GetBondTypeAsDouble())
        keys.append((atom.GetAtomicNum(), *sorted(numbers, reverse=True)))
    keys += [(1, 6)] * center.GetTotalNumHs()
    if len(set(keys)) < 4:
        return ""
    inversion_count = sum(first < second for first, second in combinations(keys, 2))
    return "RS"[(inversion_count + TETRAHEDRAL_TAGS.index(center.GetChiralTag())) % 2]


def _encode_labels(items: list[Chem.Atom] | list[Chem.Bond], categories: tuple[str, ...]) -> list[int]:
    labels = (item.HasProp("_CIPCode") and item.GetProp("_CIPCode") for item in items)
    return [categories.index(label) if label in categories else 0 for label in labels]
